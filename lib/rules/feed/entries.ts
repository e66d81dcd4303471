/** Makes entries right. It reads what the planner needs of their pairs. */

import { compact } from 'es-toolkit';
import type { Context } from '../../engine/engine.js';
import { notice } from '../../engine/hold.js';
import { FIELD, type TaskKind } from '../../engine/kind.js';
import { addLinks, getLinks, linkKey } from '../../engine/links.js';
import { askSiblings, isGone, markerOf, type Release } from '../../engine/marker.js';
import type { Observation, SourceNote } from '../../engine/plan.js';
import { type Planner, readSources, reconcile } from '../../engine/reconcile.js';
import type { Found } from '../../engine/store.js';
import type { ItemTask, Outcome } from '../../engine/task.js';
import type { Item, Key } from '../../map/attribute-value.js';
import { distinctKeys, keyId, keyOf } from '../../map/key.js';
import { readFirstFields } from '../materialized/first-fields.js';
import type { Proposal, Proposer } from '../materialized/moves.js';
import { plannerOf } from '../materialized/planner.js';
import type { FeedRule } from './compile.js';
import { beyondHistory } from './history.js';
import { claim, type EntryTarget, type Ownership, type Pair, planEntry, targetOfEntry } from './plan.js';
import { isLinked } from './side.js';

export interface EntryTask extends ItemTask<EntryTarget> {
  /** These are a run of one source's edges, in the order in which a walk found them. */
  readonly ofSource?: boolean | undefined;
  /** Their source or their edge is new, so they are most likely missing. */
  readonly fresh?: boolean | undefined;
}

export const RECONCILE_ENTRIES: TaskKind<FeedRule, EntryTask> = {
  name: 'entry',
  fields: { ofSource: FIELD.flag, fresh: FIELD.flag },
  targetFields: { source: FIELD.key, edge: FIELD.key, keyless: FIELD.flag, waited: FIELD.flag },
  group: ({ ofSource, targets }) => (ofSource ? targets[0]?.source : undefined),
  run(context, rule, { targets, ofSource, fresh }, outcome) {
    // A source's walk has just met the links, and the record of whatever it writes is checked in full.
    const planner = entryPlanner(context, rule, {
      inOrder: ofSource,
      relinks: !ofSource && isLinked(rule.edges),
      outcome,
    });
    // Counting what would be written takes real observations.
    const guesses =
      fresh && rule.mode === 'write'
        ? targets.map((target): Observation<EntryTarget> => ({ target, item: undefined, basis: 'guess' }))
        : undefined;
    return reconcile(context, { rule, planner, outcome }, targets, guesses);
  },
};

interface PlannerOptions {
  readonly inOrder?: boolean | undefined;
  /** It may write links, which a mere look must not. */
  readonly relinks?: boolean;
  /** Missing for whoever only looks. */
  readonly outcome?: Outcome<EntryTarget>;
}

export function entryPlanner(context: Context, rule: FeedRule, options: PlannerOptions = {}): Planner<EntryTarget> {
  return plannerOf(context, rule, proposeEntries(context, rule, options), options.outcome);
}

