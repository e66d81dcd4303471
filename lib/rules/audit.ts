/** What the commands that look at live items ask of a kind. With none of it, a rule is audited and fixed by its passes. */

import type { Cause } from '../engine/cause.js';
import type { Context } from '../engine/engine.js';
import type { Pass } from '../engine/kind.js';
import type { Plan, SourceNote, Wanted } from '../engine/plan.js';
import type { Place } from '../engine/remote-store.js';
import type { Contribution } from '../engine/tally.js';
import type { Failure, ItemTask, Target } from '../engine/task.js';
import type { Item, Key } from '../map/attribute-value.js';
import type { Entity, FanoutMap, Table } from '../map/fanout-map.js';
import type { GuardedPath } from '../map/guard.js';
import { matchLive, type Selection } from '../map/match-key.js';
import type { Path } from '../map/path.js';
import { holds } from '../map/predicate.js';
import { followRef } from '../map/render-key.js';
import type { Rule } from '../map/rule.js';
import type { Effect } from './effects.js';
import type { Remark } from './oddities.js';

export interface RuleAudit<R extends Rule = Rule> {
  /** The entity whose items hold the references, and the one that they lead to. @default `from`, and what it writes */
  ends?(rule: R): readonly [Entity, Entity];
  /** A target for an item that a backfill passes over but a report should show. */
  alsoShown?(rule: R, pass: Pass, item: Item): Target | undefined;
  /** What the plans of a pass leave unsaid, for each of them. */
  remarksOn?(scope: Scope, rule: R, pass: Pass, planned: readonly Planned[]): Promise<Partial<Standing>[]>;
  /** Does the task for these items, and whatever must follow before they are right. @default only the task */
  fix?(context: Context, rule: R, task: ItemTask, standings: readonly Standing[]): Promise<Failure[]>;
  /** For a ledger that is not whole yet: starts on the children of one parent. */
  recount?(context: Context, rule: R): Recounting;
  readonly unscanned?: Unscanned<R>;
  strayFinder?(scope: Scope): Promise<StrayFinder>;
  /** What is odd about an item that the rule reads. */
  oddities?(rule: R, table: Table, item: Item): Remark[];
  /** The rule never writes this item, though it is of its entity. */
  isFrozen?(rule: R, item: Item): boolean;
  /** What `fanout explain` says of an item, beside how it stands. */
  notesOn?(rule: R, item: Item | undefined): string[];
  /** For an item whose dependents no relation leads to. It stands in for the rule's passes, and for `notesOn`. */
  accountFor?(scope: Scope, rule: R, question: Question): Promise<Account | undefined>;
  /** What `--fix --orphans` would do, to be confirmed. */
  effectOnOrphans?(rule: R): string | undefined;
  /** Lifts the brake that made this task a dead letter. */
  confirm?(context: Context, rule: R, task: ItemTask): Promise<void>;
  /** What a removed rule left on an item: some values, or the item itself. */
  leftOn?(map: FanoutMap, rule: R, item: Item): Spot[] | 'item';
  /** Why `fanout cleanup` must leave the rule's values. */
  keepsValues?(rule: R): string | undefined;
}

/** The item that `fanout explain` is asked about, which need not exist. */
export interface Question {
  readonly entities: readonly Entity[];
  readonly key: Key;
  readonly item: Item | undefined;
  /** The most dependents to look at. */
  readonly limit: number;
}

/** How an item's dependents stand: a plan for each, as a target of `pass`. */
export interface Account {
  readonly pass: Pass;
  readonly plans: readonly Plan[];
  readonly notes: string[];
  /** It has more than were looked at. */
  readonly more: boolean;
  /** What a fix leaves to the workers. */
  readonly rest?: ItemTask | undefined;
}

/** What a rule keeps outside the tables, where no scan of them meets what has lost its source. */
export interface Unscanned<R extends Rule = Rule> {
  /** All that it keeps there, page by page. */
  targets(scope: Scope, rule: R): AsyncIterable<Target[]>;
  /** What it would keep for an item that does not exist. */
  targetOfAbsent(rule: R, key: Key): Target | undefined;
  /** Leaves out the targets that the rule's passes meet. */
  standings(scope: Scope, rule: R, targets: readonly Target[]): Promise<Standing[]>;
  /** For a removed rule: deletes those that it wrote, unless a deployed rule keeps them. Gives what became of each. */
  cleanUp?(context: Context, rule: R, targets: readonly Target[], dryRun: boolean): Promise<CleanedUp[]>;
}

