/** How work waits for a rule that it depends on. */

import type { Rule } from '../../map/rule.js';
import type { Context } from '../contracts/context.js';
import { keepsLedger } from '../contracts/kind.js';
import type { Job, Outcome, Target } from '../contracts/task.js';
import { rulesWithParkedWork } from '../jobs/parked.js';
import { isPaused } from '../state/pause.js';
import { isCurrent, readRuleState } from '../state/rule-state.js';
import { dependenciesOf } from './dependencies.js';

export interface Wait {
  readonly delaySeconds: number;
  /** It waits in the state table, until the backfills of the rules that its own depends on have ended. */
  readonly parked?: boolean;
}

const IN_A_MINUTE: Wait = { delaySeconds: 60 };
const FOR_BACKFILL: Wait = { delaySeconds: 0, parked: true };

/** Even during a backfill, the work for a change writes its item within a few retries. */
const QUICK_RETRIES = 4;

/** Whether a backfill is yet to bring the rule's values to the items. */
async function isUnfinished(context: Context, rule: Rule): Promise<boolean> {
  const state = await readRuleState(context, rule.name);
  if (!state || !isCurrent(state, rule)) return false;
  const { status } = state.backfill;
  return status === 'needed' || status === 'cancelled' ? state.rollout !== undefined : status !== 'done';
}

/**
 * For a rule that is behind by design. Otherwise the work is retried as a failure is, so that an item that is never
 * settled ends in the DLQ. A command reports what it could not do, and leaves nothing behind to do it later.
 */
export async function waitFor(context: Context, rule: Rule): Promise<Wait | undefined> {
  const { role, origin, tuning } = context;
  if (role === 'command') return undefined;
  if (await isPaused(context, rule.name)) return IN_A_MINUTE;
  const { stalls = 0 } = (origin ?? {}) as Pick<Job, 'stalls'>;
  return stalls >= Math.min(QUICK_RETRIES, tuning.stalls) && (await isUnfinished(context, rule))
    ? FOR_BACKFILL
    : undefined;
}

/** Puts off each target until the rule that it awaits has written. */
export async function putOff<T extends Target>(
  context: Context,
  awaiting: readonly (readonly [T, Rule])[],
  outcome: Outcome<T>,
): Promise<void> {
  const waits = new Map<Rule, Wait | undefined>();
  for (const [target, rule] of awaiting) {
    if (!waits.has(rule)) waits.set(rule, await waitFor(context, rule));
    const wait = waits.get(rule);
    if (!wait) outcome.defer(target, 'not-derived');
    else if (wait.parked) outcome.park(target);
    else outcome.postpone(target, wait.delaySeconds);
  }
}

/** One of the rules that this one depends on, whose backfill is yet to end. */
export async function unfinishedUpstream(context: Context, rule: Rule): Promise<Rule | undefined> {
  for (const upstream of dependenciesOf(context.map).upstreamOf(rule))
    if (await isUnfinished(context, upstream)) return upstream;
  return undefined;
}

/** A rule's trial and backfill follow the backfills that it depends on, or they would judge values that are not there yet. */
export async function waitForUpstream(context: Context, rule: Rule): Promise<Wait | undefined> {
  const awaited = dependenciesOf(context.map).alwaysWaits(rule) && (await unfinishedUpstream(context, rule));
  if (!awaited) return undefined;
  context.telemetry.log('info', `The rule reads what ${awaited.name} writes, and waits for its backfill`, {
    rule: rule.name,
  });
  // Parked work stays until its rule's trial, and an aggregate is tried only once its backfill has counted.
  return keepsLedger(rule) ? IN_A_MINUTE : FOR_BACKFILL;
}

/** Whether a rule that depends on this one has parked work. */
export async function isAwaited(context: Context, rule: Rule): Promise<boolean> {
  const { map } = context;
  const dependents = [...map.rules.values()].filter((other) => dependenciesOf(map).upstreamOf(other).includes(rule));
  const parked = dependents.length > 0 ? await rulesWithParkedWork(context) : [];
  return dependents.some(({ storedName }) => parked.includes(storedName));
}
