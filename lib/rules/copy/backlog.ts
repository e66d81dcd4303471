/**
 * A source may come back and go again in records that have not been handled. So a cascade does not start while the
 * service knows that it has yet to handle the records of the grace.
 */

import { z } from 'zod';
import type { Change } from '../../engine/contracts/change.js';
import type { Context } from '../../engine/contracts/context.js';
import { readDocument, updateDocument } from '../../engine/state/documents.js';
import { recentPause } from '../../engine/state/pause.js';
import { expiry, stateKey } from '../../engine/state/state-table.js';
import type { Key } from '../../map/attribute-value.js';
import type { Table } from '../../map/entity.js';
import { hash } from '../../map/fingerprint.js';

/** The time of the oldest record that any shard's handler was given in one period. */
const LAGS = z.array(z.object({ period: z.number(), recordAt: z.number() }));
type Lag = z.infer<typeof LAGS>[number];

/** A handler that is given a record older than this says so. */
const LATE_MILLISECONDS = 15_000;
/** A shard that has said nothing for a whole period counts as having caught up. */
const PERIOD_MILLISECONDS = 30_000;
/** A paused job comes round again within five minutes. */
const RESUME_SECONDS = 330;

const backlogKey = ({ name }: Table): Key => stateKey(`backlog#${hash(name)}`);
const periodNow = ({ clock }: Context): number => Math.floor(clock.now() / PERIOD_MILLISECONDS);
const recent = (context: Context, lags: readonly Lag[] = []): Lag[] =>
  lags.filter(({ period }) => period >= periodNow(context) - 1);

/** Makes no request while the stream handler keeps up, and otherwise one every few seconds. */
export async function noteBacklog(context: Context, table: Table, [oldest]: readonly Change[]): Promise<void> {
  const { clock, caches } = context;
  if (!oldest || clock.now() - oldest.at <= LATE_MILLISECONDS) return;
  const period = periodNow(context);
  const withThis = (stored: Lag[] | undefined): Lag[] => {
    const lags = recent(context, stored);
    if (lags.some((lag) => lag.period === period && lag.recordAt <= oldest.at)) return stored ?? lags;
    return [...lags.filter((lag) => lag.period !== period), { period, recordAt: oldest.at }];
  };
  await caches.throttles.get(`backlog of ${table.name}`, async () => {
    await updateDocument(context, LAGS, backlogKey(table), withThis, expiry(clock, 1));
  });
}

/** Gives, for a grace that has ended at some time, how many seconds more the cascade must wait for unhandled records. */
export async function backlogWait(
  context: Context,
  table: Table,
  graceSeconds: number,
): Promise<(endedAt: number) => number> {
  const { since } = await recentPause(context);
  const lags = recent(context, await readDocument(context, LAGS, backlogKey(table)));
  const afterPause = Math.min(graceSeconds, RESUME_SECONDS) + (since - context.clock.now()) / 1000;
  return (endedAt) => {
    const isUnread = lags.some(({ recordAt }) => recordAt <= endedAt);
    return Math.max(0, afterPause, isUnread ? PERIOD_MILLISECONDS / 1000 : 0);
  };
}
