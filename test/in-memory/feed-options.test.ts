import { marshall } from '@aws-sdk/util-dynamodb';
import { range } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { explain } from '../../lib/ops/explain.js';
import { compileMap } from '../../lib/rules/index.js';
import { inMemory } from '../support/in-memory.js';
import { entryKey, FEED, follow, followKey, post, postKey, timeline } from '../support/timeline.js';

const entries = (world, prefix = 'FEED#') =>
  world.all(prefix).map(({ PK, SK, title, _fanout }) => `${PK.slice(5)} ${SK} ${title}${_fanout ? '' : ' unmarked'}`);
const withoutRule = { ...timeline(), views: {} };
const ONE = 'bob 1#1 T1';

describe('debouncing', () => {
  const FOLLOWERS = 60;
  const start = () =>
    inMemory(
      timeline({}, { settings: { maxWriteUnitsPerSecond: 40 } }),
      [post(1), ...range(FOLLOWERS).map((n) => follow(`u${n}`))],
      { tuning: { inlineWalkPage: 2, debounceFrom: 10 } },
    );
  const editEachSecond = async (world, seconds, id = 1) => {
    for (const second of range(seconds)) {
      world.update(postKey(id), { title: `Edit ${second}` });
      await world.wait(1);
    }
  };
  const titles = (world) => world.all('FEED#').map(({ SK, title }) => `${SK} ${title}`);

  test('a post that is edited each second for ten seconds costs at most 3.5 writes an entry', async () => {
    const world = await start();
    await editEachSecond(world, 10);
    await world.after();
    expect(titles(world)).toEqual(Array(FOLLOWERS).fill('1#1 Edit 9'));
    expect(world.writes() / FOLLOWERS).toBeLessThanOrEqual(3.5);
  });

  test("a deletion does not wait for the post's next walk", async () => {
    const world = await start();
    await editEachSecond(world, 4);
    world.remove(postKey(1));
    await world.wait(8);
    expect(titles(world)).toEqual([]);
  });

  test('a walk that waits under the old key does not stand in for edits under the new one', async () => {
    const world = await start();
    await editEachSecond(world, 4);
    world.update(postKey(1), { day: 7 });
    await world.wait(5);
    await world.after(world.update(postKey(1), { title: 'Last' }));
    expect(titles(world)).toEqual(Array(FOLLOWERS).fill('7#1 Last'));
  });
});

describe("existing: 'adopt'", () => {
  const adopting = (more) => timeline({ existing: 'adopt', ...more });
  const own = (id, more) => ({ ...entryKey('bob', id), title: `T${id}`, ...more });

  test("takes over a timeline, keeps the application's attributes, and leaves what no pair claims", async () => {
    const world = await inMemory(withoutRule, [post(1), post(2), follow('bob'), own(1, { read: true }), own(9)]);
    await world.switchTo(adopting());
    expect(entries(world)).toEqual([ONE, 'bob 2#2 T2', 'bob 9#9 T9 unmarked']);
    await world.after(world.update(postKey(1), { title: 'New' }));
    expect(world.get(entryKey('bob', 1))).toMatchObject({ title: 'New', read: true });
    await world.after(world.remove(followKey('bob')));
    expect([entries(world), world.deadLetters()]).toEqual([['bob 9#9 T9 unmarked'], []]);
  });

  test('takes over entries that are older than history, and creates none there', async () => {
    const world = await inMemory(withoutRule, [post(1), post(2), post(3), follow('bob'), own(1)]);
    await world.switchTo(adopting({ history: { latest: 1, by: 'day' } }));
    expect(entries(world)).toEqual([ONE, 'bob 3#3 T3']);
  });

  test('takes an entry back that the application has put without its marker', async () => {
    const world = await inMemory(adopting(), [post(1), follow('bob')]);
    await world.after(world.put(own(1, { title: 'Old' })));
    expect(entries(world)).toEqual([ONE]);
  });

  test("is held where it would replace many of the application's values, and can be undone once approved", async () => {
    const ids = range(10, 70);
    const mine = ids.map((id) => own(id, { title: `Mine ${id}` }));
    const world = await inMemory(withoutRule, [...ids.map((id) => post(id)), follow('bob'), ...mine]);
    const kept = () => world.all('FEED#').filter(({ title }) => title.startsWith('Mine')).length;
    await world.switchTo(adopting());
    expect([world.holds().length, kept()]).toEqual([1, ids.length]);
    await world.approve('timeline');
    expect(kept()).toBe(0);
    await world.switchTo(withoutRule);
    await world.undo('timeline');
    expect(kept()).toBe(ids.length);
  });
});

