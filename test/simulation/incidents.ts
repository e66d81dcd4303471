import { type Shard, unread } from './cloud/memory-stream.js';
import type { Request } from './cloud/weather.js';
import type { Stage } from './create-stage.js';

/** Something that happens before, around or after a burst of the application's writes. */
type Incident = (stage: Stage, write: () => Promise<void>) => Promise<void>;

const MINUTE = 60_000;
const OUTAGES: readonly Request['name'][][] = [
  ['send'],
  ['send', 'get'],
  ['write', 'transact'],
  ['get'],
  ['putState', 'query', 'scan', 'openShard'],
];

const outage: Incident = ({ faults, dice, cloud, journal, pace }, write) => {
  faults.outage = { of: dice.pick(OUTAGES), until: cloud.clock.now() + dice.between(3, 30) * pace };
  journal.note('fault', 'outage', faults.outage.of.join());
  return write();
};

/** Records that Lambda drops meanwhile are no excuse: nobody is told to backfill. */
export const sqsOutage: Incident = async ({ dice, cloud, journal }, write) => {
  const minutes = dice.pick([1, 3, 10]);
  journal.note('fault', 'SQS outage', `of ${minutes} minutes`);
  cloud.queues.goDown(minutes * MINUTE);
  await write();
  await cloud.clock.run(minutes * MINUTE);
};

const pause: Incident = async ({ operator, dice, cloud }, write) => {
  const rule = dice.pick([undefined, ...operator.map.rules.keys()]);
  await operator.pause(true, rule);
  await cloud.clock.run(dice.pick([0, 15_000]));
  await write();
  await operator.pause(false, rule);
};

/** Ends on either side of the hour in which a cascade still acts. */
export const lull: Incident = async ({ operator, dice, cloud }, write) => {
  await operator.rest();
  await cloud.clock.run(dice.pick([50, 70]) * MINUTE);
  await write();
};

/** By then the state of removed rules is due to be swept. The sweep races with the writes, and with what follows. */
export const weekLater: Incident = async ({ operator, cloud, journal }, write) => {
  await operator.rest();
  journal.note('operator', 'wait two weeks');
  await cloud.clock.run(15 * 24 * 60 * MINUTE);
  cloud.tick(operator.map);
  await write();
};

/** Only the service can end this, by giving the item up. */
export const fight: Incident = async ({ application, operator, journal }, write) => {
  await operator.rest();
  journal.note('application', 'write back');
  application.stubborn = {};
  await write();
  await operator.rest();
  application.stubborn = undefined;
};

const after =
  (event: (stage: Stage) => unknown): Incident =>
  async (stage, write) => {
    await write();
    await event(stage);
  };

const before =
  (event: (stage: Stage) => unknown): Incident =>
  async (stage, write) => {
    await event(stage);
    await write();
  };

export const INCIDENTS: readonly Incident[] = [
  outage,
  outage,
  sqsOutage,
  pause,
  lull,
  lull,
  weekLater,
  before(splitShards),
  before(({ operator }) => operator.replay()),
  before(({ operator }) => operator.backfill()),
  after(trimStreams),
];

const shardsOf = ({ cloud }: Stage): Shard[] => [...cloud.database.streams.values()].flatMap(({ shards }) => shards);

export function splitShards(stage: Stage): void {
  stage.journal.note('fault', 'shard split', 'twice, in every stream');
  for (let times = 0; times < 2; times++) for (const shard of shardsOf(stage)) shard.stream.split(shard);
}

/** Whatever the streams hold is lost: records that no handler has finished, and the ranges of pointers. */
export function trimStreams(stage: Stage): void {
  const { journal, history, cloud, operator } = stage;
  journal.note('fault', 'trimmed stream', 'of every table');
  for (const shard of shardsOf(stage)) {
    const handled = shard.records.length - unread(shard);
    for (const [i, change] of shard.stream.trim(shard).entries()) {
      if (i < handled && !cloud.streamPoller.skipped.has(change)) continue;
      history.lost.add(change.sequence);
      operator.owesBackfill = true;
    }
  }
}
