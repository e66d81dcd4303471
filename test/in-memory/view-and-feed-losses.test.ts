/** What the application keeps in the items of views and feeds: it stays, moves with the item, or waits and is saved. */

import { marshall } from '@aws-sdk/util-dynamodb';
import { range } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { passesOf, scannedBy } from '../../lib/engine/contracts/kind.js';
import { approve } from '../../lib/engine/rollout/trial.js';
import { readRuleState } from '../../lib/engine/state/rule-state.js';
import { cleanUp } from '../../lib/ops/cleanup.js';
import { undo } from '../../lib/ops/undo/undo.js';
import { compileMap } from '../../lib/rules/index.js';
import { inMemory } from '../support/in-memory.js';
import { ENTITIES, entryKey, FEED, follow, followKey, post, postKey, timeline } from '../support/timeline.js';

const VIEW = {
  from: 'Post',
  to: 'Entry',
  where: FEED.where,
  ref: { followerId: { literal: 'bob' } },
  fields: { title: 'title' },
};
const NEW_KEY = { Entry: { key: { PK: 'FEED#{followerId}', SK: 'V2#{day}#{postId}' } } };
const view = (rule = {}, { entities } = {}) => ({
  ...timeline(),
  entities: { ...ENTITIES, ...entities },
  views: { timeline: { ...VIEW, ...rule } },
});

const ROW = entryKey('bob', 1);
const rows = (world) => world.all('FEED').map(({ _fanout, ...row }) => row);
const posts = (count) => range(10, 10 + count).map((id) => post(id));

async function command(world, config, act) {
  const [result] = await Promise.all([act(world.cloud.command(compileMap(config))), world.wait(60)]);
  await world.after();
  return result;
}
const undoAll = (world, config) => command(world, config, (context) => undo(context, { rule: 'timeline' }));
const trialOf = async (world, config) =>
  (await command(world, config, (context) => readRuleState(context, 'timeline'))).rollout?.trial;
const approved = (world, config) =>
  command(world, config, (context) => approve(context, context.map.rules.get('timeline'))).then(() =>
    world.switchTo(config),
  );

