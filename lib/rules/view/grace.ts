/**
 * An item that cannot be rebuilt goes only once its source has stayed away for `graceSeconds`. The state table holds when
 * it was last found unclaimed. Each new finding moves that time, so a source that returns and goes again gets a new grace.
 */

import type { Context } from '../../engine/contracts/context.js';
import type { Wanted } from '../../engine/contracts/plan.js';
import type { Outcome } from '../../engine/contracts/task.js';
import { graceSecondsOf } from '../../engine/contracts/tuning.js';
import type { Planner } from '../../engine/reconcile/reconcile.js';
import { effectOf } from '../../engine/rollout/trial.js';
import { expiry, numberAt, STATE_TABLE, stateItem, stateKey } from '../../engine/state/state-table.js';
import type { Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { distinctKeys, keyId } from '../../map/key.js';
import type { Proposer } from './moves.js';
import type { ViewRule } from './rule.js';
import type { ViewTarget } from './target.js';

const graceKey = ({ storedName }: ViewRule, key: Key): Key => stateKey(`unclaimed#${hash(storedName, keyId(key))}`);

/** Holds back each removal whose grace has not ended. With no `outcome` it only looks, and starts no grace. */
export function withGrace(
  context: Context,
  rule: ViewRule,
  propose: Proposer,
  outcome?: Outcome<ViewTarget>,
): Planner<ViewTarget> {
  const { store, clock, tuning } = context;
  const grace = graceSecondsOf(tuning, rule);
  if (grace === 0 || rule.mode === 'observe') return propose;
  // The engine may plan a target more than once.
  const postponed = new Set<ViewTarget>();
  return async (observations) => {
    const proposals = await propose(observations);
    const keys = observations.flatMap(({ target }, i) => (proposals[i]?.removal ? [graceKey(rule, target.key)] : []));
    const noted = await store.getAll(STATE_TABLE, keys);
    const now = clock.now();
    const [starting, waiting] = [[] as Key[], new Map<ViewTarget, number>()];
    const wanted = observations.map(({ target }, i): Wanted => {
      const proposal = proposals[i] ?? {};
      if (!proposal.removal) return proposal;
      const { sources = [], shape } = proposal;
      const since = numberAt(noted(graceKey(rule, target.key)), 'since');
      const left = since === undefined ? 0 : grace + (Number(since) - now) / 1000;
      if (!outcome) return left > 0 ? { sources, waitSeconds: left } : proposal;
      const resumes = target.waited === true && since !== undefined;
      if (resumes && left <= 0) return proposal;
      // Another source that wants the key waits too, but its own changes must not keep the grace from ending.
      if (!resumes && (shape?.is === 'absent' || target.waited)) starting.push(graceKey(rule, target.key));
      waiting.set(target, resumes ? left : grace);
      return { sources };
    });
    await store.putState(
      distinctKeys(starting).map((key) => stateItem(key, { since: { N: String(now) }, ...expiry(clock) })),
    );
    for (const [target, seconds] of waiting) {
      if (postponed.has(target)) continue;
      postponed.add(target);
      // A backfill counts the deletion now, since it may have ended by the time that the grace does.
      if (!target.waited) outcome?.losses.push(effectOf(rule, { kind: 'deleted', paths: [[]], counts: true }));
      const resumed: ViewTarget = { ...target, image: undefined, replaced: undefined, waited: true };
      outcome?.postpone(target, seconds, resumed);
    }
    return wanted;
  };
}
