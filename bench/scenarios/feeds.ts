import { equal } from 'node:assert/strict';
import { join } from 'node:path';
import { marshall } from '@aws-sdk/util-dynamodb';
import { range } from 'es-toolkit';
import { streamArnOf } from '../../lib/local/create-resources.js';
import { startStreamPoller } from '../../lib/local/pollers/start-stream-poller.js';
import type { Item } from '../../lib/map/attribute-value.js';
import { compileMap } from '../../lib/rules/index.js';
import { TABLE, textOf } from '../blog.js';
import { SERVICE_CONCURRENCY, service } from '../contenders/service.js';
import { atLeast, atMost, type Scenario } from '../figure.js';
import type { Contender } from '../rig/contender.js';
import { meter } from '../rig/meter.js';
import { type Rig, withRig } from '../rig/with-rig.js';
import { writesPerEntry } from '../simulated/feed-edits.js';
import { byHand, ofService, RACES, survived } from '../simulated/feed-races.js';
import type { SimulatedPost } from '../simulated/simulate-post.js';
import { BY_LINKS, BY_PARTITION, follower, following, HISTORY, type Plain, post } from '../timeline.js';
import { simulateIn } from './million.js';
import { LATENCY_MILLISECONDS } from './speed.js';

const handWritten: Contender = {
  config: BY_PARTITION,
  async start({ lambda: { streams, dynamodb }, launch, onError }) {
    const file = join(import.meta.dirname, '../contenders/by-hand-handler.ts');
    const { invoke: handler } = await launch(file, { CONCURRENCY: String(SERVICE_CONCURRENCY) });
    return {
      pollers: [startStreamPoller({ streamArn: await streamArnOf(dynamodb, TABLE), handler, streams, onError })],
    };
  },
};

const put = ({ application }: Rig, items: readonly Plain[]): Promise<void> =>
  application.put(items.map((item) => marshall(item) as Item));

/** Items that are found by partition need no work, so their records are dropped unread. */
async function preload(rig: Rig, items: readonly Plain[]): Promise<void> {
  await Promise.all(rig.pollers.map((poller) => poller.pause()));
  await put(rig, items);
  await rig.endpoint.call('trim');
  for (const poller of rig.pollers) poller.resume();
  await rig.settled({ hurry: true });
}

async function verify({ application }: Rig, expected: number): Promise<void> {
  let entries = 0;
  for await (const item of application.scan())
    if (textOf(item, 'author') === 'ada' && textOf(item, 'title') === post(1).title) entries++;
  equal(entries, expected, 'The feeds do not match the posts.');
}

function postTo(contender: Contender, followers: number): Promise<Record<'units' | 'seconds' | 'megabytes', number>> {
  return withRig(contender, async (rig) => {
    if (contender.config === BY_LINKS) await put(rig, range(followers).map(following));
    else
      await preload(
        rig,
        range(followers).map((number) => follower(number)),
      );
    await rig.settled({ hurry: true });
    await rig.endpoint.call('delay', LATENCY_MILLISECONDS);
    const postedAt = Date.now();
    const { units } = await meter(rig, () => put(rig, [post(1)]));
    const seconds = ((await rig.endpoint.call('lastPutAt')) - postedAt) / 1000;
    await verify(rig, followers);
    return {
      units: units / followers,
      seconds,
      megabytes: Math.max(...rig.environments.map(({ peakBytes }) => peakBytes)) / 2 ** 20,
    };
  });
}

function followAuthorOf(posts: number): Promise<number> {
  return withRig(service(BY_PARTITION), async (rig) => {
    await preload(
      rig,
      range(posts).map((number) => post(number)),
    );
    const { units } = await meter(rig, () => put(rig, [follower(1)]));
    await verify(rig, HISTORY);
    return units;
  });
}

const count = (number: number): string => number.toLocaleString('en-US');

/** `followers` is the size of an ordinary large account. The largest have 10 and 100 times as many. */
export function feedScenarios(followers = 10_000): Scenario[] {
  const work = `A post to ${count(followers)} followers`;
  const large = 10 * followers;
  const timed: Scenario['run'] = async () => {
    const [own, hand] = [await postTo(service(BY_PARTITION), followers), await postTo(handWritten, followers)];
    const [linked, long] = [await postTo(service(BY_LINKS), followers), await postTo(service(BY_PARTITION), large)];
    const [few, many] = [await followAuthorOf(HISTORY), await followAuthorOf(large)];
    const follow = `A follow with a history of ${HISTORY}, of an author with ${count(large)} posts`;
    return [
      {
        work,
        unit: 'units per entry, by partition',
        measured: { service: own.units, byHand: hand.units },
        target: atMost(1.3),
      },
      { work, unit: 'units per entry, by links', measured: { service: linked.units }, target: atMost(1.5) },
      { work, unit: 'seconds', measured: { service: own.seconds, byHand: hand.seconds } },
      { work, unit: "times the hand-written handler's time", measured: { service: own.seconds / hand.seconds } },
      {
        work: `A post to ${count(large)} followers`,
        unit: `times the memory for ${count(followers)}`,
        measured: { service: long.megabytes / own.megabytes },
        target: atMost(1.5),
      },
      { work: follow, unit: 'units', measured: { service: many } },
      {
        work: follow,
        unit: `times the cost with ${HISTORY} posts`,
        measured: { service: many / few },
        target: atMost(1.1),
      },
    ];
  };
  const races: Scenario['run'] = async () => {
    const measured = { service: await survived(ofService), byHand: await survived(byHand) };
    return [
      {
        work: `${RACES.length} races of a post and a follow`,
        unit: 'that end right',
        measured,
        target: atLeast(RACES.length),
      },
    ];
  };
  const edits: Scenario['run'] = async () => [
    {
      work: `A post to ${count(followers / 5)} followers that is edited each second for 10 s`,
      unit: 'writes per entry',
      measured: { service: await writesPerEntry(followers / 5, 10) },
      target: atMost(3.5),
    },
  ];
  const million: Scenario['run'] = async () => {
    const all = 100 * followers;
    const { seconds, entries, timeouts } = await simulateIn<SimulatedPost>('simulate-post.ts', all);
    equal(entries, all, 'The feeds do not match the posts.');
    const rate = compileMap(BY_PARTITION).settings.maxWriteUnitsPerSecond;
    const row = { work: `A post to ${count(all)} followers` };
    return [
      {
        ...row,
        unit: `times what ${count(rate)} units a second allow`,
        measured: { service: seconds / (all / rate) },
        target: atMost(1.25),
      },
      { ...row, unit: 'invocations that timed out', measured: { service: timeouts }, target: atMost(0) },
    ];
  };
  return [
    { name: 'feed', section: 'speed', run: timed },
    { name: 'feed-races', section: 'simulated', steady: true, run: races },
    { name: 'feed-edits', section: 'simulated', steady: true, run: edits },
    { name: 'feed-million', section: 'simulated', run: million },
  ];
}
