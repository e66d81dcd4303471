/** What audit, explain and cleanup say of views. */

import { doubtsOf } from '../../engine/hold.js';
import type { Pass } from '../../engine/kind.js';
import { markerOf, marksItems, ruleOfMarker, siblingsOf } from '../../engine/marker.js';
import { shouldGo } from '../../engine/plan.js';
import { type RuleState, readRuleStates } from '../../engine/state/rule-state.js';
import type { Item } from '../../map/attribute-value.js';
import type { FanoutMap, Table } from '../../map/fanout-map.js';
import { deciding } from '../../map/guard.js';
import { keyOf } from '../../map/key.js';
import { matchEntity, matchLive } from '../../map/match-key.js';
import { isWriting } from '../../map/rule.js';
import type { Planned, Scope, Spot, Standing, Stray, StrayFinder } from '../audit.js';
import { leftInItem } from '../materialized/audit.js';
import { keyTexts, type Remark } from '../oddities.js';
import { claimsOf } from './claims.js';
import type { ViewRule } from './compile.js';
import {
  applicationEntitiesOf,
  couldHaveWritten,
  earlierRules,
  fitsRef,
  isAdoptable,
  isOfViewAlone,
  isView,
  mayBeOrphan,
} from './ownership.js';
import type { ViewTarget } from './tasks.js';

const lacksKey = (rule: ViewRule, item: Item): boolean => claimsOf(rule, item).faults.has('missing');

export function alsoShown(rule: ViewRule, { name, table }: Pass, item: Item): ViewTarget | undefined {
  const key = keyOf(table, item);
  if (name === 'sources') return lacksKey(rule, item) ? { key } : undefined;
  return rule.adopts && fitsRef(rule, item) ? { key, orphan: true } : undefined;
}

/** A key does not lead back to its source. Only a backfill of every rule of the entity shows that none claims it. */
function hasAdoptedAll(map: FanoutMap, rule: ViewRule, states: ReadonlyMap<string, RuleState>): boolean {
  return [rule, ...siblingsOf(map, rule)].every(({ name, fingerprint, mode }) => {
    const state = states.get(name);
    return mode === 'write' && state?.fingerprint === fingerprint && state.backfill.status === 'done';
  });
}

export async function remarksOn(
  { context }: Scope,
  rule: ViewRule,
  { name }: Pass,
  planned: readonly Planned[],
): Promise<Partial<Standing>[]> {
  const { map } = context;
  const unmarked = name === 'views' ? planned.filter(({ item }) => mayBeOrphan(map, rule, item)) : [];
  const orphans = new Set(
    unmarked.length > 0 && hasAdoptedAll(map, rule, await readRuleStates(context)) ? unmarked : [],
  );
  const held = orphans.size > 0 ? deciding(await doubtsOf(context, rule)) : [];
  return planned.map((one) => {
    const { item, plan } = one;
    if (orphans.has(one)) return { orphan: 'pending', held };
    if (name === 'views') return { countedElsewhere: !shouldGo(plan) };
    if ('source' in plan.observation.target) return {};
    // A source that has no view key stands in for its view.
    return { table: rule.from.table, ...(lacksKey(rule, item) && { sources: [{ state: 'no-reference' }] }) };
  });
}

export function effectOnOrphans({ name, to, adopts, onDelete }: ViewRule): string | undefined {
  return adopts && onDelete === 'delete' ? `${name} will delete every ${to.name} that has no marker.` : undefined;
}

export function oddities(rule: ViewRule, table: Table, item: Item): Remark[] {
  return keyTexts(rule, rule.from.table === table && !rule.each ? matchLive(rule.from, item) : undefined, undefined);
}

export async function strayFinder({ context, rules, dryRun }: Scope): Promise<StrayFinder> {
  const { map } = context;
  const states = await readRuleStates(context);
  // Even a whole audit may leave out rules that write to no table.
  const isWhole = [...map.rules.values()].filter(isWriting).every((rule) => rules.includes(rule));
  const views = rules.filter(isView);
  const forms = new Map(
    [...map.rules.values()].filter(isView).map((view) => [view, [view, ...earlierRules(map, states.get(view.name))]]),
  );

  return (table, item) => {
    const stray = (status: Stray['status'], rule: string): Stray => ({ status, rule, role: 'view' });
    const view = views.find(({ to }) => to.table === table && matchEntity(to, item));
    const marker = markerOf(table, item);
    if (marker) {
      const named = ruleOfMarker(map, marker.rule);
      const writer = named && isView(named) ? named : undefined;
      if (named && !writer && marksItems(named)) return undefined;
      // A view sees to the items of its entity whose rule is gone.
      const keeper = writer ?? (marker.shared ? undefined : view);
      const there = (keeper && forms.get(keeper)?.filter(({ to }) => to.table.name === table.name)) ?? [];
      const proven = marker.key !== undefined || there.some((one) => couldHaveWritten(one, marker.source, item));
      if (proven && keeper?.to.table === table) return undefined;
      const isLeft = writer ? proven && there.length > 0 : true;
      if (isLeft && isWhole) return stray('left-behind', marker.rule);
    }
    // These are to be adopted, or are listed as orphans, or are the application's for good.
    const isExpected = (one: ViewRule): boolean =>
      one.to === view?.to &&
      (one.onDelete === 'keep' || (isAdoptable(map, one, item) && (dryRun || hasAdoptedAll(map, one, states))));
    if ([...forms.keys()].some(isExpected)) return undefined;
    const claimant = views.find((one) => one.to === view?.to && isOfViewAlone(map, one, item));
    return claimant && stray('unmarked', claimant.name);
  };
}

export const leftOn = (map: FanoutMap, rule: ViewRule, item: Item): Spot[] | 'item' =>
  isItemOf(map, rule, item) ? leftInItem(rule, item, rule.shared) : [];

/** A marker with no key may have been carried here by the application, so the item must also look the part. */
function isItemOf(map: FanoutMap, rule: ViewRule, item: Item): boolean {
  const marker = markerOf(rule.to.table, item);
  const table = map.tables.get(rule.to.table.name);
  if (!table || marker?.rule !== rule.storedName) return false;
  if (marker.key) return true;
  const rivals = applicationEntitiesOf(map, table, item).filter(({ name }) => name !== rule.to.name);
  return rivals.length === 0 && couldHaveWritten(rule, marker.source, item);
}
