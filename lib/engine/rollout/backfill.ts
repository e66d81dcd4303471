import { partition, sortBy } from 'es-toolkit';
import { hash } from '../../map/fingerprint.js';
import type { Context } from '../contracts/context.js';
import type { BackfillStep, Job } from '../contracts/task.js';
import { queueAfresh } from '../jobs/outbox.js';
import { filtersHoldAt, readDeployedMap, updateRuleState } from '../state/rule-state.js';
import type { Backfill, RuleState } from '../state/stored-shapes.js';

const MOST_SEGMENTS = 64;

/** Half the workers, which leaves the others to live work. */
export const segmentsFor = (workers: number): number => Math.min(MOST_SEGMENTS, Math.ceil(workers / 2));

export const isUnderWay = ({ status }: Backfill): boolean => status === 'waiting' || status === 'running';

export function newBackfill({ random, workers }: Context, status: Backfill['status'], notBefore: number): Backfill {
  return { id: random.nonce(), status, notBefore, segments: segmentsFor(workers), pass: 0 };
}

/** Starts backfills in place of any that are under way, as soon as no handler with earlier rules can be running. */
export async function requestBackfill(context: Context, ...rules: string[]): Promise<void> {
  const states = new Map<string, RuleState>();
  for (const rule of rules) {
    const fresh = newBackfill(context, 'waiting', 0);
    const state = await updateRuleState(context, rule, (stored) =>
      stored && stored.backfill.id !== fresh.id
        ? {
            ...stored,
            backfill: {
              ...fresh,
              notBefore: stored.backfill.notBefore,
              ...(stored.rollout?.trial === 'held' && { status: 'held' as const }),
            },
          }
        : stored,
    );
    if (state) states.set(rule, state);
  }
  await launchDue(context, states);
}

/** Its queued jobs see this, and stop. */
export function cancelBackfill(context: Context, rule: string): Promise<RuleState | undefined> {
  const endedAt = context.clock.now();
  return updateRuleState(context, rule, (stored) =>
    stored && isUnderWay(stored.backfill)
      ? { ...stored, backfill: { ...stored.backfill, status: 'cancelled', endedAt } }
      : stored,
  );
}

/** Those that are due are queued at once, so that they share their scans. */
export async function launchDue(context: Context, states: Iterable<readonly [string, RuleState]>): Promise<void> {
  const startedAt = context.clock.now();
  // In order, so that a tick and a command that both launch them queue jobs with the same keys.
  const waiting = sortBy([...states], [([rule]) => rule]).filter(([, { backfill }]) => backfill.status === 'waiting');
  if (waiting.length === 0) return;
  // Or an item could change after the scan has passed it, and an earlier filter drop the record.
  const notBefore = (context.rollout.filters && filtersHoldAt(context, await readDeployedMap(context))) ?? 0;
  const [due, early] = partition(waiting, ([, { backfill }]) => startedAt >= Math.max(notBefore, backfill.notBefore));
  for (const [rule, { backfill }] of early)
    if (notBefore > backfill.notBefore) await whileWaiting(context, rule, backfill, { notBefore });
  // Queue before saying so: if we are cut off in between, the next tick queues the jobs again.
  const steps = due.flatMap(([rule, { backfill }]) => firstSteps(rule, backfill, 0));
  await queueAfresh(context, steps);
  for (const [rule, { backfill }] of due) await whileWaiting(context, rule, backfill, { status: 'running', startedAt });
}

/** Changes a backfill, unless it has been started, cancelled or replaced meanwhile. */
function whileWaiting(
  context: Context,
  rule: string,
  { id }: Backfill,
  change: Partial<Backfill>,
): Promise<RuleState | undefined> {
  return updateRuleState(context, rule, (stored) =>
    stored?.backfill.id === id && stored.backfill.status === 'waiting'
      ? { ...stored, backfill: { ...stored.backfill, ...change } }
      : stored,
  );
}

export function firstSteps(rule: string, { id, segments }: Backfill, pass: number): Job<BackfillStep>[] {
  return Array.from({ length: segments }, (_, segment) => ({
    task: { kind: 'backfill', rule, id, pass, segment, scanned: 0 },
    origin: { key: hash(id, pass) },
  }));
}