export type CleanedUp = 'deleted' | 'kept' | 'not-its-own' | 'failed';

/** A document in a store. It is `absent` where it should be, and `missing` where it should not. */
export interface DocumentNote extends Place {
  readonly store: string;
  readonly state: 'right' | 'absent' | 'missing' | 'stale' | 'stray';
}

export interface Recounting {
  add(share: Omit<Contribution, 'parent'>, child: Key): void;
  plan(key: Key, parent: Item | undefined): Promise<Wanted>;
}

/** Beside the engine's causes, why a command leaves an item as it is. */
export type Reason = Cause | 'observe-mode' | 'held' | 'not-counted' | 'still-wrong' | 'rolling-out';

/** How one item stands under one rule. It holds keys and paths, and none of the item's values. */
export interface Standing {
  readonly rule: Rule;
  readonly table: Table;
  /** Its task, for `target`, makes the item right. */
  readonly pass: Pass;
  readonly target: Target;
  /** Where it differs. The empty path stands for all of it, and for a child's contribution. */
  readonly stale: readonly Path[];
  /** The whole item should exist and does not, or exists and should not. */
  readonly item?: 'missing' | 'extra' | undefined;
  /** Where the item is only the source of what is judged. */
  readonly document?: DocumentNote | undefined;
  /** For a child, its parent. */
  readonly sources: readonly SourceNote[];
  /** `kept` is as the rule wants it. For one that is `pending`, `onDelete` would change something. */
  readonly orphan?: 'kept' | 'pending' | undefined;
  /** A change to its source would not reach it. */
  readonly unlinked?: boolean;
  /** What it adds, as a child of an aggregate. */
  readonly contribution?: Contribution | undefined;
  /** The scan of another item counts this one. */
  readonly countedElsewhere?: boolean;
  /** Why it cannot be, or was not, made right. */
  readonly cause?: Reason | undefined;
  /** A handler would make a dead letter of it. */
  readonly unwritable?: boolean;
  /** The paths that no item has been seen to hold, and on whose account it is left as it is. */
  readonly held?: readonly GuardedPath[] | undefined;
  /** Being right takes away the item, or a value that it has. */
  readonly removes?: boolean | undefined;
  /** What making it right does to it and, where that is a loss, what the loss takes. */
  readonly effect?: Effect | undefined;
  readonly loss?: string | undefined;
  readonly fixed?: boolean;
}

/** What is being looked at. */
export interface Scope {
  readonly context: Context;
  readonly rules: readonly Rule[];
  readonly dryRun: boolean;
  /** Aggregates that have no whole tallies yet. */
  readonly uncounted: ReadonlySet<Rule>;
}

export const isStale = ({ stale }: Standing): boolean => stale.length > 0;

export const isWrong = (standing: Standing): boolean => isStale(standing) || standing.orphan === 'pending';

export const needsWork = (standing: Standing): boolean => isWrong(standing) || standing.unlinked === true;

/** One item that a pass is concerned with, and what reconcile would do for it. */
export interface Planned {
  readonly item: Item;
  readonly plan: Plan;
}

/** An item that looks like a rule's own, but that no rule will ever update or delete. Only its owner can say what to do. */
export interface Stray {
  /** `unmarked` is of the rule's entity. `left-behind` is marked by a rule that is gone, or that has left the table. */
  readonly status: 'unmarked' | 'left-behind';
  readonly rule: string;
  readonly role: string;
}

export type StrayFinder = (table: Table, item: Item) => Stray | undefined;

/** A value that a rule maintained: where it is, and the same place as the map declares it. */
export interface Spot {
  readonly path: Path;
  readonly declared: Path;
}

/** It is chosen but leads nowhere, so the `ref` may be wrong. */
export function lacksReference(rule: Selection, item: Item): boolean {
  const subject = matchLive(rule.from, item);
  return subject !== undefined && holds(rule.where, subject) && followRef(rule.to, rule.ref, subject) === 'missing';
}
