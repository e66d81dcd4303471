/**
 * A receipt says that a recent dead letter names an item, so that the same failure makes no other. Whatever takes letters
 * out of the DLQ voids all receipts first, by starting a new generation.
 */

import { omit } from 'es-toolkit';
import type { Key } from '../../map/attribute-value.js';
import { fingerprint } from '../../map/fingerprint.js';
import { distinctKeys } from '../../map/key.js';
import type { Context } from '../contracts/context.js';
import { taskKindOf } from '../contracts/kind.js';
import type { Failure, ItemTask } from '../contracts/task.js';
import { parseDocument, updateDocument } from '../state/documents.js';
import { expiry, numberAt, STATE_TABLE, stateItem, stateKey } from '../state/state-table.js';
import { NUMBER } from '../state/stored-shapes.js';

export interface Receipts {
  /** The failures that have none. */
  readonly missing: readonly Failure[];
  /** Writes theirs, under the generation that was read before their letter was sent. */
  write(): Promise<void>;
}

/** Far shorter than a letter lasts, so that none outlives its letter. */
const VALID_MILLISECONDS = 3_600_000;

const GENERATION = stateKey('receipts');

export async function readReceipts(context: Context, task: ItemTask, failures: readonly Failure[]): Promise<Receipts> {
  const { store, clock } = context;
  const keyOf = ({ target, cause }: Failure): Key => {
    const item =
      taskKindOf(context.map, task)?.identity?.(task, target) ?? omit(target, ['image', 'replaced', 'looks']);
    return stateKey(`receipt#${fingerprint([task.kind, task.rule, task.orphans, cause, item])}`);
  };
  const found = await store.getAll(STATE_TABLE, [GENERATION, ...failures.map(keyOf)]);
  const generation = String(parseDocument(NUMBER, found(GENERATION)) ?? 0);
  const missing = failures.filter((failure) => {
    const receipt = found(keyOf(failure));
    return numberAt(receipt, 'generation') !== generation || Number(numberAt(receipt, 'until')) <= clock.now();
  });
  const until = { N: String(Math.floor(clock.now()) + VALID_MILLISECONDS) };
  const content = { generation: { N: generation }, until, ...expiry(clock, 1) };
  const write = (): Promise<void> =>
    store.putState(distinctKeys(missing.map(keyOf)).map((key) => stateItem(key, content)));
  return { missing, write };
}

export async function voidReceipts(context: Context): Promise<void> {
  await updateDocument(context, NUMBER, GENERATION, (generation = 0) => generation + 1);
}
