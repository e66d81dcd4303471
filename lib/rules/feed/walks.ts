/** The three ways from a changed item to the entries that it bears on, each page by page. */

import { compact, takeWhile } from 'es-toolkit';
import { RequestError } from '../../engine/cause.js';
import { type Context, outOfTime } from '../../engine/engine.js';
import { FIELD, type TaskKind } from '../../engine/kind.js';
import { readSources } from '../../engine/reconcile.js';
import { sideBySide } from '../../engine/retry.js';
import { expiry, stateItem, stateKey } from '../../engine/state/state-table.js';
import type { ItemTask, Target } from '../../engine/task.js';
import { findDependents, handOut, WALK } from '../../engine/walk.js';
import type { Item, Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { isLegalKeyValue, keyId, keyOf } from '../../map/key.js';
import { renderKeyValue } from '../../map/render-key.js';
import type { FeedRule } from './compile.js';
import type { EntryTask } from './entries.js';
import { latestSources } from './history.js';
import { type EntryTarget, targetOfEntry, targetOfPair } from './plan.js';
import { type Half, halfOf, partsOfKey, rankOf, type Side } from './side.js';

/** A source or an edge, as it is or once was, and how far its walk has got. */
export interface Walker extends Target, Half {
  readonly cursor?: Key | undefined;
  /** How many of the latest sources it has met. */
  readonly taken?: number | undefined;
  /** The item has only just come to have this half. */
  readonly fresh?: boolean | undefined;
}

export interface EntryPage {
  readonly entries: readonly EntryTarget[];
  readonly next?: Walker | undefined;
  /** Where `history` ended the walk: the last source that it took, and its rank. */
  readonly horizon?: Item | undefined;
}

export type Pager = (context: Context, rule: FeedRule, walker: Walker, limit: number) => Promise<EntryPage>;

/** From a source, an entry for each edge. */
export const pageOfEdges: Pager = async (context, rule, walker, limit) => {
  const { found, cursor } = await partners(context, rule, rule.edges, walker, limit);
  const entries = found.map(([edge, parts]) => targetOfPair(rule, { source: walker.key, edge }, walker.parts, parts));
  return { entries, next: cursor && { ...walker, cursor } };
};

/** From an edge, an entry for each source, as far as `history` says. */
export const pageOfSources: Pager = async (context, rule, walker, limit) => {
  const { key: edge, taken = 0 } = walker;
  const entryFor = (source: Key, parts: Key): EntryTarget => targetOfPair(rule, { source, edge }, walker.parts, parts);
  // One job holds many edges, and a backfill has many jobs.
  const most = Math.min(limit, context.tuning.scanPage);
  if (rule.latest === undefined) {
    const { found, cursor } = await partners(context, rule, rule.sources, walker, most);
    return { entries: found.map(([source, parts]) => entryFor(source, parts)), next: cursor && { ...walker, cursor } };
  }
  const left = rule.latest - taken;
  if (left <= 0) return { entries: [] };
  // After the first page, a long run of drafts must not be crossed one item at a time.
  const size = Math.min(most, walker.cursor ? Math.max(left, context.tuning.inlineWalkPage) : left);
  const { items, cursor } = await latestSources(context, rule, walker, size);
  const found = items
    .flatMap((item) => {
      const half = halfOf(rule.sources, item);
      return half && keyId(half.join) === keyId(walker.join) ? { item, parts: half.parts } : [];
    })
    .slice(0, left);
  const entries = found.map(({ item, parts }) => entryFor(keyOf(rule.from.table, item), parts));
  const last = found[left - 1]?.item;
  if (last)
    return {
      entries,
      horizon: { source: { M: keyOf(rule.from.table, last) }, rank: { S: rankOf(rule.sources, last) } },
    };
  return { entries, next: cursor && { ...walker, cursor, taken: taken + found.length } };
};

/** From an edge, the entries in its partition that name it. Its sources would not lead to that of a deleted one. */
export const pageOfEntries: Pager = async ({ store }, rule, walker, limit) => {
  const { table, key } = rule.to;
  const parts = new Map(Object.entries(walker.parts));
  const [ofPartition, ofSort] = key;
  const partition = ofPartition && renderKeyValue(ofPartition, parts);
  if (!partition || !isLegalKeyValue(table, table.partitionKey, partition)) return { entries: [] };
  const known = takeWhile(ofSort?.parts ?? [], (part) => typeof part === 'string' || parts.has(part.name));
  const value = ofSort && known.length > 0 ? renderKeyValue({ ...ofSort, parts: known }, parts) : undefined;
  if (ofSort && known.length > 0 && !isLegalKeyValue(table, ofSort.attribute, value)) return { entries: [] };

  const sort = value && { value, whole: known.length === ofSort?.parts.length };
  const { items, cursor } = await store.query({ table, partition, sort, limit, cursor: walker.cursor });
  const ours = compact(items.map((item) => targetOfEntry(rule, item)));
  return {
    entries: ours.filter(({ edge }) => keyId(edge) === keyId(walker.key)),
    next: cursor && { ...walker, cursor },
  };
};

/** The items of the other side that may join the walker, each with its parts. Whether they do is for reconcile to see. */
async function partners(
  context: Context,
  rule: FeedRule,
  side: Side,
  { join, cursor }: Walker,
  limit: number,
): Promise<{ found: [key: Key, parts: Key][]; cursor?: Key | undefined }> {
  const page = await findDependents(context, side.relation, { key: join, cursor }, limit);
  const read = side.refInKey ? undefined : await readSources(context, rule, side.entity, page.items);
  const found = page.items.flatMap((key): [Key, Key][] => {
    const parts = read ? halfOf(side, read(key))?.parts : partsOfKey(side, key);
    return parts ? [[key, parts]] : [];
  });
  return { found, cursor: page.cursor };
}

/** Holds how far back an edge's history went, so that an audit does not miss older entries once newer sources go. */
export const horizonKey = ({ storedName }: FeedRule, { key, join }: Walker): Key =>
  stateKey(`history#${hash(storedName, keyId(key), keyId(join))}`);

const HORIZON_DAYS = 400;

/** Reads one page for each walker, and hands its entries out. The next page is a job of its own. */
function walkBy(name: string, pager: Pager, ofSource?: true): TaskKind<FeedRule, ItemTask<Walker>> {
  return {
    ...WALK,
    name,
    fields: {},
    targetFields: {
      join: FIELD.key,
      parts: FIELD.key,
      cursor: FIELD.key.optional(),
      taken: FIELD.count.optional(),
      fresh: FIELD.flag,
    },
    async run(context, rule, task, outcome) {
      const { tuning, role, store, clock } = context;
      const limit = role === 'stream' ? tuning.inlineWalkPage : tuning.walkPage;
      await sideBySide(task.targets, tuning.concurrency, async (walker) => {
        if (outOfTime(context)) return;
        const { entries, next, horizon } = await pager(context, rule, walker, limit).catch(
          (error: unknown): EntryPage => {
            // The cursor is from before the rule changed.
            if (!(walker.cursor && error instanceof RequestError && error.permanent)) throw error;
            return { entries: [], next: { ...walker, cursor: undefined, taken: undefined } };
          },
        );
        if (horizon)
          await store.putState([stateItem(horizonKey(rule, walker), { ...horizon, ...expiry(clock, HORIZON_DAYS) })]);
        // The rest of the walk goes first, so that its keys are ready when the workers are.
        if (next) outcome.follow({ ...task, targets: [next] });
        const visit: EntryTask = { kind: 'entry', rule: rule.name, ofSource, fresh: walker.fresh, targets: entries };
        handOut(context, outcome, rule.to.table, visit);
        outcome.finish(walker);
      });
    },
  };
}

export const WALK_EDGES = walkBy('edges-of-join', pageOfEdges, true);
export const WALK_SOURCES = walkBy('sources-of-join', pageOfSources);
export const WALK_ENTRIES = walkBy('entries-of-edge', pageOfEntries);