describe.each([
  ['a view', view],
  ['a feed', timeline],
])('in %s', (_, map) => {
  async function withNote(rule, note = { read: true }) {
    const world = await inMemory(map(rule), [post(1), follow('bob')]);
    await world.after(world.update(ROW, note));
    return world;
  }

  test("the application's attribute stays, costs no write, and outlives a change of the source", async () => {
    const world = await withNote();
    expect(world.writes()).toBe(0);
    await world.after(world.update(postKey(1), { title: 'New' }));
    expect(rows(world)).toEqual([{ ...ROW, title: 'New', read: true }]);
  });

  test('an attribute that is added while the service writes stays', async () => {
    const world = await inMemory(map(), [post(1), follow('bob')]);
    const { carry } = world.cloud.weather;
    world.cloud.weather.carry = (request, effect) => {
      if (request.writes?.some(({ table }) => table.name === 'app')) world.update(ROW, { read: true });
      return carry(request, effect);
    };
    await world.after(world.update(postKey(1), { title: 'New' }));
    expect(rows(world)).toEqual([{ ...ROW, title: 'New', read: true }]);
  });

  test("otherFields: 'remove' strips it, and undo has it", async () => {
    const world = await withNote({ otherFields: 'remove' });
    expect(rows(world)).toEqual([{ ...ROW, title: 'T1' }]);
    await world.switchTo(map());
    await undoAll(world, map());
    expect(rows(world)).toEqual([{ ...ROW, title: 'T1', read: true }]);
  });

  test("adding otherFields: 'remove' is held where it would strip many items, and strips them once approved", async () => {
    const world = await inMemory(map(), [...posts(12), follow('bob')]);
    const [plain, strict] = [rows(world), map({ otherFields: 'remove' })];
    await world.after(...plain.map(({ PK, SK }) => world.update({ PK, SK }, { read: true })));
    await world.switchTo(strict);
    expect([await trialOf(world, strict), rows(world)]).toEqual(['held', plain.map((row) => ({ ...row, read: true }))]);
    await approved(world, strict);
    expect(rows(world)).toEqual(plain);
  });

  test("a field that the rule drops goes, and its path is the application's from then on", async () => {
    const world = await withNote({ fields: { title: 'title', 'meta.day': 'day' } });
    await world.switchTo(map({ fields: { heading: 'title' } }));
    expect(rows(world)).toEqual([{ ...ROW, heading: 'T1', read: true }]);
    await world.after(world.update(ROW, { title: 'Mine' }), world.update(postKey(1), { title: 'New' }));
    expect(rows(world)).toEqual([{ ...ROW, heading: 'New', title: 'Mine', read: true }]);
    await world.switchTo(map({ fields: {} }));
    expect(rows(world)).toEqual([{ ...ROW, title: 'Mine', read: true }]);
  });

  test("the application's member of a map stays beside the rule's", async () => {
    const world = await withNote({ fields: { 'meta.title': 'title' } }, { meta: { title: 'Mine', read: true } });
    expect(world.get(ROW).meta).toEqual({ title: 'T1', read: true });
    await world.after(world.update(postKey(1), { day: 2 }));
    expect(rows(world)).toEqual([{ ...entryKey('bob', 1, 2), meta: { title: 'T1', read: true } }]);
  });

  test("a new field over the application's attribute is held, and its rollback takes nothing", async () => {
    const world = await inMemory(map(), [...posts(12), follow('bob')]);
    await world.after(...rows(world).map(({ PK, SK }) => world.update({ PK, SK }, { note: 'Mine' })));
    const [before, wrong] = [rows(world), map({ fields: { title: 'title', note: 'status' } })];
    await world.switchTo(wrong);
    expect([await trialOf(world, wrong), rows(world)]).toEqual(['held', before]);
    await world.switchTo(map());
    expect([await trialOf(world, map()), rows(world)]).toEqual([undefined, before]);
  });

  test('an item with nothing of the application in it goes at once', async () => {
    const world = await inMemory(map(), [post(1), follow('bob')]);
    world.remove(postKey(1));
    await world.wait(10);
    expect(rows(world)).toEqual([]);
  });

  test('a source that is deleted and put back loses nothing, and its next deletion has a grace of its own', async () => {
    const world = await withNote();
    for (const [write, seconds] of [
      [() => world.remove(postKey(1)), 100],
      [() => world.put(post(1)), 190],
      [() => world.remove(postKey(1)), 290],
    ]) {
      write();
      await world.wait(seconds);
      expect(rows(world)).toEqual([{ ...ROW, title: 'T1', read: true }]);
    }
    await world.wait(20);
    expect(rows(world)).toEqual([]);
  });

  test.each([
    [0, 10],
    [3600, 3610],
  ])('with graceSeconds: %i, it is gone after %i s, and undo has it', async (graceSeconds, seconds) => {
    const world = await withNote({ graceSeconds });
    world.remove(postKey(1));
    await world.wait(seconds - 20);
    expect(rows(world)).toHaveLength(1);
    await world.wait(20);
    expect(rows(world)).toEqual([]);
    const without = { ...map(), views: {} };
    await world.switchTo(without);
    await undoAll(world, without);
    expect(rows(world)).toEqual([{ ...ROW, title: 'T1', read: true }]);
  });

  test('an item that its source re-keys moves at once, with its attributes', async () => {
    const world = await withNote();
    world.update(postKey(1), { day: 2, title: 'New' });
    await world.wait(10);
    expect(rows(world)).toEqual([{ ...entryKey('bob', 1, 2), title: 'New', read: true }]);
    expect(world.metric('Losses')).toBe(0);
  });

  test('a changed key template moves every item with its attributes, unheld', async () => {
    const world = await inMemory(map(), [...posts(12), follow('bob')]);
    await world.after(...rows(world).map(({ PK, SK }) => world.update({ PK, SK }, { note: SK })));
    const before = rows(world);
    await world.switchTo(map({}, { entities: NEW_KEY }));
    expect(rows(world)).toEqual(before.map((row) => ({ ...row, SK: `V2#${row.SK}` })));
  });

  test("an item whose new key is the application's stays for the grace", async () => {
    const world = await withNote();
    world.put({ ...entryKey('bob', 1, 2), own: 1 });
    world.update(postKey(1), { day: 2 });
    await world.wait(200);
    expect(rows(world)).toEqual([
      { ...ROW, title: 'T1', read: true },
      { ...entryKey('bob', 1, 2), own: 1 },
    ]);
  });

  test("a cleanup takes only the marker of an item with the application's attributes", async () => {
    const world = await withNote();
    const without = { ...map(), views: {} };
    await world.switchTo(without);
    await command(world, without, (context) => cleanUp(context, { rule: 'timeline' }));
    expect(world.all('FEED')).toEqual([{ ...ROW, title: 'T1', read: true }]);
  });

  test('graceSeconds is no change of the rule', () => {
    const [plain, graced] = [map(), map({ graceSeconds: 5 })].map((config) => compileMap(config));
    expect(graced.rules.get('timeline').fingerprint).toBe(plain.rules.get('timeline').fingerprint);
    expect(graced.fingerprint).not.toBe(plain.fingerprint);
  });
});

test.each([
  ['an adopting view', view, { existing: 'adopt' }, { note: 'Mine' }],
  ['a view with once', view, { once: true }, {}],
  ['a feed with history', timeline, { history: { latest: 2, by: 'postId' } }, {}],
])('a misspelt where on %s is held, and can be undone once approved', async (_, map, rule, note) => {
  const world = await inMemory(map(rule), [follow('bob')]);
  await world.after(world.put(...posts(12)));
  await world.after(...rows(world).map(({ PK, SK }) => world.update({ PK, SK }, note)));
  const [before, wrong] = [world.all('FEED'), map({ ...rule, where: { status: 'publishd' } })];
  expect(before).toHaveLength(12);
  await world.switchTo(wrong);
  expect([await trialOf(world, wrong), world.all('FEED')]).toEqual(['held', before]);
  await approved(world, wrong);
  expect(rows(world)).toEqual([]);
  await world.switchTo(map(rule));
  await undoAll(world, map(rule));
  expect(world.all('FEED')).toEqual(before);
});

