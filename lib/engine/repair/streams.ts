/** What the stream handler can tell of a stream from the records that reach it. */

import type { Key } from '../../map/attribute-value.js';
import type { Entity, Table } from '../../map/entity.js';
import { fingerprint } from '../../map/fingerprint.js';
import { matchKey } from '../../map/match-key.js';
import { entitiesOf } from '../../map/rule.js';
import type { Change } from '../contracts/change.js';
import type { Context } from '../contracts/context.js';
import type { Engine } from '../engine.js';
import { causeOf } from '../requests/retry.js';
import { readDocument, updateDocument } from '../state/documents.js';
import { expiry, stateKey } from '../state/state-table.js';
import { NUMBER, STREAM_ARNS } from '../state/stored-shapes.js';
import { noteMiss, rulesFollowing } from './repair.js';

/** A stream keeps a record for 24 hours, so behind one this old, others may have gone unread. */
const NEARLY_TRIMMED_MILLISECONDS = 20 * 3_600_000;

export async function noteOldRecords(context: Context, table: Table, [oldest]: readonly Change[]): Promise<void> {
  if (!oldest || context.clock.now() - oldest.at < NEARLY_TRIMMED_MILLISECONDS) return;
  // Whatever was missed is older still, so the first deployment's backfill makes up for what it finds in the stream.
  await noteMiss(context, rulesFollowing(context, table), { at: oldest.at, reason: 'outage' });
}

const streamsKey = ({ name }: Table): Key => stateKey('streams', `table#${name}`);
const MOST_STREAMS = 10;

/** The latest stream of the table from which a record has come. */
export async function streamOf(context: Context, table: Table): Promise<string | undefined> {
  return (await readDocument(context, STREAM_ARNS, streamsKey(table)))?.at(-1);
}

/** Lambda's filters look only at keys, so two entities with the same key are the same to them. */
export const filterIdOf = ({ table, key }: Entity): string => fingerprint([table.name, key.map(({ parts }) => parts)]);

export const followedEntities = ({ map }: Engine): Entity[] => [
  ...new Set([...map.rules.values()].flatMap(entitiesOf)),
];

const arrivalKey = ({ rollout }: Engine, entity: Entity): Key =>
  stateKey('streams', `entity#${rollout.filters?.fingerprint}#${filterIdOf(entity)}`);

/** When a record of the entity first came through the present filters. */
export const firstArrivalOf = (context: Context, entity: Entity): Promise<number | undefined> =>
  readDocument(context, NUMBER, arrivalKey(context, entity));

/** What each execution environment has noted already. */
const noted = new WeakMap<Engine['caches'], Set<string | Entity>>();

/** Notes a stream or an entity that is new to this environment. Otherwise it makes no request. */
export async function noteArrivals(
  context: Context,
  table: Table,
  streamArn: string,
  changes: readonly Change[],
): Promise<void> {
  const known = noted.get(context.caches) ?? new Set();
  noted.set(context.caches, known);
  const entities = context.rollout.filters ? followedEntities(context) : [];
  const isNew = (entity: Entity): boolean =>
    entity.table === table && !known.has(entity) && changes.some(({ key }) => matchKey(entity, key));
  try {
    if (!known.has(streamArn)) await noteStream(context, table, streamArn);
    known.add(streamArn);
    for (const entity of entities.filter(isNew)) {
      const first = (at = context.clock.now()): number => at;
      await updateDocument(context, NUMBER, arrivalKey(context, entity), first, expiry(context.clock));
      known.add(entity);
    }
  } catch (error) {
    // The next batch tries again.
    causeOf(context, error, { table: table.name });
  }
}

/** A table that was restored, or whose stream was turned off and on, has changed in ways that no record shows. */
async function noteStream(context: Context, table: Table, streamArn: string): Promise<void> {
  const earlier = (await readDocument(context, STREAM_ARNS, streamsKey(table))) ?? [];
  if (earlier.includes(streamArn)) return;
  // The miss first: if we are cut off in between, the stream is still new.
  if (earlier.length > 0)
    await noteMiss(context, rulesFollowing(context, table), { at: context.clock.now(), reason: 'stream' });
  await updateDocument(context, STREAM_ARNS, streamsKey(table), (stored = []) =>
    stored.includes(streamArn) ? stored : [...stored, streamArn].slice(-MOST_STREAMS),
  );
}
