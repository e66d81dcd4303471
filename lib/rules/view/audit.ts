/** What audit, explain and cleanup say of views and feeds. */

import { sortBy } from 'es-toolkit';
import type { Pass } from '../../engine/contracts/kind.js';
import { shouldGo } from '../../engine/contracts/plan.js';
import { doubtsOf } from '../../engine/reconcile/hold.js';
import { markerOf } from '../../engine/reconcile/marker.js';
import { readRuleStates } from '../../engine/state/rule-state.js';
import type { RuleState } from '../../engine/state/stored-shapes.js';
import type { Item } from '../../map/attribute-value.js';
import { type Entity, type Table, VIEW_MARKER } from '../../map/entity.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import { deciding } from '../../map/guard.js';
import { keyOf } from '../../map/key.js';
import { matchEntity } from '../../map/match-key.js';
import { isWriting } from '../../map/rule.js';
import { keyTexts } from '../anomalies.js';
import type { Anomaly, Answer, Batch, Question, Scope, Spot, StrayFinder, Verdict } from '../audit.js';
import { holdsApplicationValues } from './attributes.js';
import { annotateFeed, explainFeed, sideWithoutValue } from './audit-feed.js';
import { claimsOf } from './claims.js';
import {
  applicationEntitiesOf,
  couldHaveWritten,
  fitsRef,
  isAdoptable,
  isOfViewAlone,
  mayBeOrphan,
} from './evidence.js';
import { earlierRules } from './ownership.js';
import { isFeed, isView, roleOf, ruleOfMarker, siblingsOf, type ViewRule } from './rule.js';
import { markerFor, type ViewTarget } from './target.js';

export const ends = (rule: ViewRule): [Entity, Entity] => (isFeed(rule) ? [rule.to, rule.from] : [rule.from, rule.to]);

const lacksKey = (rule: ViewRule, item: Item): boolean => claimsOf(rule, item).faults.has('missing');

export function extraTarget(rule: ViewRule, pass: Pass, item: Item): ViewTarget | undefined {
  if (isFeed(rule)) return sideWithoutValue(rule, pass, item);
  const key = keyOf(pass.table, item);
  if (pass.name === 'sources') return lacksKey(rule, item) ? { key } : undefined;
  return rule.adopts && fitsRef(rule, item) ? { key, orphan: true } : undefined;
}

/** A key does not lead back to its source. Only a backfill of every rule of the entity shows that none claims it. */
function hasAdoptedAll(map: FanoutMap, rule: ViewRule, states: ReadonlyMap<string, RuleState>): boolean {
  return [rule, ...siblingsOf(map, rule)].every(({ name, fingerprint, mode }) => {
    const state = states.get(name);
    return mode === 'write' && state?.fingerprint === fingerprint && state.backfill.status === 'done';
  });
}

export async function annotate(rule: ViewRule, batch: Batch): Promise<Partial<Verdict>[]> {
  if (isFeed(rule)) return annotateFeed(rule, batch);
  const { scope, pass, planned } = batch;
  const { context } = scope;
  const { map } = context;
  const unmarked = pass.name === 'views' ? planned.filter(({ item }) => mayBeOrphan(map, rule, item)) : [];
  const orphans = new Set(
    unmarked.length > 0 && hasAdoptedAll(map, rule, await readRuleStates(context)) ? unmarked : [],
  );
  const held = orphans.size > 0 ? deciding(await doubtsOf(context, rule)) : [];
  return planned.map((one) => {
    const { item, plan } = one;
    if (orphans.has(one)) return { orphan: 'pending', held };
    if (pass.name === 'views') return { countedElsewhere: !shouldGo(plan) };
    if ('source' in plan.observation.target) return {};
    // A source that has no view key stands in for its view.
    return { table: rule.from.table, ...(lacksKey(rule, item) && { sources: [{ state: 'no-reference' }] }) };
  });
}

