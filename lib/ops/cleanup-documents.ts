/** The part of `cleanup` for a removed mirror: it goes through the store, and not through a table. */

import { chunk, zip } from 'es-toolkit';
import type { Context } from '../engine/contracts/context.js';
import { keysOfTargets } from '../engine/contracts/task.js';
import { retry } from '../engine/requests/retry.js';
import type { Key } from '../map/attribute-value.js';
import type { Rule } from '../map/rule.js';
import type { CleanedUp } from '../rules/audit.js';
import { auditOf } from '../rules/kind.js';
import { requireStore } from '../stores/open-store.js';

/** Batch by batch, what became of each document that fits the mirror's key, beside the key of its source. */
export async function* cleanUpDocuments(
  context: Context,
  rule: Rule,
  dryRun: boolean,
  beforeBatch: (documents: number) => Promise<void>,
): AsyncIterable<[Key, CleanedUp][]> {
  const { unscanned } = auditOf(rule);
  if (!rule.destination || !unscanned) return;
  requireStore(context.stores, rule.destination.name);
  for await (const page of unscanned.targets(context, rule)) {
    for (const batch of chunk(page, context.tuning.batch)) {
      await beforeBatch(batch.length);
      const results = await retry(context, context.deadline, () => unscanned.cleanUp(context, rule, batch, dryRun));
      yield zip(keysOfTargets(batch), results);
    }
  }
}
