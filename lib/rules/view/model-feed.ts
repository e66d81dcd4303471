/** What `fanout check` says of the costs of a feed, and of its entries in a file of items. */

import { groupBy, pick, sortBy, sumBy } from 'es-toolkit';
import { TUNING } from '../../engine/contracts/tuning.js';
import type { FanOut, WritePattern } from '../../map/access-pattern.js';
import { type Item, type Key, readUnits, writeUnits } from '../../map/attribute-value.js';
import { selectionPaths } from '../../map/compile/rule-parts.js';
import { keyId, keyOf } from '../../map/key.js';
import { formatPath } from '../../map/path.js';
import { inputsOf, type Value } from '../../map/value.js';
import { type Finding, finding } from '../finding.js';
import { fanOutOf, type Gauge, type GaugeContext, spreadOf } from '../gauge.js';
import {
  ASSUMED,
  changesAny,
  concerns,
  type Effect,
  type Figures,
  type ItemWrite,
  LINK_BYTES,
  type PricedStep,
  reads,
  total,
  type Units,
  writes,
} from '../model.js';
import { duration, figure } from '../wording.js';
import { presentFields } from './first-fields.js';
import { NO_DEPLOYMENTS } from './ownership.js';
import { planView } from './plan.js';
import { type FeedRule, isFeed, type ViewRule } from './rule.js';
import { EDGE, type Half, halfOf, isLinked, rankOf, type Side } from './side.js';
import { isWrittenBy, type OwnedTarget, ownerId, targetOfItem, targetOfPair } from './target.js';

/** With `once` nothing is updated, and with `onDelete: 'keep'` nothing is deleted. */
export const takes = ({ once, onDelete }: ViewRule, action: ItemWrite['action']): boolean =>
  action === 'update' ? !once : action === 'create' || onDelete === 'delete';

/** A transaction doubles the price of the item, and adds the watermark or the checks of the owner. */
export function transactionCost(rule: ViewRule, actions: readonly ItemWrite['action'][], figures: Figures): Units {
  const others = { create: Number(rule.once), update: 0, delete: isFeed(rule) ? 2 + Number(rule.once) : 1 };
  const together = actions.filter((action) => (action === 'create' ? rule.once : action === 'delete' && rule.shared));
  return writes(sumBy(together, (action) => writeUnits(figures.bytes(rule.to)) + 2 * others[action]));
}

export function feedEffects(rule: FeedRule, write: ItemWrite, figures: Figures, pattern: WritePattern): Effect[] {
  const sides = [rule.sources, rule.edges].filter(({ entity, inputs }) => concerns(write, entity, inputs));
  return sides
    .map((side) => effectOf(rule, side, write, figures, pattern))
    .filter((effect) => effect.writes.length > 0);
}

/** It follows walks.ts and planner.ts. */
function effectOf(rule: FeedRule, side: Side, write: ItemWrite, figures: Figures, pattern: WritePattern): Effect {
  const { sources, edges, to } = rule;
  const actions = actionsOf(side, write).filter((action) => takes(rule, action));
  const adds = actions.includes('create');
  const known =
    side === sources ? edgesPerSource(rule, figures, pattern) : sourcesPerEdge(rule, figures, pattern, adds);
  const fanOut = known ?? { typical: ASSUMED.copies, max: ASSUMED.copies };
  const entries = fanOut.typical * actions.length;
  const batches = Math.ceil(entries / TUNING.batch);
  const each = (entity = to): number => readUnits(figures.bytes(entity));
  const other = side === sources ? edges : sources;

  const finding = readUnits(entries * (isLinked(other) ? LINK_BYTES : figures.bytes(other.entity)));
  const readsWhileFinding = !other.refInKey || (isLinked(other) && other.by !== undefined);
  // Planning reads the other side for each entry, and again when the entry's own record comes back.
  const planning = other === edges && !isLinked(edges) ? finding : entries * each(other.entity);
  // It then reads the edge's link too. Those of a source's many edges are queried.
  const links = side === edges ? batches : entries < TUNING.guessFrom ? entries : finding + batches;
  const echo = entries * each(other.entity) + (isLinked(edges) && adds ? links : 0);
  const observing = write.action === 'create' ? 0 : entries * each();
  const ownFeed = rule.entries
    ? readUnits(entries * LINK_BYTES) + entries * each()
    : readUnits((to.itemsPerPartition ?? entries) * figures.bytes(to));
  const relinked = rule.entries ? actions.filter((action) => action !== 'update').length : 0;
  const overhead = total([
    reads(finding + (readsWhileFinding ? entries * each(other.entity) : 0) + planning + echo + observing),
    reads(side === edges && write.action !== 'create' ? ownFeed : 0),
    total([writes(relinked), transactionCost(rule, actions, figures)], fanOut.typical),
    reads((1 + 2 * batches) * each(side.entity)),
    writes(
      Number(isLinked(side) && !actions.includes('update')) +
        Number(adds && side === edges && rule.latest !== undefined),
    ),
  ]);
  const changes = rule.fields.map(({ path }) => path);
  return {
    overhead,
    writes: actions.map((action) => ({ entity: to, action, changes: action === 'update' ? changes : [] })),
    fanOut,
    assumed: !known,
    together: side === edges ? { shards: 1 } : undefined,
  };
}