export function effectOnOrphans(rule: ViewRule): string | undefined {
  const deletes = rule.adopts && rule.onDelete === 'delete' && !isFeed(rule);
  return deletes ? `${rule.name} will delete every ${rule.to.name} that has no marker.` : undefined;
}

export const explain = (rule: ViewRule, question: Question): Answer | Promise<Answer> =>
  isFeed(rule) ? explainFeed(rule, question) : { notes: [] };

export const anomalies = (rule: ViewRule, table: Table, item: Item): Anomaly[] =>
  isFeed(rule) || rule.each ? [] : keyTexts(rule, table, item);

export async function strayFinder({ context, rules, dryRun }: Scope): Promise<StrayFinder> {
  const { map } = context;
  const states = await readRuleStates(context);
  // Even a whole audit may leave out rules that write to no table.
  const isWhole = [...map.rules.values()].filter(isWriting).every((rule) => rules.includes(rule));
  // Where both write an entity, a plain view speaks for it before a feed.
  const views = sortBy(rules.filter(isView), [(rule) => Number(isFeed(rule))]);
  const forms = new Map(
    [...map.rules.values()].filter(isView).map((view) => [view, [view, ...earlierRules(map, states.get(view.name))]]),
  );

  return (table, item) => {
    const view = views.find(({ to }) => to.table === table && matchEntity(to, item));
    const marker = markerOf(table, item);
    if (marker) {
      const named = ruleOfMarker(map, marker.rule);
      const writer = named && isView(named) ? named : undefined;
      // A view sees to the items of its entity whose rule is gone.
      const keeper = writer ?? (marker.shared ? undefined : view);
      const there = (keeper && forms.get(keeper)?.filter(({ to }) => to.table.name === table.name)) ?? [];
      const proven = marker.key !== undefined || there.some((one) => couldHaveWritten(one, marker.source, item));
      if (proven && keeper?.to.table === table) return undefined;
      if (writer && isFeed(writer) && writer.to.table !== table)
        return views.includes(writer) ? { status: 'left-behind', rule: writer.name, role: 'entry' } : undefined;
      const isLeft = writer ? proven && there.length > 0 : true;
      if (isLeft && isWhole) return { status: 'left-behind', rule: marker.rule, role: 'view' };
    }
    // These are to be adopted, or are listed as orphans, or are the application's for good.
    const isExpected = (one: ViewRule): boolean =>
      one.to === view?.to &&
      (one.onDelete === 'keep' ||
        (isAdoptable(map, one, item) && (dryRun || (!isFeed(one) && hasAdoptedAll(map, one, states)))));
    if ([...forms.keys()].some(isExpected)) return undefined;
    const claimant = views.find((one) => one.to === view?.to && isOfViewAlone(map, one, item));
    return claimant && { status: 'unmarked', rule: claimant.name, role: roleOf(claimant) };
  };
}

/** What a cleanup takes of a removed rule's item. One that the application has a share or a value in goes back to it. */
export function leftOn(map: FanoutMap, rule: ViewRule, item: Item): Spot[] | 'item' {
  if (!isItemOf(map, rule, item)) return [];
  const stays = rule.shared || markerOf(rule.to.table, item)?.shared || holdsApplicationValues(rule, item);
  return stays ? [{ path: [VIEW_MARKER], declared: [VIEW_MARKER] }] : 'item';
}

/** A marker with no key may have been carried here by the application, so the item must also look the part. */
function isItemOf(map: FanoutMap, rule: ViewRule, item: Item): boolean {
  const marker = markerFor(rule, item);
  const table = map.tables.get(rule.to.table.name);
  if (!table || marker?.rule !== rule.storedName) return false;
  if (marker.key) return true;
  const rivals = applicationEntitiesOf(map, table, item).filter(({ name }) => name !== rule.to.name);
  return rivals.length === 0 && couldHaveWritten(rule, marker.source, item);
}
