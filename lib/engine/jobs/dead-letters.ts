/** What an attempt left undone is queued again, or sent to the DLQ. docs/formats.md describes the dead letters. */

import { omit } from 'es-toolkit';
import type { Cause } from '../contracts/cause.js';
import type { Context } from '../contracts/context.js';
import {
  commonest,
  type Failure,
  hasTargets,
  type ItemTask,
  type Job,
  type Origin,
  type Outcome,
  type Task,
} from '../contracts/task.js';
import { causeOf, concurrently } from '../requests/retry.js';
import {
  asStored,
  type DEAD_LETTER_KINDS,
  encode,
  fitting,
  groupOf,
  JOB_VERSION,
  keysOf,
  queue,
  sendMessages,
} from './outbox.js';
import { readReceipts } from './receipts.js';

/** What the service puts in the DLQ. SQS also moves jobs and Lambda's pointers there, as they are. */
export interface DeadLetter {
  readonly v: typeof JOB_VERSION;
  readonly deadLetter: (typeof DEAD_LETTER_KINDS)[number];
  /** Doing this is the replay. */
  readonly work: Task;
  /** The commonest cause. */
  readonly cause: string;
  /** For items: the cause for each target, in the same order. */
  readonly causes?: readonly string[] | undefined;
  /** ISO 8601. */
  readonly failedAt: string;
}

export async function queueRetries(
  context: Context,
  job: Origin & Pick<Job, 'stalls'>,
  outcomes: readonly Outcome[],
): Promise<void> {
  const retries = await concurrently(outcomes, context.tuning.concurrency, (outcome) =>
    leftOver(context, outcome, job.stalls),
  );
  await queue(context, job, retries.flat());
}

/**
 * Sends what has failed to the DLQ, and gives the retry to queue, if any. The worker allows recursion, so this count of attempts
 * that get no further is what ends a loop.
 */
async function leftOver(context: Context, outcome: Outcome, stallsSoFar = 0): Promise<Job[]> {
  const { failed, rest } = outcome;
  if (failed.length > 0 && hasTargets(outcome.task)) await sendNewItemsToDlq(context, outcome.task, failed);
  if (!rest) return [];
  const { task, cause, progressed, hopeless } = rest;
  // A pause is waited out, by the rule alone. The stream handler runs out of time by design.
  if (cause === 'paused') return [{ task, stalls: 0 }];
  if (cause === 'out-of-time' && (progressed || context.role === 'stream')) return [{ task }];
  const stalls = progressed ? 0 : stallsSoFar + 1;
  if (!hopeless && stalls <= context.tuning.stalls)
    return [{ task, stalls, delaySeconds: 2 ** stalls * (0.5 + context.random.fraction() / 2) }];
  await sendToDlq(context, task, cause);
  return [];
}

/** Leaves out the items that a recent dead letter names for the same cause. In doubt, it makes another letter. */
async function sendNewItemsToDlq(context: Context, task: ItemTask, failed: readonly Failure[]): Promise<void> {
  const doWithout = (error: unknown): undefined => void causeOf(context, error, { rule: task.rule });
  const receipts = await readReceipts(context, task, failed).catch(doWithout);
  const news = receipts?.missing ?? failed;
  if (news.length === 0) return;
  // The letter comes first: a receipt without one would hide the item.
  await sendItemsToDlq(context, task, news);
  await receipts?.write().catch(doWithout);
}

/** One attempt makes one dead letter, which lists every key that failed. */
export async function sendItemsToDlq(context: Context, task: ItemTask, failed: readonly Failure[]): Promise<void> {
  // A replay writes even a contested item.
  const failing = { ...task, targets: failed.map(({ target }) => omit(target, ['replaced', 'looks', 'only'])) };
  const causes = failed.map(({ cause }) => cause);
  if (failed.length > 0) await sendToDlq(context, failing, commonest(failed), causes);
}

async function sendToDlq(context: Context, task: Task, cause: Cause, causes?: Cause[]): Promise<void> {
  const deadLetter = causes ? 'item' : task.kind === 'pointer' ? 'pointer' : 'job';
  const failedAt = new Date(context.clock.now()).toISOString();
  const messages = fitting(context, task).map((part) => {
    const letter: DeadLetter = {
      v: JOB_VERSION,
      deadLetter,
      work: asStored(context.map, part),
      cause,
      causes: causes?.splice(0, keysOf(part).length),
      failedAt,
    };
    return { body: encode(letter), delaySeconds: 0, group: groupOf(context, task) };
  });
  await sendMessages(context, 'deadLetters', messages);

  const { rule } = task;
  context.telemetry.log('error', 'Sent to the DLQ', { rule, kind: deadLetter, cause, keys: keysOf(task).slice(0, 10) });
  context.telemetry.record('DeadLetters', messages.length, rule);
}
