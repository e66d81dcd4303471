/** A count brings children's contributions up to date. A tally is then a source, and the parent's attribute its copy. */

import { compact, uniqBy } from 'es-toolkit';
import { z } from 'zod';
import { affects, type Change, lacksImage, lastImage } from '../../engine/contracts/change.js';
import { FIELD, type TaskKind } from '../../engine/contracts/kind.js';
import type { ItemTask, Target } from '../../engine/contracts/task.js';
import { withReplaced } from '../../engine/reconcile/contest.js';
import { reconcile } from '../../engine/reconcile/reconcile.js';
import { recentRuleState, ruleStateIf } from '../../engine/state/rule-state.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import type { RuleState } from '../../engine/state/stored-shapes.js';
import type { Key } from '../../map/attribute-value.js';
import type { Table } from '../../map/entity.js';
import { keyId } from '../../map/key.js';
import { LIMITS } from '../../map/limits.js';
import { matchEntity, matchKey } from '../../map/match-key.js';
import type { Account } from '../contribution.js';
import { type AggregateRule, isLifetime } from './compile.js';
import { type Counting, countChildren, sameContribution } from './ledger.js';
import { countedForLife } from './lifetime.js';
import { contributionOf, parentPlanner } from './plan.js';
import { parentOfTally } from './tally.js';

interface Child extends Target {
  /** For a lifetime count, the parent that a record showed, and by which `ref`: the child may be gone before it is read. */
  readonly seen?: (Account & { readonly refId?: string | undefined }) | undefined;
}

export const countingOf = (rule: AggregateRule): Counting<Child> => ({
  rule,
  mostGroups: rule.groupBy && LIMITS.groups,
  isHistory: (stored) => stored.series !== rule.series && isLifetime(stored),
  contribution({ target: { seen }, item }, stored) {
    if (!rule.ever) return contributionOf(rule, item);
    if (stored && stored.series === rule.series) return countedForLife(rule, stored, item);
    const recorded = seen?.series === rule.series ? seen : undefined;
    const { parent } = recorded ?? contributionOf(rule, item) ?? {};
    if (!parent) return undefined;
    const places = { [recorded?.refId ?? rule.refId]: parent };
    return countedForLife(rule, { parent, series: rule.series, amount: '1', places }, item);
  },
});

export const COUNT_CHILDREN: TaskKind<AggregateRule, ItemTask<Child>> = {
  name: 'count',
  fields: {},
  targetFields: { seen: z.object({ parent: FIELD.key, series: z.string(), refId: z.string().optional() }).optional() },
  run: (context, rule, { targets }, outcome) => countChildren(context, countingOf(rule), targets, outcome),
  // Children stay together, since two jobs would contend for their parent's tally.
  size: ({ batch }) => 10 * batch,
  weight: ({ targets }) => targets.length / 10,
};

/** Filling a missing result is no loss, but a 0 that only a mistake in the map gives would pass for a real total. */
const isInDoubt = ({ rollout }: RuleState): boolean =>
  rollout?.trial === 'pending' || (rollout?.trial === 'held' && Boolean(rollout.findings?.doubts.length));

export const RECONCILE_PARENTS: TaskKind<AggregateRule> = {
  name: 'parent',
  fields: {},
  targetFields: {},
  async run(context, rule, { targets }, outcome) {
    const isCounted = (state: RuleState): boolean => state.counted && state.fingerprint === rule.fingerprint;
    const ready = await ruleStateIf(context, rule, (state) => isCounted(state) && !isInDoubt(state));
    if (ready) return reconcile(context, { rule, planner: parentPlanner(context, rule), outcome }, targets);
    // Just read, by the test above.
    const state = await recentRuleState(context, rule.name);
    const waits = state && !state.removed && isCounted(state);
    for (const target of targets) {
      // A correct 10,000 would drop to 1 and climb back. The backfill visits every parent once the tallies are whole.
      if (!waits) outcome.finish(target);
      else if (context.role === 'command') outcome.defer(target, 'held');
      else outcome.park(target);
    }
  },
};

export function react(rule: AggregateRule, table: Table, changes: readonly Change[]): ItemTask[] {
  const ofParents = table === rule.to.table ? changes : [];
  const ofChildren = (table === rule.from.table ? changes : []).filter(
    (change) => affects(change, rule.fromInputs) && matchKey(rule.from, change.key),
  );
  const ofTallies =
    table === STATE_TABLE ? changes.map(({ before, after }) => parentOfTally(rule, after ?? before)) : [];
  const sourced = compact([...ofTallies, ...formerParents(rule, ofChildren)]).map((key) => ({ key }));
  const parents = once([...writtenParents(rule, ofParents), ...sourced]);
  return [
    { kind: 'count', rule: rule.name, targets: countTargets(rule, ofChildren) },
    { kind: 'parent', rule: rule.name, targets: withReplaced(rule, parents, ofParents) },
  ];
}

const once = <T extends Target>(targets: readonly T[]): T[] => uniqBy(targets, ({ key }) => keyId(key));

/** The children whose contribution changed in any of the records. */
function countTargets(rule: AggregateRule, changes: readonly Change[]): Child[] {
  const changed = changes.flatMap((change): Child[] => {
    const [before, after] = [contributionOf(rule, change.before), contributionOf(rule, change.after)];
    if (!lacksImage(change) && sameContribution(before, after)) return [];
    const seen = rule.ever && (before ?? after);
    return [
      { key: change.key, ...(seen && { seen: { parent: seen.parent, series: seen.series, refId: rule.refId } }) },
    ];
  });
  return once(changed);
}

/** A check reads ranked children themselves, so it may have read a state that no count will ever see. */
function formerParents(rule: AggregateRule, changes: readonly Change[]): (Key | undefined)[] {
  return rule.order ? changes.map(({ before }) => contributionOf(rule, before)?.parent) : [];
}

/** The parents that appeared, or whose result was written: by us, or by a stale save. With `create`, those that went. */
function writtenParents(rule: AggregateRule, changes: readonly Change[]): Target[] {
  const targets = new Map<string, Target>();
  for (const change of changes) {
    if (!affects(change, rule.toInputs) || !matchKey(rule.to, change.key)) continue;
    const image = lastImage(change);
    if (image === undefined || (image ? matchEntity(rule.to, image) : rule.constants))
      targets.set(keyId(change.key), { key: change.key, image });
    else targets.delete(keyId(change.key));
  }
  return [...targets.values()];
}