describe('otherFields', () => {
  test.each([
    ['keep', { title: 'T1', status: 'published' }],
    [undefined, { title: 'T1' }],
  ])('with %s, a field that the rule drops leaves %o', async (otherFields, expected) => {
    const rule = (fields) => timeline({ otherFields, fields });
    const world = await inMemory(rule({ title: 'title', status: 'status' }), [post(1), follow('bob')]);
    await world.switchTo(rule({ title: 'title' }));
    const { title, status } = world.get(entryKey('bob', 1));
    expect({ title, status }).toEqual(expected);
  });
});

describe('once', () => {
  const inbox = (more, rest) => timeline({ once: true, ...more }, rest);

  test('a post and a follow each create entries, which the application may then edit and dismiss', async () => {
    const world = await inMemory(inbox(), [follow('bob')]);
    await world.after(world.put(post(1)));
    await world.after(world.put(follow('cy')));
    expect(entries(world)).toEqual([ONE, 'cy 1#1 T1']);
    await world.after(world.update(entryKey('bob', 1), { title: 'Mine' }), world.remove(entryKey('cy', 1)));
    await world.after(world.update(postKey(1), { title: 'New' }), world.update(followKey('cy'), { muted: true }));
    expect([entries(world), world.deadLetters()]).toEqual([['bob 1#1 Mine'], []]);
  });

  test('a backfill creates nothing', async () => {
    const world = await inMemory(withoutRule, [post(1), follow('bob')]);
    await world.switchTo(inbox());
    await world.after(world.put(post(2)));
    expect(entries(world)).toEqual(['bob 2#2 T2']);
  });

  test('a post reaches the followers that the first backfill had yet to link', async () => {
    const world = await inMemory(withoutRule, [follow('bob')]);
    const map = compileMap(inbox());
    const { cloud } = world;
    const { carry } = cloud.weather;
    cloud.weather.carry = async (request, effect) => {
      if (request.name === 'scan') await cloud.clock.sleep(5000);
      return carry(request, effect);
    };
    cloud.deploy(map);
    cloud.tick(map);
    await world.wait(2);
    world.put(post(1));
    await world.wait(2);
    expect([entries(world), world.links()]).toEqual([[], 0]);
    await world.after();
    expect(entries(world)).toEqual([ONE]);
  });

  test('a post that waits for a backfill which has stopped ends as a dead letter', async () => {
    const world = await inMemory(inbox(), [follow('bob')]);
    const key = { pk: 'rules', sk: 'timeline' };
    const state = JSON.parse(world.state.get(key).json);
    world.state.update(key, { json: JSON.stringify({ ...state, backfill: { ...state.backfill, status: 'running' } }) });
    await world.after(world.put(post(1)));
    expect(entries(world)).toEqual([ONE]);
    expect(world.deadLetters()).toMatchObject([{ cause: 'not-derived', work: { kind: 'edges-of-join' } }]);
  });

  test('a dismissed entry stays away when its pair starts again, and one that the service deleted comes back', async () => {
    const world = await inMemory(inbox(), [follow('bob'), follow('cy')]);
    await world.after(world.put(post(1)));
    await world.after(world.remove(entryKey('cy', 1)));
    await world.after(world.update(postKey(1), { status: 'draft' }));
    expect(entries(world)).toEqual([]);
    await world.after(world.update(postKey(1), { status: 'published' }));
    expect(entries(world)).toEqual([ONE]);
  });

  test('an entry waits for its edge to come back, and is then saved for undo', async () => {
    const world = await inMemory(inbox(), [follow('bob')]);
    await world.after(world.put(post(1)));
    world.remove(followKey('bob'));
    await world.wait(200);
    expect(entries(world)).toEqual([ONE]);
    await world.after();
    expect([entries(world), world.journal().length > 0]).toEqual([[], true]);
  });

  test("with onDelete: 'keep', an entry outlives its post and its edge", async () => {
    const world = await inMemory(inbox({ onDelete: 'keep' }), [follow('bob')]);
    await world.after(world.put(post(1)));
    await world.after(world.remove(followKey('bob')), world.remove(postKey(1)));
    expect(entries(world)).toEqual([ONE]);
  });

  test("an edge that another rule's backfill makes count brings in nothing, and one that a change does, does", async () => {
    const user = (id, state) => ({ PK: `USER#${id}`, SK: 'PROFILE', state });
    const entities = { User: { key: { PK: 'USER#{userId}', SK: 'PROFILE' } } };
    const copies = { state: { from: 'User', to: 'Follow', ref: { userId: 'followerId' }, fields: { state: 'state' } } };
    const items = [user('bob', 'accepted'), user('cy', 'new'), followKey('bob'), followKey('cy'), post(1)];
    const world = await inMemory(inbox({}, { entities }), items);
    await world.switchTo(inbox({}, { entities, copies }));
    expect([world.get(followKey('bob')).state, entries(world)]).toEqual(['accepted', []]);
    await world.after(world.put(user('cy', 'accepted')));
    expect(entries(world)).toEqual(['cy 1#1 T1']);
  });
});

