/**
 * Debounces the long walks of a source that keeps changing: one runs, one waits, and the rest are dropped. A walk is
 * dropped only while another is queued to start later, from its first page, so that one sees the change too.
 */

import type { Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { keyId } from '../../map/key.js';
import type { Context } from '../contracts/context.js';
import type { Relation } from '../contracts/relation.js';
import type { Task } from '../contracts/task.js';
import { isDone, jobOf, queueAfresh } from '../jobs/outbox.js';
import { parseDocument, readDocument, updateDocument } from '../state/documents.js';
import { expiry, STATE_TABLE, stateKey } from '../state/state-table.js';
import { DEBOUNCE_STATE, type DebounceState } from '../state/stored-shapes.js';

/** By how much the clocks of two handlers may differ. */
const SKEW_MILLISECONDS = 500;
/** A change takes about this long to reach the stream handler. */
const WINDOW_MILLISECONDS = 1000;

/** Walks with the same key stand in for each other. The prefix is stored, so it is fixed. */
export const debounceKey = ({ storedName }: Relation, source: Key, shard = 0): Key =>
  stateKey(`turns#${hash(storedName, keyId(source), shard)}`);

const isWaiting = ({ clock }: Context, state: DebounceState | undefined): boolean =>
  clock.now() + SKEW_MILLISECONDS < (state?.dueAt ?? 0);

/** Where queues have no delays, no walk can wait. */
const canWait = ({ tuning }: Context): boolean => tuning.longestDelaySeconds > 0;

/**
 * Whether a walk that has outgrown its first page may go on now. If not, one that waits stands in for it.
 * @param restartAt gives the walk that starts again from the first page, at that time.
 * @param rest is the job for its next page, if it has just read its first.
 */
export async function mayContinue(
  context: Context,
  key: Key,
  restartAt: (dueAt: number) => Task,
  rest?: Task,
): Promise<boolean> {
  if (!canWait(context)) return true;
  const { clock, tuning } = context;
  const state = await readDocument(context, DEBOUNCE_STATE, key);
  if (isWaiting(context, state)) return false;
  if (!state || clock.now() >= state.busyUntil + WINDOW_MILLISECONDS) return true;
  // The change was delivered again, and the walk that runs is its own. Its idempotency keys skip the `rest`.
  if (rest && context.origin && (await isDone(context, jobOf(context.origin, rest)))) return true;

  // It changed during its walk, so it will probably change again: pause, in proportion to what a walk costs.
  const pause = Math.min(
    state.milliseconds * tuning.restFactor,
    1000 * Math.min(tuning.longestRestSeconds, tuning.longestDelaySeconds),
  );
  const dueAt = state.busyUntil + WINDOW_MILLISECONDS + pause;
  // Queue before saying so: the other way round, a crash in between would have later walks dropped for nothing.
  await queueAfresh(context, [{ task: restartAt(dueAt), delaySeconds: (dueAt - clock.now()) / 1000 }]);
  const withDueAt = (stored = state): DebounceState => ({ ...stored, dueAt: Math.max(dueAt, stored.dueAt ?? 0) });
  await updateDocument(context, DEBOUNCE_STATE, key, withDueAt, expiry(clock, 1));
  return false;
}

/** Notes that a running walk has handed out so many more items. */
export async function noteProgress(context: Context, key: Key, items: number): Promise<void> {
  if (!canWait(context) || items < context.tuning.debounceFrom) return;
  const now = context.clock.now();
  const more = (1000 * items) / context.map.settings.maxWriteUnitsPerSecond;
  const extended = (state: DebounceState | undefined): DebounceState =>
    state && state.busyUntil > now
      ? { ...state, busyUntil: state.busyUntil + more, milliseconds: state.milliseconds + more }
      : { ...state, busyUntil: now + more, milliseconds: more };
  await updateDocument(context, DEBOUNCE_STATE, key, extended, expiry(context.clock, 1));
}

/** Gives a test of whether a walk of a source is still to start. It will reach whatever can be found by now. */
export async function awaitedWalks(
  context: Context,
  relation: Relation,
  sources: readonly Key[],
): Promise<(source: Key) => boolean> {
  // An index may not show an item yet, and a walk that has waited makes no second pass.
  if (!canWait(context) || relation.find.by === 'index') return () => false;
  const keyFor = (source: Key): Key => debounceKey(relation, source);
  const found = await context.store.getAll(STATE_TABLE, sources.map(keyFor));
  return (source) => isWaiting(context, parseDocument(DEBOUNCE_STATE, found(keyFor(source))));
}
