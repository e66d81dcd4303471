/**
 * What a rule does, whatever its spelling. A fingerprint is a hash of the rule as it is written, so it changes when a
 * default is written out or a predicate becomes text. A meaning is a hash of the compiled rule, so it does not.
 *
 * Two rules with one meaning must behave alike. So every property of a rule counts unless it is named here, and a
 * spelling that is not known to be the same is a change.
 */

import { mapValues, omit, pick } from 'es-toolkit';
import { asSet, canonicalClause, canonicalValue } from './canonical.js';
import { isObject } from './compile/place.js';
import { CORRECTIONS } from './compile/rule-fingerprint.js';
import type { Entity } from './entity.js';
import { fingerprint } from './fingerprint.js';
import type { Input } from './input.js';
import { keyAttributes } from './key.js';
import type { Clause } from './predicate.js';
import { entitiesOf, type Rule } from './rule.js';
import type { Value } from './value.js';

/** It is stored with a rule's state. A later release may hash otherwise, and then goes by the fingerprint alone. */
export interface Meaning {
  /** That of the spelling which this was computed from. */
  readonly fingerprint: string;
  readonly whole: string;
  /** The part that the rule's `reach` stands for. */
  readonly reach?: string | undefined;
}

const NAMES = ['name', 'formerly', 'storedName', 'place', 'implementation'];
const DERIVED = ['fingerprint', 'reach', 'reads', 'outputs', 'named', 'placedBy', 'assumptions'];
const TUNING = ['settings', 'undo', 'graceSeconds'];

const known = new WeakMap<Rule, Meaning>();

export function meaningOf(rule: Rule): Meaning {
  const meaning = known.get(rule) ?? computeMeaning(rule);
  known.set(rule, meaning);
  return meaning;
}

function computeMeaning(rule: Rule): Meaning {
  const { reachProperties, tuningProperties = [] } = rule.implementation;
  const properties: Record<string, unknown> = {
    ...rule,
    // A change of `allowMissing` needs a backfill, to do what the guard withheld.
    guarded: rule.guarded.map(({ entity, path }) => ({ entity, path })),
  };
  const slots = entitiesOf(rule).flatMap(({ placeholders }) => [...placeholders.values()]);
  const isText = ({ attribute, placeholder }: Input): boolean => {
    const named = slots.filter((slot) => slot?.name === placeholder);
    return !attribute && placeholder !== undefined && named.length > 0 && !named.some((slot) => slot?.typed);
  };
  const hashOf = (part: object): string => fingerprint([CORRECTIONS, canonical(part, isText)]);
  return {
    fingerprint: rule.fingerprint,
    whole: hashOf(omit(properties, [...NAMES, ...DERIVED, ...TUNING, ...tuningProperties])),
    ...(reachProperties && { reach: hashOf(pick(properties, reachProperties)) }),
  };
}

function canonical(part: unknown, isText: (input: Input) => boolean): unknown {
  const inner = (one: unknown): unknown => canonical(one, isText);
  if (part instanceof Map) return asSet(Array.from(part, ([name, value]) => [name, inner(value)]));
  if (Array.isArray(part)) return part.every(isUnordered) ? asSet(part.map(inner)) : part.map(inner);
  if (!isObject(part)) return part;
  if (isClause(part)) return canonicalClause(part);
  if (isValue(part)) return canonicalValue(part, isText);
  return mapValues(isEntity(part) ? identityOf(part) : part, inner);
}

/** Leaves out its name, its stamps and what only `fanout check` reads. */
const identityOf = ({ table, key, match, deletedWhen }: Entity): Record<string, unknown> => ({
  table: [table.name, table.separator, keyAttributes(table)],
  key,
  match,
  deletedWhen,
});

/** Clauses, paths and fields come in the order in which the map happens to list them. */
const isUnordered = (element: unknown): boolean =>
  Array.isArray(element) || (isObject(element) && (isClause(element) || Array.isArray(element.path)));

const VALUE_KINDS: unknown[] = ['path', 'template', 'literal', 'expr', 'map', 'when'] satisfies Value['kind'][];

const isValue = (part: object): part is Value => 'kind' in part && VALUE_KINDS.includes(part.kind);
const isClause = (part: object): part is Clause => 'test' in part && typeof part.test === 'string';
const isEntity = (part: object): part is Entity => 'placeholders' in part && part.placeholders instanceof Map;
