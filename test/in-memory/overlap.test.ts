import { range } from 'es-toolkit';
import { expect, test } from 'vitest';
import { setPaused } from '../../lib/engine/state/pause.js';
import { compileMap } from '../../lib/rules/index.js';
import { authorCopy, authorNames, blog, comment, comments, user, userKey } from '../support/blog.js';
import { inMemory } from '../support/in-memory.js';

/** The service's requests from here on. */
function watch({ cloud }) {
  const requests = [];
  const { carry } = cloud.weather;
  cloud.weather.carry = async (request, effect) => {
    const reply = await carry(request, effect);
    requests.push({ ...request, reply });
    return reply;
  };
  return {
    of: (name) => requests.filter((request) => request.name === name && request.table.name === 'app'),
    usersRead: () =>
      requests.flatMap(({ name, reply }) => (name === 'get' ? reply.items : [])).filter(({ SK }) => SK?.S === 'PROFILE')
        .length,
  };
}

const slow = (rule) => blog(rule, { settings: { maxWriteUnitsPerSecond: 40 } });
const SMALL = { tuning: { inlineWalkPage: 2, debounceFrom: 10 } };

async function renameEachSecond(world, seconds, each = () => {}) {
  for (const second of range(seconds)) {
    world.update(userKey(1), { name: second });
    await world.wait(1);
    each(second);
  }
}

test('a source that is renamed each second for 20 seconds is walked two or three times', async () => {
  const world = await inMemory(slow(), [user(1, -1), ...comments(60, '1', -1)], SMALL);
  await renameEachSecond(world, 20);
  await world.wait(30);
  expect(authorNames(world.all())).toEqual({ 19: 60 });
  expect(world.writes()).toBeLessThan(3.5 * 60);
});

test('no copy of a source that never rests is a minute behind', async () => {
  const world = await inMemory(slow(), [user(1, -1), ...comments(60, '1', -1)], SMALL);
  const lags = [];
  await renameEachSecond(world, 100, (now) => lags.push(now - Math.min(...Object.keys(authorNames(world.all())))));
  expect(Math.max(...lags)).toBeGreaterThan(5);
  expect(Math.max(...lags)).toBeLessThan(60);
});

test('a rename that is delivered again just after its walk starts no other', async () => {
  const world = await inMemory(blog(), [user(1, 'old'), ...comments(60, '1', 'old')], { ...SMALL, batchSize: 1 });
  const { cloud } = world;
  let repeats = 1;
  const { carry } = cloud.weather;
  cloud.weather.repeats = () => repeats-- > 0;
  // The workers are done by the time that the stream handler has its first page again.
  cloud.weather.carry = async (request, effect) => {
    if (request.from.role === 'stream' && request.name === 'query') await cloud.clock.sleep(500);
    return carry(request, effect);
  };
  const waiting = [];
  cloud.observer.sent = (_queue, body) => body.includes('dueAt') && waiting.push(body);
  await world.after(world.update(userKey(1), { name: 'new' }));
  expect([authorNames(world.all()), waiting, world.metric('JobsSkipped')]).toEqual([{ new: 60 }, [], 1]);
});

test('a deletion is not debounced', async () => {
  const world = await inMemory(slow({ onDelete: 'clear' }), [user(1, -1), ...comments(60, '1', -1)], SMALL);
  await renameEachSecond(world, 4);
  world.remove(userKey(1));
  await world.wait(8);
  expect(authorNames(world.all())).toEqual({ undefined: 60 });
});

const MEMBERS = range(60);
const list = () =>
  inMemory(blog({ each: 'members', ref: { userId: 'id' }, fields: { name: 'name' } }), [
    ...MEMBERS.map((id) => user(id, 'old')),
    comment(1, undefined, undefined, { authorId: '', members: MEMBERS.map((id) => ({ id, name: 'old' })) }),
  ]);
const namesIn = (world) => world.all('COMMENT#')[0].members.map(({ name }) => name);

test("one member's rename reads only that member, for the walk and for the write's own check", async () => {
  const world = await list();
  const requests = watch(world);
  await world.after(world.update(userKey(7), { name: 'new' }));
  expect(namesIn(world)).toEqual(MEMBERS.map((id) => (id === 7 ? 'new' : 'old')));
  expect(requests.usersRead()).toBe(2);
});

