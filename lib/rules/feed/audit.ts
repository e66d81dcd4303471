/** What audit, explain and cleanup say of feeds. */

import { compact, uniqBy } from 'es-toolkit';
import { outOfTime } from '../../engine/engine.js';
import type { Pass } from '../../engine/kind.js';
import { linkKey } from '../../engine/links.js';
import { markerOf, ruleOfMarker, siblingsOf } from '../../engine/marker.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import type { Item, Key } from '../../map/attribute-value.js';
import type { Entity, FanoutMap } from '../../map/fanout-map.js';
import { keyId, keyOf } from '../../map/key.js';
import { matchEntity, matchLive } from '../../map/match-key.js';
import { formatPath } from '../../map/path.js';
import { holds, testedPaths } from '../../map/predicate.js';
import type { Rule } from '../../map/rule.js';
import type { Account, Planned, Question, Scope, Spot, Standing, StrayFinder } from '../audit.js';
import { leftInItem } from '../materialized/audit.js';
import { counted } from '../wording.js';
import type { FeedRule } from './compile.js';
import { type EntryPlan, entriesPass, isBeforeHistory, isInPlace, plansAlong } from './passes.js';
import { isWrittenBy } from './plan.js';
import { halfOf, halfOfKey, isLinked, qualified, type Side } from './side.js';
import type { SideTarget } from './tasks.js';
import { pageOfEdges, pageOfEntries, pageOfSources } from './walks.js';

const sideOf = ({ sources, edges }: FeedRule, { role }: Pass): Side | undefined =>
  [sources, edges].find((side) => side.role === role);

const lacksValue = (side: Side, item: Item): boolean => qualified(side, item) !== undefined && !halfOf(side, item);

export const ends = ({ from, to }: FeedRule): [Entity, Entity] => [to, from];

export async function remarksOn(
  { context, dryRun }: Scope,
  rule: FeedRule,
  pass: Pass,
  planned: readonly Planned[],
): Promise<Partial<Standing>[]> {
  const side = sideOf(rule, pass);
  if (!side) return [];
  const targets = planned.map(({ plan }): SideTarget => plan.observation.target);
  const linksOf = ({ key, link = [] }: SideTarget): Key[] =>
    dryRun ? [] : link.map((join) => linkKey(side.relation, join, key));
  const linked = await context.store.getAll(STATE_TABLE, targets.flatMap(linksOf));
  return targets.map((target, i) => ({
    unlinked: !linksOf(target).every(linked),
    // The edges may have been looked at already, so a source that is linked now walks them itself.
    target: { ...target, scanned: side === rule.edges || undefined },
    sources: lacksValue(side, planned[i]?.item ?? {}) ? [{ state: 'no-reference' }] : [],
  }));
}

export function alsoShown(rule: FeedRule, pass: Pass, item: Item): SideTarget | undefined {
  const side = sideOf(rule, pass);
  return side && lacksValue(side, item) ? { key: keyOf(pass.table, item) } : undefined;
}

/** For a source or an edge: how its entries stand, and why it has none, or not all. */
export async function accountFor(
  { context, dryRun }: Scope,
  rule: FeedRule,
  { entities, key, item, limit }: Question,
): Promise<Account | undefined> {
  const side = [rule.sources, rule.edges].find(({ entity }) => entities.includes(entity));
  if (!side) return undefined;
  const current = halfOf(side, item);
  // What does not qualify may still have entries, where its key leads to them.
  const half = current ?? halfOfKey(side, key);
  const pagers = side === rule.sources ? [pageOfEdges] : [pageOfEntries, ...(current ? [pageOfSources] : [])];
  const met: EntryPlan[] = [];
  for (const pager of pagers) {
    for await (const plans of half ? plansAlong(context, rule, pager, { key, ...half }) : [])
      if (met.push(...plans) > limit) break;
  }

  const plans: EntryPlan[] = [];
  const without = { older: 0, other: 0 };
  for (const one of uniqBy(met, ({ observation }) => keyId(observation.target.key)).slice(0, limit)) {
    if (one.stale.length === 0 && !isInPlace(rule, one)) without.other++;
    else if (await isBeforeHistory(context, rule, one)) without.older++;
    else plans.push(one);
  }
  const link = isLinked(side) && !dryRun ? side.relation.sourcesOf(item) : [];
  const linked = await context.store.getAll(
    STATE_TABLE,
    link.map((join) => linkKey(side.relation, join, key)),
  );
  const unlinked = link.some((join) => !linked(linkKey(side.relation, join, key)));
  const [source, edge] = [rule.from.name, rule.edges.entity.name];
  const notes = compact([
    dryRun &&
      isLinked(side === rule.sources ? rule.edges : rule.sources) &&
      'The other side is found by links, which a dry run does not have.',
    whyNoEntries(side, item),
    unlinked && 'It has no link yet, so a change on the other side would not reach it.',
    current && !dryRun && met.length === 0 && `No ${side === rule.sources ? edge : source} that qualifies joins it.`,
    current &&
      without.other > 0 &&
      `No entry is due for ${counted(without.other, 'pair')}: the other side does not qualify, or the entry has expired.`,
    without.older > 0 &&
      `No entry is due for ${counted(without.older, 'pair')}: the ${source} is older than the history that the ${edge} brought in.`,
    current &&
      side === rule.edges &&
      rule.latest !== undefined &&
      `Of each ${source} from before it, history brings in only the latest ${rule.latest}.`,
  ]);
  const target: SideTarget = { key, link, halves: compact([half]) };
  const more = met.length > limit || outOfTime(context);
  return {
    pass: entriesPass(rule),
    plans,
    notes,
    more,
    rest: more || unlinked ? { kind: side.role, rule: rule.name, targets: [target] } : undefined,
  };
}

function whyNoEntries(side: Side, item: Item | undefined): string | undefined {
  const subject = matchLive(side.entity, item);
  if (!subject) return `It ${item ? 'meets deletedWhen' : 'does not exist'}, so it gives no entries.`;
  const unmet = side.where.filter((clause) => !holds([clause], subject));
  const where = side.role === 'edge' ? 'through.where' : 'where';
  if (unmet.length > 0)
    return `It does not meet ${where} (${testedPaths(unmet).map(formatPath).join(', ') || 'its key'}), so it gives no entries.`;
  return halfOf(side, item) ? undefined : 'It lacks a value that through.on or ref reads, so it gives no entries.';
}

export function notesOn({ from, edges }: FeedRule, item: Item | undefined): string[] {
  return item ? [] : [`To see why there is no such entry, explain its ${from.name} and its ${edges.entity.name}.`];
}

const isFeed = (rule: Rule): rule is FeedRule => rule.kind === 'feed';

/** Where a plain view writes the entity too, it reports the strays. */
export async function strayFinder({ context: { map }, rules }: Scope): Promise<StrayFinder> {
  const feeds = rules.filter(isFeed).filter((feed) => siblingsOf(map, feed).every(isFeed));
  return (table, item) => {
    const marker = markerOf(table, item);
    const writer = marker && ruleOfMarker(map, marker.rule);
    if (writer && isFeed(writer) && writer.to.table !== table)
      return { status: 'left-behind', rule: writer.name, role: 'entry' };
    const feed = marker ? undefined : feeds.find(({ to }) => to.table === table && matchEntity(to, item));
    return feed && { status: 'unmarked', rule: feed.name, role: 'entry' };
  };
}

export const leftOn = (_map: FanoutMap, rule: FeedRule, item: Item): Spot[] | 'item' =>
  isWrittenBy(rule, item) ? leftInItem(rule, item) : [];