function actionsOf({ entity, where, on, ref }: Side, write: ItemWrite): ItemWrite['action'][] {
  if (write.action !== 'update') return [write.action];
  if (
    changesAny(
      write,
      namesRead([...on.values(), ...ref.values()]).map((name) => [name]),
    )
  )
    return ['delete', 'create'];
  return changesAny(write, selectionPaths({ from: entity, where, ref: new Map() })) ? ['create'] : ['update'];
}

/** The placeholders and top-level attributes that values read, on whichever side. */
function namesRead(values: Iterable<Value>): string[] {
  return [...values]
    .flatMap(inputsOf)
    .map(({ placeholder, attribute = [] }) => placeholder ?? String(attribute[attribute[0] === EDGE ? 1 : 0]));
}

/** What a pattern on the edges gives under `copies` is another figure, so it is passed over. */
function edgesPerSource(rule: FeedRule, figures: Figures, pattern: WritePattern): FanOut | undefined {
  const given = figures.map.accessPatterns.some(
    (one) => 'copies' in one && one.entity !== rule.edges.entity && one.copies.has(rule.name),
  );
  const onEdges = figures.map.accessPatterns.some((one) => 'copies' in one && one.copies.has(rule.name));
  return given || !onEdges ? figures.fanOut(rule, pattern) : undefined;
}

function sourcesPerEdge(rule: FeedRule, figures: Figures, pattern: WritePattern, adds: boolean): FanOut | undefined {
  const perKey = isLinked(rule.sources) ? undefined : rule.from.itemsPerPartition;
  const [entries, edges] = [figures.count(rule.to), figures.count(rule.edges.entity)];
  const even = entries && edges ? entries / edges : (perKey ?? rule.latest);
  const all =
    pattern.copies.get(rule.name) ??
    (even === undefined ? undefined : { typical: even, max: Math.max(even, perKey ?? 0) });
  const most = (adds && rule.latest) || Infinity;
  return all && { typical: Math.min(all.typical, most), max: Math.min(all.max, most) };
}

/** A source's own ids are taken to be unique, whatever it joins on: a post's id tells it from any other author's post. */
export function ambiguousKey({ place, sources, edges, to }: FeedRule): Finding[] {
  const own = (side: Side): string[] =>
    [...side.entity.placeholders].flatMap(([name, slot]) =>
      slot && !namesRead(side.on.values()).includes(name) ? name : [],
    );
  const lost = (side: Side, names: string[]): string[] =>
    names
      .filter((name) => !namesRead(side.ref.values()).includes(name))
      .map((name) => formatPath([side.entity.name, name]));
  const joinIn = (side: Side): string[] => lost(side, namesRead(side.on.values()));
  const join = own(sources).length === 0 && joinIn(edges).length > 0 ? joinIn(sources) : [];
  const missing = [...lost(sources, own(sources)), ...lost(edges, own(edges)), ...join];
  if (missing.length === 0) return [];
  const message = `The key of ${to.name} leaves out ${missing.join(' and ')}, so two pairs may need one key. The second would go to the DLQ.`;
  return [
    finding(
      'feed.key',
      `${place}.ref`,
      message,
      'Add it to the sort key. If the rest of the key is unique without it, waive this.',
    ),
  ];
}

