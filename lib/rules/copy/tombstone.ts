/** A tombstone tells a source that was deleted from one that is not written yet. docs/formats.md describes it. */

import { z } from 'zod';
import type { Context } from '../../engine/contracts/context.js';
import { parseDocument, updateDocument } from '../../engine/state/documents.js';
import { expiry, STATE_TABLE, stateKey } from '../../engine/state/state-table.js';
import type { Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { keyId } from '../../map/key.js';
import type { CopyRule } from './compile.js';

export type Tombstone = Readonly<z.infer<typeof TOMBSTONE>>;
const TOMBSTONE = z.object({
  /** The source's latest deletion, and its latest return. */
  goneAt: z.number(),
  backAt: z.number().optional(),
  /** For a cascade: the latest write of a copy since the deletion, or 0. Release 0.1.0 did not keep track. */
  copiedAt: z.number().optional(),
});

/** What has been learnt about one source. */
export interface SourceEvents extends Partial<Record<keyof Tombstone, number | undefined>> {
  readonly key: Key;
}

const tombstoneKey = (rule: CopyRule, source: Key): Key =>
  stateKey(`tombstone#${hash(rule.storedName, keyId(source))}`);

const latest = (a: number | undefined, b: number | undefined): number | undefined =>
  a === undefined || b === undefined ? (a ?? b) : Math.max(a, b);

/** Times only rise, so the order of these writes does not matter. A source that never went gets no tombstone. */
export async function writeTombstone(context: Context, rule: CopyRule, events: SourceEvents): Promise<void> {
  if ((events.goneAt ?? events.backAt ?? events.copiedAt) === undefined) return;
  const merged = (stored: Tombstone | undefined): Tombstone | undefined => {
    const goneAt = latest(events.goneAt, stored?.goneAt);
    if (goneAt === undefined) return undefined;
    const tracked = rule.cascades && goneAt !== stored?.goneAt ? 0 : undefined;
    const copiedAt = latest(events.copiedAt, stored?.copiedAt) ?? tracked;
    return { goneAt, backAt: latest(events.backAt, stored?.backAt), copiedAt };
  };
  await updateDocument(context, TOMBSTONE, tombstoneKey(rule, events.key), merged, expiry(context.clock));
}

export async function readTombstones(
  { store }: Context,
  rule: CopyRule,
  sources: readonly Key[],
): Promise<(source: Key) => Tombstone | undefined> {
  const keyFor = (source: Key): Key => tombstoneKey(rule, source);
  const found = await store.getAll(STATE_TABLE, sources.map(keyFor));
  return (source) => parseDocument(TOMBSTONE, found(keyFor(source)));
}