describe('a feed with history', () => {
  const HISTORY = { history: { latest: 2, by: 'postId' } };
  async function followed() {
    const world = await inMemory(timeline(HISTORY), [follow('bob')]);
    await world.after(world.put(...posts(5)));
    return world;
  }
  const days = (world) => rows(world).map(({ SK }) => Number(SK.slice(-2)));

  test('drops the latest entries at once on an unfollow, and has them all after a quick refollow', async () => {
    const world = await followed();
    world.remove(followKey('bob'));
    await world.wait(10);
    expect(days(world)).toEqual([10, 11, 12]);
    await world.after(world.put(follow('bob')));
    expect(days(world)).toEqual([10, 11, 12, 13, 14]);
    await world.after(world.remove(followKey('bob')));
    expect(days(world)).toEqual([]);
  });

  test("drops a deleted post's entry at once, however old, since putting it back makes the entry again", async () => {
    const world = await followed();
    world.remove(postKey(10));
    await world.wait(10);
    expect(days(world)).toEqual([11, 12, 13, 14]);
    await world.after(world.put(post(10)));
    expect(days(world)).toEqual([10, 11, 12, 13, 14]);
  });

  test('keeps its older entries under a changed key template', async () => {
    const world = await followed();
    await world.switchTo(timeline(HISTORY, { entities: NEW_KEY }));
    expect(rows(world).map(({ SK }) => SK)).toEqual(range(10, 15).map((id) => `V2#${id}#${id}`));
  });
});

describe('an item made once', () => {
  async function edited() {
    const world = await inMemory(view({ once: true }), [post(1)]);
    await world.after(world.update(ROW, { title: 'Mine', read: true }));
    return world;
  }

  test('moves whole under a changed key template', async () => {
    const world = await edited();
    await world.switchTo(view({ once: true }, { entities: NEW_KEY }));
    expect(rows(world)).toEqual([{ ...ROW, SK: 'V2#1#1', title: 'Mine', read: true }]);
  });

  test('starts anew where its source comes to claim another key', async () => {
    const world = await edited();
    await world.after(world.update(postKey(1), { day: 2 }));
    expect(rows(world)).toEqual([{ ...entryKey('bob', 1, 2), title: 'T1' }]);
  });
});

test("with each, every element's item takes its own attributes along, and a removed element's go to no other", async () => {
  const ref = { followerId: '@value', day: '$.day', postId: '$.postId' };
  const world = await inMemory(view({ each: 'to', ref, fields: {} }), [post(1, { to: ['bob', 'eve', 'joe'] })]);
  await world.after(...['bob', 'eve', 'joe'].map((name) => world.update(entryKey(name, 1), { note: name })));
  await world.after(world.update(postKey(1), { day: 2, to: ['eve', 'bob', 'kim'] }));
  expect(rows(world)).toEqual([
    { ...entryKey('bob', 1, 2), note: 'bob' },
    { ...entryKey('eve', 1, 2), note: 'eve' },
    entryKey('kim', 1, 2),
  ]);
});

test("a source that wants the key of a deleted one's item waits for the grace, and gets none of its attributes", async () => {
  const world = await inMemory(view({ ref: { ...VIEW.ref, postId: { literal: '1' } } }), [post(1)]);
  await world.after(world.update(ROW, { read: true }));
  world.remove(postKey(1));
  world.put(post(2, { day: 1 }));
  await world.wait(200);
  expect(rows(world)).toEqual([{ ...ROW, title: 'T1', read: true }]);
  await world.after();
  expect([rows(world), world.deadLetters()]).toEqual([[{ ...ROW, title: 'T2' }], []]);
});

test("a feed takes over another rule's item only while that rule's source still does not claim it", async () => {
  const own = { ...VIEW, where: { pinned: true }, otherFields: 'keep' };
  const world = await inMemory(timeline({}, { views: { own } }), [post(1)]);
  // An item from before the view said otherFields, so its marker is not yet a shared one.
  const _fanout = { v: 1, rule: 'own', source: postKey(1), key: ROW };
  world.cloud.database.seed('app', marshall({ ...ROW, _fanout }));
  world.cloud.database.seed('app', marshall(post(9, { author: 'eve', pinned: false })));
  const { carry } = world.cloud.weather;
  world.cloud.weather.carry = (request, effect) => {
    if (request.writes?.some(({ key }) => key.PK?.S === ROW.PK))
      world.cloud.database.seed('app', marshall(post(1, { pinned: true })));
    return carry(request, effect);
  };
  await world.after(world.put(follow('bob')));
  expect(world.get(ROW)._fanout.rule).toBe('own');
});

test("a look at an edge's entries says so where time runs out", async () => {
  const world = await inMemory(timeline(), [post(1), follow('bob')]);
  const [plan] = await command(world, timeline(), (context) => {
    const pass = passesOf(context.map.rules.get('timeline')).find(({ name }) => name === 'edges');
    return pass.inspect({ ...context, deadline: -1 }, scannedBy(pass, [marshall(follow('bob'))]));
  });
  expect(plan.partial).toBe(true);
});