function proposeEntries(context: Context, rule: FeedRule, options: PlannerOptions): Proposer<EntryTarget> {
  return async (observations) => {
    const items = observations.map(({ target, item }) => (target.keyless ? undefined : item));
    const owners = compact(items.map((item) => targetOfEntry(rule, item)));
    const pairs = [...observations.map(({ target }) => target), ...owners];
    const edges = await readEdges(context, rule, distinctKeys(pairs.map(({ edge }) => edge)), options);
    // Before the sources are read: an edge that has come back may still lack its link, and a source that changed then
    // would not find this entry. If the source is deleted, nor would the edge's own walk.
    if (options.relinks) await relinkEdges(context, rule, owners, edges);
    const sources = await readSources(
      context,
      rule,
      rule.from,
      pairs.map(({ source }) => source),
    );
    const ownerships = await ownershipsOf(context, rule, items);
    const first = await readFirstFields(context, rule, items);
    const abandoned = items.map((item, i) => {
      const owner = ownerships[i] === 'ours' ? targetOfEntry(rule, item) : undefined;
      return owner && !claim(rule, owner, { sources, edges })
        ? { ...owner, waited: observations[i]?.target.waited }
        : undefined;
    });
    const old = await beyondHistory(context, rule, compact(abandoned), { sources, edges });

    const note = (key: Key, found: Found): SourceNote => ({ key, state: found(key) ? 'present' : 'deleted' });
    return observations.map(({ target }, i): Proposal<EntryTarget> => {
      const situation = {
        sources,
        edges,
        first,
        stored: items[i],
        ownership: ownerships[i] ?? 'theirs',
        beyondHistory: old.has(abandoned[i]),
        now: context.clock.now(),
      };
      return {
        sources: [note(target.source, sources), note(target.edge, edges)],
        ...planEntry(rule, target, situation),
      };
    });
  };
}

/** A Query is billed by its bytes, and a BatchGetItem by its items. So a run of one partition is queried. */
async function readEdges(
  context: Context,
  rule: FeedRule,
  keys: readonly Key[],
  { inOrder }: PlannerOptions,
): Promise<Found> {
  const { entity } = rule.edges;
  const { table } = entity;
  const [first] = keys;
  const partition = first?.[table.partitionKey.name];
  const isRun = inOrder && partition && !isLinked(rule.edges) && keys.length >= context.tuning.guessFrom;
  const run = isRun
    ? (await context.store.query({ table, partition, cursor: first, limit: keys.length - 1 })).items
    : [];
  notice(context, rule, table, run);
  const queried = new Map(run.map((item) => [keyId(keyOf(table, item)), item]));
  const others = await readSources(
    context,
    rule,
    entity,
    keys.filter((key) => !queried.has(keyId(key))),
  );
  return (key) => queried.get(keyId(key)) ?? others(key);
}

async function relinkEdges(context: Context, rule: FeedRule, pairs: readonly Pair[], edges: Found): Promise<void> {
  const { relation } = rule.edges;
  const needed = pairs.flatMap(({ edge }) => relation.sourcesOf(edges(edge)).map((join) => ({ edge, join })));
  const linked = await getLinks(
    context,
    needed.map(({ edge, join }) => linkKey(relation, join, edge)),
  );
  const missing = needed.filter(({ edge, join }) => !linked(linkKey(relation, join, edge)));
  await addLinks(
    context,
    relation,
    missing.map(({ edge, join }) => ({ key: edge, link: [join] })),
  );
}

async function ownershipsOf(
  context: Context,
  rule: FeedRule,
  items: readonly (Item | undefined)[],
): Promise<Ownership[]> {
  const siblings = await askSiblings(context, rule, items);
  const writers = items.map((item) => targetOfEntry(rule, item) && markerOf(rule.to.table, item)?.rule);
  const ours = new Set<string | undefined>([rule.storedName]);
  for (const name of new Set(compact(writers))) if (await isGone(context, rule, name)) ours.add(name);
  return writers.map((name, i) => {
    const release = siblings(items[i]);
    return ours.has(name) ? 'ours' : name && typeof release === 'object' ? release : 'theirs';
  });
}

export async function releases(
  context: Context,
  rule: FeedRule,
  items: readonly Item[],
): Promise<(Release | undefined)[]> {
  const owners = items.map((item) => targetOfEntry(rule, item));
  const edges = await readSources(
    context,
    rule,
    rule.edges.entity,
    compact(owners).map(({ edge }) => edge),
  );
  const sources = await readSources(
    context,
    rule,
    rule.from,
    compact(owners).map(({ source }) => source),
  );
  return owners.map((owner) => (owner && !claim(rule, owner, { sources, edges }) ? { checks: [] } : undefined));
}