/** What the largest account may take where its pattern sets no budget. */
const PATIENCE_SECONDS = 60;

export function lintStep(rule: ViewRule, { pattern, effect, items }: PricedStep, figures: Figures): Finding[] {
  const rate = figures.map.settings.maxWriteUnitsPerSecond;
  const seconds = (items.max * effect.writes.length * writeUnits(figures.bytes(rule.to))) / rate;
  const budget = pattern.withinSeconds ?? PATIENCE_SECONDS;
  if (!isFeed(rule) || effect.together || seconds <= budget) return [];
  const message = `For the largest account, ${pattern.name} writes ${figure(items.max)} entries. That takes ${duration(seconds)} at ${figure(rate)} units a second, which is over ${figure(budget)} s.`;
  const remedy =
    'Leave such accounts out and merge them when reading (docs/feeds.md), or raise settings.maxWriteUnitsPerSecond.';
  return [finding('feed.large-account', rule.place, message, remedy)];
}

/** With `history`, it misses only the entries of the latest sources: a file does not tell when an edge appeared. */
export function feedGauge(rule: FeedRule, { map, verdicts, memory, now }: GaugeContext): Gauge {
  const items = { source: new Map<string, Item>(), edge: new Map<string, Item>() };
  const edgesOfJoin = new Map<string, number>();
  const seen = new Map<string, true>();
  const found = (role: Side['role']) => (key: Key) => items[role].get(keyId(key));
  const first = presentFields(rule);
  const judge = (target: OwnedTarget, stored: Item | undefined): void => {
    const owners = { sources: found('source'), edges: found('edge') };
    const situation = { ...owners, target, stored, deployments: NO_DEPLOYMENTS, first, now };
    verdicts.add(target.key, verdicts.plan(target.key, stored, planView(map, rule, situation)));
  };
  const halves = (side: Side): (Half & { key: Key; rank: string })[] =>
    [...items[side.role].values()].flatMap((item) => {
      const half = halfOf(side, item);
      return half ? { ...half, key: keyOf(side.entity.table, item), rank: rankOf(side, item) } : [];
    });
  return {
    learn(item, entity) {
      for (const side of [rule.sources, rule.edges].filter((one) => one.entity === entity)) {
        const half = halfOf(side, item);
        if (!half) continue;
        const key = keyOf(entity.table, item);
        memory.set(items[side.role], keyId(key), {
          ...pick(
            item,
            side.inputs.map(([name]) => String(name)),
          ),
          ...key,
        });
        if (side === rule.edges) memory.count(edgesOfJoin, keyId(half.join));
      }
    },
    judge(stored) {
      const target = targetOfItem(rule, stored);
      if (!target || !isWrittenBy(rule, stored)) return;
      memory.set(seen, keyId(target.key) + ownerId(target), true);
      judge(target, stored);
    },
    finish() {
      const sources = sortBy(halves(rule.sources), ['rank']);
      const byJoin = groupBy(sources, ({ join }) => keyId(join));
      for (const edge of halves(rule.edges)) {
        for (const source of byJoin[keyId(edge.join)]?.slice(0, rule.latest) ?? []) {
          const target = targetOfPair(rule, { source: source.key, edge: edge.key }, source.parts, edge.parts);
          if (!seen.has(keyId(target.key) + ownerId(target))) judge(target, undefined);
        }
      }
      const spread = fanOutOf(spreadOf(sources.map(({ join }) => edgesOfJoin.get(keyId(join)) ?? 0)));
      // The largest account counts even if it has not posted yet.
      return spread && { ...spread, max: spreadOf(edgesOfJoin.values()).max };
    },
  };
}
