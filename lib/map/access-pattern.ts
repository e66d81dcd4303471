import type { Entity } from './entity.js';
import type { Path } from './path.js';

/** How many copies one source has. */
export interface FanOut {
  readonly typical: number;
  readonly max: number;
}

interface PatternBase {
  readonly name: string;
  readonly place: string;
  readonly entity: Entity;
  readonly perSecond: number;
  readonly hottestPerSecond?: number | undefined;
}

export interface ReadPattern extends PatternBase {
  readonly kind: 'read';
  readonly given: readonly string[];
  readonly orderBy?: string | undefined;
  readonly items?: number | undefined;
  readonly fields?: readonly Path[] | undefined;
  readonly consistent: boolean;
}

export interface WritePattern extends PatternBase {
  readonly kind: 'write';
  readonly action: 'create' | 'update' | 'delete';
  /** Empty unless it is an update. */
  readonly changes: readonly Path[];
  readonly copies: ReadonlyMap<string, FanOut>;
  readonly withinSeconds?: number | undefined;
}

export type AccessPattern = ReadPattern | WritePattern;
