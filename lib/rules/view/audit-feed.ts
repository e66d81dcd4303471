/** What audit and explain say of a feed's sources and edges, and of its links. */

import { compact, uniqBy } from 'es-toolkit';
import { outOfTime } from '../../engine/contracts/context.js';
import type { Pass } from '../../engine/contracts/kind.js';
import type { Relation } from '../../engine/contracts/relation.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import { linkKey } from '../../engine/walk/links.js';
import type { Item, Key } from '../../map/attribute-value.js';
import { keyId, keyOf } from '../../map/key.js';
import { matchLive } from '../../map/match-key.js';
import { formatPath } from '../../map/path.js';
import { holds, testedPaths } from '../../map/predicate.js';
import type { Answer, Batch, Question, Scope, Verdict } from '../audit.js';
import { counted } from '../wording.js';
import { type EntryPlan, isBeforeHistory, isInPlace, itemsPass, plansAlong } from './passes.js';
import type { FeedRule } from './rule.js';
import { halfOf, halfOfKey, isLinked, qualified, type Side } from './side.js';
import type { SideTarget } from './side-tasks.js';
import { pageOfEdges, pageOfEntries, pageOfSources } from './walks.js';

const sideOf = ({ sources, edges }: FeedRule, { role }: Pass): Side | undefined =>
  [sources, edges].find((side) => side.role === role);

const lacksValue = (side: Side, item: Item): boolean => qualified(side, item) !== undefined && !halfOf(side, item);

export async function annotateFeed(rule: FeedRule, { scope, pass, planned }: Batch): Promise<Partial<Verdict>[]> {
  const side = sideOf(rule, pass);
  const targets = planned.map(({ plan }): SideTarget => plan.observation.target);
  const unlinked = await unlinkedAmong(scope, side?.relation ?? rule.entries, targets);
  return targets.map((target, i) => ({
    unlinked: unlinked.includes(target),
    ...(side && {
      // The edges may have been looked at already, so a source that is linked now walks them itself.
      target: { ...target, scanned: side === rule.edges || undefined },
      sources: lacksValue(side, planned[i]?.item ?? {}) ? [{ state: 'no-reference' }] : [],
    }),
  }));
}

async function unlinkedAmong(
  { context, dryRun }: Scope,
  relation: Relation | undefined,
  targets: readonly SideTarget[],
): Promise<SideTarget[]> {
  if (dryRun || !relation) return [];
  const linksOf = ({ key, link = [] }: SideTarget): Key[] => link.map((source) => linkKey(relation, source, key));
  const linked = await context.store.getAll(STATE_TABLE, targets.flatMap(linksOf));
  return targets.filter((target) => !linksOf(target).every(linked));
}

export function sideWithoutValue(rule: FeedRule, pass: Pass, item: Item): SideTarget | undefined {
  const side = sideOf(rule, pass);
  return side && lacksValue(side, item) ? { key: keyOf(pass.table, item) } : undefined;
}

/** For a source or an edge: the plans of its entries, and why it has none, or not all. */
export async function explainFeed(rule: FeedRule, { scope, entities, key, item, limit }: Question): Promise<Answer> {
  const { context, dryRun } = scope;
  const side = [rule.sources, rule.edges].find(({ entity }) => entities.includes(entity));
  const [source, edge] = [rule.from.name, rule.edges.entity.name];
  if (!side)
    return { notes: item ? [] : [`To see why there is no such entry, explain its ${source} and its ${edge}.`] };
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
  const target: SideTarget = { key, link, halves: compact([half]) };
  const unlinked = (await unlinkedAmong(scope, side.relation, [target])).length > 0;
  const notes = compact([
    dryRun &&
      isLinked(side === rule.sources ? rule.edges : rule.sources) &&
      'The other side is found by links, which a dry run does not have.',
    whyNoEntries(side, item),
    unlinked && 'It has no link yet, so a change on the other side would not reach it.',
    current && !dryRun && met.length === 0 && `No ${side === rule.sources ? edge : source} that qualifies joins it.`,
    current &&
      without.other > 0 &&
      `No entry is due for ${counted(without.other, 'pair')}: the other side does not qualify, or the entry has expired${rule.once ? ', was dismissed, or was due before the rule' : ''}.`,
    without.older > 0 &&
      `No entry is due for ${counted(without.older, 'pair')}: the ${source} is older than the history that the ${edge} brought in.`,
    current &&
      side === rule.edges &&
      rule.latest !== undefined &&
      `Of each ${source} from before it, history brings in only the latest ${rule.latest}.`,
  ]);
  const more = met.length > limit || outOfTime(context);
  const rest = more || unlinked ? [{ kind: side.role, rule: rule.name, targets: [target] }] : [];
  return { notes, dependents: { pass: itemsPass(rule), plans, more, rest } };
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
