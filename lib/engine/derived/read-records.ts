/** What is done with a batch of records before its work is, whether it came from the stream or through a pointer. */

import type { Table } from '../../map/entity.js';
import type { Change } from '../contracts/change.js';
import type { Context } from '../contracts/context.js';
import { kindOf } from '../contracts/kind.js';
import type { Job } from '../contracts/task.js';
import { notice, shareSightings } from '../reconcile/hold.js';
import { noteOldRecords } from '../repair/streams.js';
import { causeOf } from '../requests/retry.js';
import { noteChangedSources } from '../rollout/changed-sources.js';
import { amendJournal } from '../undo/amend.js';
import { jobsOf } from './notifications.js';

/** Stores what only the records' images can tell, and gives the jobs that they mean. */
export async function readRecords(context: Context, table: Table, changes: readonly Change[]): Promise<Job[]> {
  const jobs = await jobsOf(context, table, changes);
  const images = changes.flatMap(({ before, after }) => [before, after]);
  for (const rule of context.map.rules.values()) {
    notice(context, rule, table, images);
    // Before the work is queued: an old image may be the only sign that a path is real.
    if (jobs.some(({ task }) => task.rule === rule.name)) await shareSightings(context, rule);
    await kindOf(rule)
      .noteChanges?.(context, rule, table, changes)
      .catch((error: unknown) => causeOf(context, error, { rule: rule.name }));
  }
  await noteOldRecords(context, table, changes);
  await amendJournal(context, table, changes);
  // Without these notes a trial errs on the side of holding, which is no reason to hold up the shard.
  if (jobs.length > 0) await noteChangedSources(context, table, changes).catch((error) => causeOf(context, error));
  return jobs;
}
