/** What the rules that create items, views and feeds, have in common in the map. */

import { compact, mapValues, omit, pick } from 'es-toolkit';
import type { Access } from '../../engine/kind.js';
import { type Options, oneOf, wholeNumber } from '../../map/compile/place.js';
import type { MapConfig, Named, ValueConfig } from '../../map/config.js';
import type { Field } from '../../map/fanout-map.js';
import { LIMITS } from '../../map/limits.js';
import { type Rule, ruleNames, type WritingRule } from '../../map/rule.js';

export interface MaterializedConfig {
  /** For the attributes of an item that the rule never wrote. @default they stay */
  readonly otherFields?: 'remove' | 'keep';
  /** How long an item that cannot be rebuilt waits for its source to come back, before it is deleted. @default 300 */
  readonly graceSeconds?: number;
}

export interface MaterializedRule extends WritingRule {
  readonly fields: readonly Field[];
  /** The map says `otherFields: 'remove'`. */
  readonly strips: boolean;
  readonly graceSeconds?: number | undefined;
}

export const isMaterialized = (rule: Rule): rule is MaterializedRule => 'strips' in rule;

export const MATERIALIZED = {
  otherFields: oneOf('remove', 'keep'),
  graceSeconds: wholeNumber(0, LIMITS.graceSeconds),
};

export function compileMaterialized({
  otherFields,
  graceSeconds,
}: Options<typeof MATERIALIZED>): Pick<MaterializedRule, 'strips' | 'graceSeconds' | 'settings'> {
  const strips = otherFields === 'remove';
  return {
    strips,
    graceSeconds,
    settings: strips || graceSeconds !== undefined ? { strips, graceSeconds } : undefined,
  };
}

/** Moving an item checks, in its transaction, the item under the new key. */
export function accessToItems({ to: { table } }: MaterializedRule, deletes: boolean): Access {
  const actions = ['PutItem', deletes && 'DeleteItem', 'UpdateItem', deletes && 'ConditionCheckItem'];
  return { table, actions: compact(actions) };
}

interface Definition {
  readonly from: string;
  readonly to: string;
  readonly formerly?: string | readonly string[];
  readonly ref?: Named<ValueConfig>;
  readonly each?: string;
  readonly fields?: Named<ValueConfig>;
  readonly through?: { readonly entity: string; readonly on: Named<ValueConfig> };
}

/** The least map that says under which keys a rule's items are, and which paths it writes in them. */
export function keysIn(
  { tables, entities, views }: MapConfig & { views?: Named<Definition> },
  storedName: string,
): (MapConfig & { views: object }) | undefined {
  const [, rule] =
    Object.entries(views ?? {}).find(([name, { formerly }]) => ruleNames(name, formerly).storedName === storedName) ??
    [];
  if (!rule) return undefined;
  const { from, to, through, fields = {} } = rule;
  const named = pick(entities, compact([from, to, through?.entity]));
  const least = {
    ...pick(rule, ['from', 'to', 'ref', 'each']),
    ...(through && { through: pick(through, ['entity', 'on']) }),
    // Any value will do, and with a fixed one a changed template adds nothing to the rule's state.
    fields: mapValues(fields, () => 'value'),
  };
  return {
    tables: mapValues(tables, (table) => omit(table, ['indexes'])),
    entities: mapValues(named, (entity) => pick(entity, ['table', 'key', 'match'])),
    views: { [storedName]: least },
  };
}
