import { compact, isEqual, partition } from 'es-toolkit';
import { z } from 'zod';
import { affects, type Change, lacksImage, lastImage } from '../../engine/change.js';
import { withReplaced } from '../../engine/contest.js';
import type { Context } from '../../engine/engine.js';
import { FIELD, type TaskKind } from '../../engine/kind.js';
import { askSiblings, hasLaterMarker, markerOf, type Release } from '../../engine/marker.js';
import { type Planner, readSources, reconcile } from '../../engine/reconcile.js';
import { sideBySide } from '../../engine/retry.js';
import type { ItemTask, Outcome } from '../../engine/task.js';
import type { Item, Key } from '../../map/attribute-value.js';
import type { Table } from '../../map/fanout-map.js';
import { keyId, keyOf } from '../../map/key.js';
import { matchEntity } from '../../map/match-key.js';
import { readFirstFields } from '../materialized/first-fields.js';
import type { GracedTarget } from '../materialized/grace.js';
import type { Proposal, Proposer } from '../materialized/moves.js';
import { plannerOf } from '../materialized/planner.js';
import { claimOn, claimsOf, editsOf } from './claims.js';
import type { ViewRule } from './compile.js';
import { dueTurns, passTurn, type Turn } from './once.js';
import { historyOf, mayBeOrphan } from './ownership.js';
import { digestOf, planView, releaseTo } from './plan.js';

export interface ViewTarget extends GracedTarget {
  /** Whose view this is. Without it, `key` is that of a source whose view has no legal key, or of an orphan. */
  readonly source?: Key | undefined;
  /** An item with no marker, which an audit takes to have no source. */
  readonly orphan?: boolean | undefined;
  /** With `adopt`: the digest of the item just after it lost its marker. */
  readonly lost?: string | undefined;
  /** With `once`. */
  readonly turn?: Turn | undefined;
  /** An item is moving to this key, so even a view with `once` may create it. */
  readonly moves?: boolean | undefined;
}

export const RECONCILE_VIEWS: TaskKind<ViewRule, ItemTask<ViewTarget>> = {
  name: 'view',
  fields: {},
  targetFields: {
    source: FIELD.key.optional(),
    orphan: FIELD.flag,
    waited: FIELD.flag,
    moves: FIELD.flag,
    lost: z.string().optional(),
    turn: z.strictObject({ starts: z.boolean(), sequence: z.string().regex(/^\d+$/), at: z.number() }).optional(),
  },
  run: (context, rule, { targets, orphans }, outcome) =>
    reconcile(context, { rule, planner: viewPlanner(context, rule, outcome, orphans), outcome }, targets),
};

/** A source's record gives the view keys of both its images. A view's record gives the owners named in both. */
export function react(rule: ViewRule, table: Table, changes: readonly Change[]): ItemTask[] {
  const ofViews = table === rule.to.table ? changes : [];
  const all = [
    ...(table === rule.from.table ? changes : []).flatMap((change) => afterSourceChange(rule, change)),
    ...ofViews.flatMap((change) => afterViewChange(rule, change)),
  ];
  const merged = new Map<string, ViewTarget>();
  for (const target of all) {
    const id = keyId(target.key) + keyId(target.source ?? {});
    merged.set(id, { ...merged.get(id), ...target });
  }
  const images = new Map(ofViews.map((change) => [keyId(change.key), lastImage(change)]));
  // An image is only as good as the record that follows it, and no record makes up for a turn or a lost marker.
  const [turns, others] = partition([...merged.values()], ({ turn }) => turn !== undefined);
  const checks = others.map((target) => (target.lost ? target : { ...target, image: images.get(keyId(target.key)) }));
  return [{ kind: 'view', rule: rule.name, targets: [...turns, ...withReplaced(rule, checks, ofViews)] }];
}

function afterSourceChange(rule: ViewRule, change: Change): ViewTarget[] {
  if (!affects(change, rule.fromInputs)) return [];
  const { key: source, before, after, sequence, at } = change;
  const both = [before, after].flatMap((image) => (image ? targetsOfSource(rule, image) : []));
  if (!rule.each && !rule.once) return both;
  return both.flatMap((target): ViewTarget[] => {
    if (!target.source) return [{ key: source }];
    const [was, is] = [claimOn(rule, before, target.key), claimOn(rule, after, target.key)];
    // Of a long list, only the elements that changed cost anything.
    if (was && is) return rule.once || isEqual(editsOf(rule, was), editsOf(rule, is)) ? [] : [target];
    return [
      rule.once && !lacksImage(change) ? { ...target, turn: { starts: is !== undefined, sequence, at } } : target,
    ];
  });
}

