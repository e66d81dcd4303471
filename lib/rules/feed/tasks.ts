/**
 * What a record sets off. Each side is linked before it walks the other, so of a source and an edge that appear
 * together, one finds the other.
 *
 * | A source changes | Link it, then walk the edges, for each half that it has had |
 * | An edge changes  | Link or unlink it, then walk the entries that it had, and the sources if it qualifies |
 * | An entry changes | Check it against its pair |
 */

import { compact, differenceBy, uniqBy } from 'es-toolkit';
import { z } from 'zod';
import { affects, type Change, lacksImage, lastImage } from '../../engine/change.js';
import { withReplaced } from '../../engine/contest.js';
import type { Context } from '../../engine/engine.js';
import { FIELD, type TaskKind } from '../../engine/kind.js';
import { addLinks, LINK_FIELDS, type LinkTarget, linksAfter, unlink } from '../../engine/links.js';
import { readSources } from '../../engine/reconcile.js';
import { type ItemTask, inBatches } from '../../engine/task.js';
import { WALK } from '../../engine/walk.js';
import type { Table } from '../../map/fanout-map.js';
import { keyId } from '../../map/key.js';
import { matchKey } from '../../map/match-key.js';
import type { FeedRule } from './compile.js';
import { type EntryTarget, pairId, targetOfEntry } from './plan.js';
import { type Half, halfId, halfOf, halfOfKey, isLinked, type Side } from './side.js';
import { WALK_EDGES, WALK_ENTRIES, WALK_SOURCES, type Walker } from './walks.js';

/** A source or an edge that has changed. */
export interface SideTarget extends LinkTarget {
  /** Those of its images. */
  readonly halves?: readonly Half[] | undefined;
  /** One record gave it a half, where it had none. */
  readonly fresh?: boolean | undefined;
  /** A scan met it, and it need not have changed. A backfill walks from the edges, so it only links the sources. */
  readonly scanned?: boolean | undefined;
}

export function react(rule: FeedRule, table: Table, changes: readonly Change[]): ItemTask[] {
  const ofEntries = table === rule.to.table ? changes : [];
  return [
    ...[rule.sources, rule.edges].map((side) => ({
      kind: side.role,
      rule: rule.name,
      targets: side.entity.table === table ? sideTargets(side, changes) : [],
    })),
    { kind: 'entry', rule: rule.name, targets: withReplaced(rule, entryTargets(rule, ofEntries), ofEntries) },
  ];
}

function sideTargets(side: Side, changes: readonly Change[]): SideTarget[] {
  const targets = new Map<string, SideTarget>();
  for (const change of changes) {
    if (!affects(change, side.inputs) || !matchKey(side.entity, change.key)) continue;
    const [had, has] = [halfOf(side, change.before), halfOf(side, change.after)];
    const blind = lacksImage(change);
    if (!had && !has && !blind) continue;
    const earlier = targets.get(keyId(change.key));
    const halves = compact([...(earlier?.halves ?? []), had, has, blind && halfOfKey(side, change.key)]);
    targets.set(keyId(change.key), {
      ...linksAfter(side.relation, earlier, change),
      image: undefined,
      halves: uniqBy(halves, halfId),
      fresh: (!earlier && !had && !blind) || undefined,
    });
  }
  return [...targets.values()];
}

/** The pairs that both images name. The service's own writes are among them, which repairs one that lost a race. */
export function entryTargets(rule: FeedRule, changes: readonly Change[]): EntryTarget[] {
  const images = new Map(changes.map((change) => [keyId(change.key), lastImage(change)]));
  // An attribute of the application's is no concern of the rule's.
  const relevant = changes.filter((change) => rule.strips || affects(change, rule.toInputs));
  const targets = compact(
    relevant.flatMap(({ before, after }) => [targetOfEntry(rule, before), targetOfEntry(rule, after)]),
  );
  return uniqBy(targets, (target) => keyId(target.key) + pairId(target)).map((target) => ({
    ...target,
    image: images.get(keyId(target.key)),
  }));
}

/** What became of a changed item. */
export interface Settled {
  readonly target: SideTarget;
  /** As it was read, once it was linked. Any later change has a record of its own. */
  readonly current: Half | undefined;
}

/** Gives the items the links that they need, and takes those that they do not. */
export async function settleLinks(
  context: Context,
  rule: FeedRule,
  side: Side,
  targets: readonly SideTarget[],
): Promise<Settled[]> {
  const { relation, entity } = side;
  if (isLinked(side)) await addLinks(context, relation, targets);
  const found = await readSources(
    context,
    rule,
    entity,
    targets.map(({ key }) => key),
  );
  // A link that was just added is spare where the item's jobs have changed places.
  const spare = targets.flatMap((target) => {
    const joins = [...(target.link ?? []), ...(target.unlink ?? [])];
    const unneeded = differenceBy(joins, relation.sourcesOf(found(target.key)), keyId);
    return unneeded.length > 0 ? [[target, unneeded] as const] : [];
  });
  if (isLinked(side) && spare.length > 0) await unlink(context, relation, new Map(spare));
  return targets.map((target) => ({ target, current: halfOf(side, found(target.key)) }));
}

type Walks = [kind: { readonly name: string }, walker: Walker][];

function walksOfSource({ target: { key, halves = [], fresh, scanned }, current }: Settled): Walks {
  const all = scanned ? [] : uniqBy(compact([...halves, current]), halfId);
  return all.map((half) => [WALK_EDGES, { key, ...half, fresh: fresh && current !== undefined }]);
}

export function walksOfEdge({ target: { key, halves = [], fresh, scanned }, current }: Settled): Walks {
  const earlier = (fresh || scanned) && current ? differenceBy(halves, [current], halfId) : halves;
  const partitions = uniqBy(earlier, ({ parts }) => keyId(parts));
  return [
    ...partitions.map((half): Walks[number] => [WALK_ENTRIES, { key, ...half }]),
    ...compact([current]).map((half): Walks[number] => [WALK_SOURCES, { key, ...half, fresh }]),
  ];
}

function changeOf(role: Side['role'], walksOf: (settled: Settled) => Walks): TaskKind<FeedRule, ItemTask<SideTarget>> {
  const halves = z.array(z.strictObject({ join: FIELD.key, parts: FIELD.key })).optional();
  return {
    name: role,
    fields: {},
    targetFields: { ...LINK_FIELDS, halves, fresh: FIELD.flag, scanned: FIELD.flag },
    fansOut: true,
    size: WALK.size,
    group: WALK.group,
    async run(context, rule, task, outcome) {
      // The walks come after the unlink. Otherwise an edge could come back, have its entries found right, and then lose
      // its link, just before a source goes that only that link leads from.
      const walks = (await settleLinks(context, rule, rule[`${role}s`], task.targets)).flatMap(walksOf);
      for (const { name } of new Set(walks.map(([kind]) => kind))) {
        const targets = walks.flatMap(([kind, walker]) => (kind.name === name ? walker : []));
        for (const batch of inBatches({ kind: name, rule: rule.name, targets }, context.tuning.walksPerJob))
          outcome.follow(batch);
      }
      for (const target of task.targets) outcome.finish(target);
    },
  };
}

export const SOURCE_CHANGED = changeOf('source', walksOfSource);
export const EDGE_CHANGED = changeOf('edge', walksOfEdge);