describe('a partition key that the edge does not give', () => {
  const entities = { Entry: { key: { PK: 'SEEN#{postId}', SK: 'BY#{followerId}' } } };
  const readers = (more) => timeline(more, { entities });
  const seen = (world) => entries(world, 'SEEN#');
  const CY = '1 BY#cy T1';

  test.each([
    ['a mute', (world) => world.update(followKey('bob'), { muted: true }), ['1 BY#bob T1', CY], 4],
    ['an unfollow', (world) => world.remove(followKey('bob')), [CY], 2],
    ['a deleted post', (world) => world.remove(postKey(1)), [], 2],
    ['an unfollow as the post goes', (world) => [world.remove(followKey('bob')), world.remove(postKey(1))], [], 1],
  ])('follows %s, and leaves no spare link', async (_name, write, expected, links) => {
    const world = await inMemory(readers(), [post(1), follow('bob'), follow('cy')]);
    await world.after(write(world));
    expect([seen(world), world.links(), world.deadLetters()]).toEqual([expected, links, []]);
  });

  test('explain --fix gives an entry the link that it has lost', async () => {
    const world = await inMemory(readers(), [post(1), follow('bob')]);
    const entry = { PK: 'SEEN#1', SK: 'BY#bob' };
    const { pk, sk } = world.state.scan().find(({ copy }) => copy?.PK === entry.PK);
    await world.after(world.state.remove({ pk, sk }));
    await world.command((context) =>
      explain({ context }, { table: context.map.tables.get('app'), key: marshall(entry) }, { fix: true }),
    );
    await world.after(world.remove(followKey('bob')));
    expect(seen(world)).toEqual([]);
  });

  test('a backfill links the entries that a rule had before its partition key came from the source', async () => {
    const key = { PK: 'SEEN#{day}', SK: 'BY#{followerId}' };
    const by = (day) => timeline({ ref: { ...FEED.ref, day } }, { entities: { Entry: { key } } });
    const world = await inMemory(by({ literal: 1 }), [post(1), follow('bob'), follow('cy')]);
    await world.switchTo(by('day'));
    await world.after(world.remove(followKey('bob')));
    expect(seen(world)).toEqual([CY]);
  });
});
