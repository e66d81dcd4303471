/** How work waits for a rule that it depends on. */

import type { Rule } from '../../map/rule.js';
import type { Context } from '../engine.js';
import { isPaused } from '../state/pause.js';
import { type Backfill, isCurrent, readRuleState } from '../state/rule-state.js';
import type { Outcome, Target } from '../task.js';
import { dependenciesOf } from './dependencies.js';

export interface Wait {
  readonly delaySeconds: number;
  /** It waits in the state table, until no rule that its own depends on is held. */
  readonly parked?: boolean;
}

const FOR_BACKFILL: Wait = { delaySeconds: 10 };
const FOR_OPERATOR: Wait = { delaySeconds: 120 };
const FOR_APPROVAL: Wait = { delaySeconds: 0, parked: true };

/** By the status of the rule's backfill. */
const WAITS: Partial<Record<Backfill['status'], Wait>> = {
  waiting: FOR_BACKFILL,
  running: FOR_BACKFILL,
  needed: FOR_OPERATOR,
  cancelled: FOR_OPERATOR,
  held: FOR_APPROVAL,
};

async function waitForBackfill(context: Context, rule: Rule): Promise<Wait | undefined> {
  const state = await readRuleState(context, rule.name);
  return state && isCurrent(state, rule) ? WAITS[state.backfill.status] : undefined;
}

/** For a rule that is behind by design. Missing where it should have written by now. */
export async function waitFor(context: Context, rule: Rule): Promise<Wait | undefined> {
  return (await isPaused(context, rule.name)) ? FOR_OPERATOR : waitForBackfill(context, rule);
}

/**
 * Puts off each target until the rule that it awaits has written. Where that rule is not behind by design, the target
 * is retried as a failure is, so that an item that is never settled ends in the DLQ.
 */
export async function putOff<T extends Target>(
  context: Context,
  awaiting: readonly (readonly [T, Rule])[],
  outcome: Outcome<T>,
): Promise<void> {
  const waits = new Map<Rule, Wait | undefined>();
  for (const [target, rule] of awaiting) {
    // A command reports what it could not do, and leaves nothing behind to do it later.
    if (!waits.has(rule)) waits.set(rule, context.role === 'command' ? undefined : await waitFor(context, rule));
    const wait = waits.get(rule);
    if (!wait) outcome.defer(target, 'not-derived');
    else if (wait.parked) outcome.park(target);
    else outcome.postpone(target, wait.delaySeconds);
  }
}

async function upstreamWaits(context: Context, rule: Rule): Promise<(Wait | undefined)[]> {
  const waits: (Wait | undefined)[] = [];
  for (const upstream of dependenciesOf(context.map).upstreamOf(rule))
    waits.push(await waitForBackfill(context, upstream));
  return waits;
}

export async function dependsOnHeldRule(context: Context, rule: Rule): Promise<boolean> {
  return (await upstreamWaits(context, rule)).includes(FOR_APPROVAL);
}

/** A rule's trial and backfill follow the backfills that it depends on, or they would judge values that are not there yet. */
export async function waitForUpstream(context: Context, rule: Rule): Promise<Wait | undefined> {
  const waits = dependenciesOf(context.map).alwaysWaits(rule) ? await upstreamWaits(context, rule) : [];
  return [FOR_APPROVAL, FOR_BACKFILL].find((wait) => waits.includes(wait));
}
