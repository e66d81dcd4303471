import { marshall } from '@aws-sdk/util-dynamodb';
import { countBy } from 'es-toolkit';
import { expect, test } from 'vitest';
import { indexLoads, Pacer } from '../../lib/engine/requests/pacer.js';
import { compileMap } from '../../lib/rules/index.js';
import { authorNames, blog, comment, commentKey, comments, user } from '../support/blog.js';
import { byHand, fakeClock, record } from '../support/by-hand.js';
import { inMemory } from '../support/in-memory.js';
import { ALL_QUEUED, seededWorld } from '../support/seeded-world.js';

const NEVER = Number.POSITIVE_INFINITY;

function start() {
  const clock = fakeClock();
  const pacer = new Pacer(clock, { unitsPerSecond: 100, burst: 10 });
  const spend = async (times, units, lane = 'a') => {
    for (let i = 0; i < times; i++) await pacer.wait(lane, units, NEVER);
  };
  return { clock, pacer, spend };
}

test('after its burst, a lane moves at its rate, counted in units', async () => {
  const { clock, spend } = start();
  await spend(3, 5);
  expect(clock.now()).toBe(0);
  await spend(100, 5);
  expect(clock.now()).toBe(5000);
});

test('a long rest earns no more than the burst', async () => {
  const { clock, spend } = start();
  await clock.sleep(60_000);
  await spend(111, 1);
  expect(clock.now()).toBe(61_000);
});

test('a busy lane holds up no other, and is not forgotten among thousands', async () => {
  const { clock, pacer, spend } = start();
  await spend(1, 400);
  for (let lane = 0; lane < 10_050; lane++) await spend(1, 1, `other ${lane}`);
  expect(clock.now()).toBe(0);
  expect(await pacer.wait('a', 1, 1000)).toBe(false);
});

test('a turn that would come too late is refused at once, and costs nothing', async () => {
  const { clock, pacer, spend } = start();
  await spend(1, 110);
  expect([await pacer.wait('a', 50, 999), clock.now()]).toEqual([false, 0]);
  expect([await pacer.wait('a', 1, 1000), clock.now()]).toEqual([true, 1000]);
});

test.each([
  { limit: 'its half of a target of 100', target: 100, post: (i) => i, rate: 50 },
  { limit: 'its half of what one partition may take', target: 1000, post: () => 0, rate: 210 },
])('one of two workers keeps to $limit', async ({ target, post, rate }) => {
  const padding = 'x'.repeat(3500);
  const copies = Array.from({ length: 100 }, (_, i) => comment(i, 'ada', 'A', { ...commentKey(i, post(i)), padding }));
  const world = await seededWorld(blog({}, { settings: { maxWriteUnitsPerSecond: target } }), copies);
  const clock = fakeClock();
  const hand = await byHand(world, { clock, tuning: { ...ALL_QUEUED, concurrency: 1 } });
  await world.put(user('ada', 'B'));
  await hand.records(record(undefined, user('ada', 'B')));
  await hand.drain();
  const { writeUnits } = world.usage().tables[world.name];
  expect(writeUnits).toBe(400);
  expect(writeUnits / (clock.now() / 1000) / rate).toBeCloseTo(1, 1);
});

const indexed = (index) => blog({}, { tables: { app: { ...blog().tables.app, indexes: { GSI1: index } } } });
const stored = comment(1, 'ada', 'A', { body: 'x'.repeat(2500) });
const set = (name, S) => ({ action: 'update', edits: [{ path: [name], value: S && { S } }] });

test.each([
  ['a projected change', 'ALL', set('authorName', 'B'), { ada: 3 }],
  ['an included change', ['authorName'], set('authorName', 'B'), { ada: 1 }],
  ['a change that is not projected', 'KEYS_ONLY', set('authorName', 'B'), {}],
  ['a move', 'KEYS_ONLY', set('authorId', 'bob'), { ada: 1, bob: 1 }],
  ['leaving', 'ALL', set('authorId'), { ada: 3 }],
  ['a delete', 'KEYS_ONLY', { action: 'delete' }, { ada: 1 }],
  ['a put', 'ALL', { action: 'put', item: marshall(comment(1, 'bob')) }, { ada: 3, bob: 1 }],
])('what %s costs an index, by partition key', (_, projection, write, expected) => {
  const table = compileMap(indexed({ partitionKey: 'authorId', projection })).tables.get('app');
  const loads = indexLoads({ ...write, table }, marshall(stored));
  expect(Object.fromEntries(loads.map(([lane, units]) => [JSON.parse(lane)[2].S, units]))).toEqual(expected);
});

/** The most changes that a table's stream shows in one second of virtual time. */
async function peakRate(world, table, act) {
  const { database, clock } = world.cloud;
  const [seconds, store] = [[], database.store.bind(database)];
  database.store = (name, ...rest) => {
    if (name === table.name) seconds.push(Math.floor(clock.now() / 1000));
    return store(name, ...rest);
  };
  await world.after(act());
  return Math.max(...Object.values(countBy(seconds, String)));
}

test.each([
  { index: 'that gathers the copies', partitionKey: 'authorId', paced: true },
  { index: 'that spreads them', partitionKey: 'topic', paced: false },
])('a rename under an index $index', async ({ partitionKey, paced }) => {
  const copies = comments(1500, 'ada', 'A').map((copy, i) => ({ ...copy, topic: `t${i}` }));
  const world = await inMemory(indexed({ partitionKey, projection: 'ALL' }), [user('ada', 'A'), ...copies]);
  const rate = await peakRate(world, world, () => world.put(user('ada', 'B')));
  expect([authorNames(world.all()), rate <= 500]).toEqual([{ B: 1500 }, paced]);
});

test('links to one source are added, and removed, at the pace of one partition', async () => {
  const world = await inMemory(blog(), [user('ada', 'A')]);
  const copies = comments(1500, 'ada', 'A');
  // A batch of links is sent whole, so a second may hold a few batches more than its share.
  expect(await peakRate(world, world.state, () => world.put(...copies))).toBeLessThan(600);
  expect(world.links()).toBe(1500);
  const removeAll = () => copies.map(({ PK, SK }) => world.remove({ PK, SK }));
  expect(await peakRate(world, world.state, removeAll)).toBeLessThan(600);
  expect(world.links()).toBe(0);
});