test('renaming every member writes the list once', async () => {
  const world = await list();
  const requests = watch(world);
  await world.after(...MEMBERS.map((id) => world.update(userKey(id), { name: 'new' })));
  expect(namesIn(world)).toEqual(MEMBERS.map(() => 'new'));
  expect([requests.of('write').length, requests.usersRead()]).toEqual([1, 2 * MEMBERS.length]);
});

test('a cascade checks its source once for many deletions, and logs each', async () => {
  const world = await inMemory(blog({ onDelete: 'delete' }), [user(1, 'Ann'), ...comments(150, '1', 'Ann')]);
  const requests = watch(world);
  await world.after(world.remove(userKey(1)));
  expect([world.all(), world.metric('Deleted')]).toEqual([[], 150]);
  // The stream handler takes the first 100 in tens, and a worker the rest at once.
  expect(requests.of('transact').length).toBeLessThanOrEqual(11);
  expect(world.logs.filter(({ message }) => message === 'A cascade deleted a copy')).toHaveLength(150);
});

test.each([
  ['large copies', 2000, 390_000],
  ['a low write rate', 10, 20_000],
])('a cascade that takes longer than one invocation ends, with %s', async (_, maxWriteUnitsPerSecond, bytes) => {
  const map = blog({ onDelete: 'delete' }, { settings: { maxWriteUnitsPerSecond } });
  const copies = range(18).map((i) => comment(i, '1', 'Ann', { PK: 'POST#1', body: 'x'.repeat(bytes) }));
  const world = await inMemory(map, [user(1, 'Ann'), ...copies], { tuning: { inlineItems: -1 } });
  await world.after(world.remove(userKey(1)));
  expect([world.all().length, world.deadLetters().map(({ cause }) => cause)]).toEqual([0, []]);
});

const copying = (count, settings = {}) =>
  blog(
    {},
    {
      settings,
      copies: Object.fromEntries(range(count).map((n) => [`r${n}`, { ...authorCopy, fields: { [`f${n}`]: 'name' } }])),
    },
  );

/** Sixty comments that no rule has met. */
const unfilled = (rest) =>
  inMemory(blog(), [user(1, 'Ann'), ...range(60).map((i) => comment(i, '1', 'Ann', rest))], {
    tuning: { scanPage: 5 },
  });

test('six new rules scan as many pages as one does, and write each item once', async () => {
  const [one, six] = [await unfilled(), await unfilled()];
  const [alone, together] = [watch(one), watch(six)];
  await one.switchTo(copying(1));
  await six.switchTo(copying(6));
  expect(six.all('COMMENT#')).toMatchObject(Array(60).fill({ f0: 'Ann', f5: 'Ann' }));
  expect(together.of('scan')).toHaveLength(alone.of('scan').length);
  expect(alone.of('scan').length).toBeGreaterThan(11);
  expect(six.writes()).toBe(60);
});

test('a paused rule leaves a shared scan, and catches up once it is resumed', async () => {
  const world = await unfilled();
  const map = compileMap(copying(2));
  world.cloud.deploy(map);
  const pause = (paused) => setPaused(world.cloud.command(map), paused, 'r1');
  await Promise.all([pause(true), world.wait(1)]);
  world.cloud.tick(map);
  await world.wait(60);
  expect(world.all('COMMENT#').map(({ f0, f1 }) => [f0, f1])).toEqual(Array(60).fill(['Ann', undefined]));
  await Promise.all([pause(false), world.after()]);
  expect(world.all('COMMENT#')).toMatchObject(Array(60).fill({ f1: 'Ann' }));
});

test("a backfill's reads keep to the map's rate, where it has nothing to write", async () => {
  const world = await unfilled({ f0: 'Ann', body: 'x'.repeat(40_000) });
  const start = world.cloud.clock.now();
  await world.switchTo(copying(1, { maxWriteUnitsPerSecond: 10 }));
  expect(world.writes()).toBe(0);
  // About 590 read units, less the first burst and each segment's last page.
  expect(world.cloud.clock.now() - start).toBeGreaterThan(30_000);
});
