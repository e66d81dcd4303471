/**
 * Which paths a rule wrote in an item. A marker lists them only where the rule's fields differ from those of its first
 * definition, so the items of a rule whose fields never changed are no larger for it.
 */

import { compact, uniq } from 'es-toolkit';
import type { Context } from '../../engine/engine.js';
import { markerOf, ruleOfMarker } from '../../engine/marker.js';
import { rulesIn } from '../../engine/rollout/rollout-state.js';
import { isCurrent, readDeployedMap, readRuleState, recentRuleState } from '../../engine/state/rule-state.js';
import type { Item } from '../../map/attribute-value.js';
import type { MapConfig, Named } from '../../map/config.js';
import type { Path } from '../../map/path.js';
import { isMaterialized, keysIn, type MaterializedRule } from './rule.js';

/** By a rule's stored name. Missing for a rule of which nothing is known. */
export type FirstFields = (rule: string) => readonly Path[] | undefined;

export const pathsOf = ({ fields }: MaterializedRule): Path[] => fields.map(({ path }) => path);

/** For where there is no deployment to ask. */
export const presentFields =
  (rule: MaterializedRule): FirstFields =>
  (name) =>
    name === rule.storedName ? pathsOf(rule) : undefined;

/** Those of the rule, and of the other rules whose markers these items have. */
export async function readFirstFields(
  context: Context,
  rule: MaterializedRule,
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
  return rule && isMaterialized(rule) ? pathsOf(rule) : undefined;
}

/** Earlier releases kept only a view's keys. */
const namesFields = ({ views = {} }: MapConfig & { views?: Named<object> }): boolean =>
  Object.values(views).some((view) => 'fields' in view);