function afterViewChange(rule: ViewRule, change: Change): ViewTarget[] {
  if (!rule.strips && !affects(change, rule.toInputs)) return [];
  const { before, after } = change;
  const [was, is] = [before && targetOfView(rule, before), after && targetOfView(rule, after)];
  const hadOurs = markerOf(rule.to.table, before)?.rule === rule.storedName;
  const loses = rule.adopts && hadOurs && after && !markerOf(rule.to.table, after) && !hasLaterMarker(after);
  return compact([was && loses ? { ...was, lost: digestOf(rule, after) } : was, is]);
}

export function targetsOfSource(rule: ViewRule, item: Item): ViewTarget[] {
  const { byKey, faults } = claimsOf(rule, item);
  const source = keyOf(rule.from.table, item);
  return [
    ...Array.from(byKey.values(), ({ key }) => ({ key, source })),
    ...(faults.has('illegal') ? [{ key: source }] : []),
  ];
}

/** Another rule's marker on an item of the view's entity may be that of a rule that is gone. */
export function targetOfView(rule: ViewRule, item: Item): ViewTarget | undefined {
  const marker = markerOf(rule.to.table, item);
  if (!marker || (marker.rule !== rule.storedName && !matchEntity(rule.to, item))) return undefined;
  return { key: keyOf(rule.to.table, item), source: marker.source };
}

/** With no `outcome`, it is for whoever only looks. */
export function viewPlanner(
  context: Context,
  rule: ViewRule,
  outcome?: Outcome<ViewTarget>,
  orphans = false,
): Planner<ViewTarget> {
  return plannerOf(context, rule, proposeViews(context, rule, orphans), outcome);
}

function proposeViews(context: Context, rule: ViewRule, orphans: boolean): Proposer<ViewTarget> {
  const { map } = context;
  return async (observations) => {
    const targets = observations.map(({ target }) => target);
    // Before the sources: a watermark that moves after they were read must refuse the write.
    const due = await dueTurns(context, rule, targets);
    const items = observations.map(({ item }) => item);
    const siblings = await askSiblings(context, rule, items);
    const first = await readFirstFields(context, rule, items);
    const markers = observations.flatMap(({ item }) => (siblings(item) ? [] : (markerOf(rule.to.table, item) ?? [])));
    const history = await historyOf(context, rule, markers);
    const sources = await readSources(context, rule, rule.from, [
      ...targets.filter(({ orphan }) => !orphan).map(({ key, source }) => source ?? key),
      ...markers.map(({ source }) => source),
    ]);

    const passing: ViewTarget[] = [];
    const wanted = observations.map(({ target, item: stored }): Proposal<ViewTarget> => {
      const { key, source, lost, turn, orphan } = target;
      if (orphan) return orphans && stored && mayBeOrphan(map, rule, stored) ? { shape: { is: 'absent' } } : {};
      const notes = [{ key: source ?? key, state: sources(source ?? key) ? 'present' : 'deleted' } as const];
      if (!source) {
        // Once the source is mended, the record of that change creates its view.
        const illegal = claimsOf(rule, sources(key)).faults.has('illegal');
        return { sources: notes, shape: illegal ? { is: 'unwritable', cause: 'illegal-view-key' } : undefined };
      }
      const watermark = due.get(target);
      const starts = target.moves === true || (watermark !== undefined && turn?.starts === true);
      const situation = {
        key,
        source,
        stored,
        sources,
        history,
        first,
        lost,
        starts,
        sibling: siblings(stored),
        now: context.clock.now(),
      };
      const proposal = planView(map, rule, situation);
      const { shape, alongside = [] } = proposal;
      const creates = watermark && shape?.is === 'whole';
      // What cannot be written keeps its turn, for the replay.
      if (watermark && !creates && shape?.is !== 'unwritable') passing.push(target);
      return { ...proposal, sources: notes, alongside: creates ? [...alongside, watermark] : alongside };
    });
    await sideBySide(passing, context.tuning.concurrency, (target) => passTurn(context, rule, target));
    return wanted;
  };
}

export async function releases(
  context: Context,
  rule: ViewRule,
  items: readonly Item[],
): Promise<(Release | undefined)[]> {
  const { table } = rule.to;
  const markers = items.flatMap((item) => markerOf(table, item) ?? []);
  const history = await historyOf(context, rule, markers);
  const sources = await readSources(
    context,
    rule,
    rule.from,
    markers.map(({ source }) => source),
  );
  return items.map((stored) => releaseTo(context.map, rule, { key: keyOf(table, stored), stored, sources, history }));
}
