/**
 * Which paths a rule wrote in an item. A marker lists them only where the rule's fields differ from those of its first
 * definition, so the items of a rule whose fields never changed are no larger for it.
 */

import { compact, mapValues, omit, pick, uniq } from 'es-toolkit';
import type { Context } from '../../engine/contracts/context.js';
import { markerOf } from '../../engine/reconcile/marker.js';
import { rulesIn } from '../../engine/rollout/rollout-state.js';
import { isCurrent, readDeployedMap, readRuleState, recentRuleState } from '../../engine/state/rule-state.js';
import type { Item } from '../../map/attribute-value.js';
import type { MapConfig } from '../../map/config.js';
import type { Path } from '../../map/path.js';
import { ruleNames } from '../../map/rule.js';
import type { Named } from '../../map/schema.js';
import type { FeedConfig, ViewConfig } from './options.js';
import { isView, pathsOf, ruleOfMarker, type ViewRule } from './rule.js';

/** By a rule's stored name. Missing for a rule of which nothing is known. */
export type FirstFields = (rule: string) => readonly Path[] | undefined;

/** For where there is no deployment to ask. */
export const presentFields =
  (rule: ViewRule): FirstFields =>
  (name) =>
    name === rule.storedName ? pathsOf(rule) : undefined;

/** Those of the rule, and of the other rules whose markers these items have. */
export async function readFirstFields(
  context: Context,
  rule: ViewRule,
  items: readonly (Item | undefined)[],
): Promise<FirstFields> {
  const known = new Map<string, readonly Path[] | undefined>();
  for (const name of uniq([rule.storedName, ...compact(items.map((item) => markerOf(rule.to.table, item)?.rule))]))
    known.set(name, await firstFieldsOf(context, name));
  return (name) => known.get(name);
}

async function firstFieldsOf(context: Context, storedName: string): Promise<Path[] | undefined> {
  const { map } = context;
  const live = ruleOfMarker(map, storedName);
  const name = live?.name ?? storedName;
  const recent = await recentRuleState(context, name);
  const isNoted = live ? isCurrent(recent, live) : recent?.removed === true;
  // Before the state: adoption notes the deployed definition there, and then replaces the deployed map.
  const deployed = isNoted ? undefined : await readDeployedMap(context);
  const state = isNoted ? recent : await readRuleState(context, name);
  const others = compact([state?.definition, deployed?.config]).map((config) => keysIn(config, storedName));
  const first = compact([...(state?.earlierKeys ?? []), ...others]).find(namesFields);
  const rule = first ? rulesIn(map, first)[0] : live;
  return rule && isView(rule) ? pathsOf(rule) : undefined;
}

/** Earlier releases kept only a view's keys. */
const namesFields = ({ views = {} }: MapConfig & { views?: Named<object> }): boolean =>
  Object.values(views).some((view) => 'fields' in view);

type Definition = ViewConfig & Partial<FeedConfig>;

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
