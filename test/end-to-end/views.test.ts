import { describe, expect, test } from 'vitest';
import { shardOf } from '../../lib/index.js';
import { blog, commentKey, user, userKey } from '../support/blog.js';
import { byHand, record } from '../support/by-hand.js';
import { ROUTES, seededWorld } from '../support/seeded-world.js';
import { hold, inOneBatch, justBefore, writeTo } from '../support/staging.js';

const loginKey = (email) => ({ PK: `EMAIL#${email}`, SK: 'LOGIN' });
const ada = user('ada', 'Ada', { email: 'a' });

function logins(rule = {}, entity = {}) {
  const config = blog({}, { copies: {} });
  config.entities.Login = { key: loginKey('{email}'), ...entity };
  config.entities.User.deletedWhen = { deleted: true };
  return { ...config, views: { logins: { from: 'User', to: 'Login', fields: { name: 'name' }, ...rule } } };
}

/** From each view's email to its name. */
const namesIn = async (world) =>
  Object.fromEntries((await world.all('LOGIN')).map(({ PK, name }) => [PK.replace('EMAIL#', ''), name]));
const causes = async (world) => [...new Set((await world.deadLetters()).map(({ cause }) => cause))];

describe.each(ROUTES)('%s', (_, options) => {
  test('a view is created, updated, re-keyed and deleted with its source, by one write an item', async () => {
    const world = await seededWorld(logins(), [], options);
    await world.after(world.put(ada));
    const _fanout = { v: 1, rule: 'logins', source: userKey('ada'), key: loginKey('a') };
    expect(await world.all('LOGIN')).toEqual([{ ...loginKey('a'), name: 'Ada', _fanout }]);
    await world.after(world.update(userKey('ada'), { name: undefined }));
    expect(await world.all('LOGIN')).toEqual([{ ...loginKey('a'), _fanout }]);
    await world.after(world.update(userKey('ada'), { name: 'A', email: 'b' }));
    expect(await namesIn(world)).toEqual({ b: 'A' });
    await world.after(world.remove(userKey('ada')));
    expect([await world.scan(), world.writes()]).toEqual([[], 5]);
  });

  test('a view may be in another table, under keys of other types', async () => {
    const config = logins(
      { ref: { score: 'score', id: 'token' } },
      { table: 'board', key: { score: '{score}', id: '{id}' } },
    );
    for (const name of ['User', 'Post', 'Comment']) config.entities[name].table = 'app';
    config.tables.board = { partitionKey: { name: 'score', type: 'N' }, sortKey: { name: 'id', type: 'B' } };
    const token = Uint8Array.of(0, 255);
    const world = await seededWorld(config, [user('ada', 'Ada', { score: 1, token })], options);
    await world.after(world.update(userKey('ada'), { score: -2.5 }));
    expect(await world.table('board').scan()).toMatchObject([{ score: -2.5, id: token, name: 'Ada' }]);
  });
});

test.each([
  ['leaves where', { plan: 'free' }],
  ['is soft-deleted', { deleted: true }],
  ['loses a part of the key', { email: null }],
])('a source that %s has no view until that is undone', async (_, change) => {
  const world = await seededWorld(logins({ where: { plan: { not: 'free' } } }), [ada]);
  await world.after(world.update(userKey('ada'), change));
  expect([await namesIn(world), await causes(world)]).toEqual([{}, []]);
  await world.after(world.put(ada));
  expect(await namesIn(world)).toEqual({ a: 'Ada' });
});

test("a view's key may hold a shard and a time bucket, and it gets its entity's constants", async () => {
  const entity = {
    key: { PK: 'DAY#{at|slice:0:10}#{userId|shard:4}', SK: 'SEEN#{at}#{userId}' },
    match: { type: 'Seen' },
  };
  const config = logins({ fields: { version: { literal: 2 } } }, entity);
  const world = await seededWorld(config, [user('ada', 'Ada', { at: '2030-01-01T23:59' })]);
  await world.after(world.update(userKey('ada'), { at: '2030-01-02T00:01' }));
  expect(await world.all('SEEN#')).toMatchObject([
    { PK: `DAY#2030-01-02#${shardOf('ada', 4)}`, SK: 'SEEN#2030-01-02T00:01#ada', type: 'Seen', version: 2 },
  ]);
});

test('a view that expires before its source is not created again, until its time is extended', async () => {
  const world = await seededWorld(logins({ fields: { name: 'name', expiresAt: 'until' } }), [{ ...ada, until: 4e9 }]);
  await world.after(world.update(userKey('ada'), { until: Math.floor(Date.now() / 1000) - 60 }));
  await world.after(world.emulator.expireItems());
  expect([await namesIn(world), world.writes()]).toEqual([{}, 1]);
  await world.after(world.update(userKey('ada'), { until: 4e9 }));
  expect(await namesIn(world)).toEqual({ a: 'Ada' });
});

test('a source whose time to live is 0, which DynamoDB never deletes, has its view', async () => {
  const config = logins({ fields: { name: 'name', expiresAt: 'expiresAt' } });
  const world = await seededWorld(config, [{ ...ada, expiresAt: 0 }]);
  await world.after(world.emulator.expireItems());
  expect([await namesIn(world), world.writes()]).toEqual([{ a: 'Ada' }, 0]);
});

test('views that cannot be written go to the DLQ, and their neighbours go on', async () => {
  const config = logins({ fields: { name: 'name', bio: 'bio', again: 'bio' } });
  config.tables.app.indexes = { byBio: { partitionKey: 'again' } };
  const others = [user('bob', 'Bob', { email: 'b', bio: 7 }), user('eve', 'x'.repeat(409_550), { email: 'e' })];
  const world = await seededWorld(config, [{ ...ada, bio: '' }, ...others]);
  const reported = (await world.deadLetters()).flatMap((letter) => letter.causes);
  expect([await namesIn(world), reported.sort()]).toEqual([{ a: 'Ada' }, ['illegal-index-key', 'too-large']]);
});

test('a view goes when its source expires', async () => {
  const world = await seededWorld(logins(), [{ ...ada, expiresAt: 4e9 }]);
  await world.after(world.emulator.expireItems(4.1e12));
  expect(await world.scan()).toEqual([]);
});

test.each([
  ['deleted', (world) => world.remove(loginKey('a'))],
  ['edited', (world) => world.update(loginKey('a'), { name: 'wrong' })],
  ['added to', (world) => world.update(loginKey('a'), { extra: 1 }), { otherFields: 'remove' }],
])('a view that is %s by hand is restored', async (_, meddle, rule) => {
  const world = await seededWorld(logins(rule), [ada]);
  const before = await world.all('');
  await world.after(meddle(world));
  expect([await world.all(''), world.writes()]).toEqual([before, 1]);
});

test("the application's attributes stay through an update, and move byte for byte with a re-keyed view", async () => {
  const world = await seededWorld(logins({ fields: { name: 'name', 'meta.name': 'name' } }), [ada]);
  const own = { seen: new Set([1, 2]), 'a.b': new Uint8Array([0, 255]) };
  await world.after(world.update(loginKey('a'), { ...own, meta: { name: 'Ada', read: true } }));
  await world.after(world.update(userKey('ada'), { name: 'A' }));
  await world.after(world.update(userKey('ada'), { email: 'b' }));
  expect((await world.all('LOGIN')).map(({ _fanout, ...item }) => item)).toEqual([
    { ...loginKey('b'), ...own, name: 'A', meta: { name: 'A', read: true } },
  ]);
  expect(await world.deadLetters()).toEqual([]);
});

test("a view that is saved back without its marker has become the application's, and is reported", async () => {
  const world = await seededWorld(logins(), [ada]);
  await world.after(world.put({ ...loginKey('a'), name: 'own' }));
  expect([await namesIn(world), await causes(world)]).toEqual([{ a: 'own' }, ['not-a-view']]);
  await world.after(world.remove(loginKey('a')));
  await world.after(world.enqueue(JSON.stringify((await world.deadLetters())[0])));
  expect(await namesIn(world)).toEqual({ a: 'Ada' });
});

test('re-keying through several keys in one batch leaves one view', async () => {
  const world = await seededWorld(logins(), [ada]);
  const moves = async () => {
    for (const email of ['b', 'c', 'a', 'd']) await world.update(userKey('ada'), { email });
  };
  await world.after(inOneBatch(world, moves));
  expect(await namesIn(world)).toEqual({ d: 'Ada' });
});

test('two sources that swap keys take over from each other', async () => {
  const world = await seededWorld(logins(), [ada, user('bob', 'Bob', { email: 'b' })]);
  await world.after(inOneBatch(world, () => world.put({ ...ada, email: 'b' }, user('bob', 'Bob', { email: 'a' }))));
  expect([await namesIn(world), await causes(world)]).toEqual([{ a: 'Bob', b: 'Ada' }, []]);
});

test("a put that lands after its source's deletion was handled is deleted again", async () => {
  const world = await seededWorld(logins());
  const hand = await byHand(world);
  const late = hold(world, writeTo(world));
  await world.put(ada);
  const creating = hand.records(record(undefined, ada));
  await late.arrived;
  await world.remove(userKey('ada'));
  await hand.records(record(ada, undefined));
  await Promise.all([late.release(), creating]);
  await hand.records(record(undefined, await world.get(loginKey('a'))));
  expect([await world.scan(), world.writes()]).toEqual([[], 2]);
});

test('in a collision the first keeps the key, and the loser gets it on a replay once it is free', async () => {
  const world = await seededWorld(logins(), [ada]);
  await world.after(world.put(user('bob', 'Bob', { email: 'a' })));
  const letters = await world.deadLetters();
  expect([await namesIn(world), letters]).toMatchObject([{ a: 'Ada' }, [{ cause: 'view-collision' }]]);
  await world.after(world.update(userKey('ada'), { email: 'b' }));
  await world.after(world.enqueue(JSON.stringify(letters[0])));
  expect(await namesIn(world)).toEqual({ a: 'Bob', b: 'Ada' });
});

test("the loser of a collision does not take the winner's view with it", async () => {
  const world = await seededWorld(logins(), [ada]);
  await world.after(world.put(user('bob', 'Bob', { email: 'a' })));
  await world.after(world.remove(userKey('bob')));
  expect([await namesIn(world), world.writes()]).toEqual([{ a: 'Ada' }, 0]);
});

test.each([
  ['was there first', (_, putOwn) => putOwn()],
  ['arrives just before the put', (world, putOwn) => justBefore(world, writeTo(world), putOwn)],
])("an application's item that %s is never overwritten or deleted", async (_, stage) => {
  const own = { ...loginKey('a'), name: 'own' };
  const world = await seededWorld(logins());
  await stage(world, () => world.put(own));
  await world.after(world.put(ada));
  await world.after(world.remove(userKey('ada')));
  expect([await world.scan(), await causes(world)]).toEqual([[own], ['not-a-view']]);
});

test('a source whose values make no legal key loses its old view and is reported', async () => {
  const world = await seededWorld(logins(), [ada]);
  await world.after(world.update(userKey('ada'), { email: 'a#b' }));
  expect([await namesIn(world), await causes(world)]).toEqual([{}, ['illegal-view-key']]);
});

test('through a view, a copy refers to its source by something other than its key', async () => {
  const copies = { byEmail: { from: 'Login', to: 'Comment', fields: { authorName: 'name' }, onDelete: 'clear' } };
  const world = await seededWorld({ ...logins(), copies }, [ada, { ...commentKey(0), email: 'a' }]);
  await world.after(world.update(userKey('ada'), { name: 'Countess' }));
  expect((await world.get(commentKey(0))).authorName).toBe('Countess');
  await world.after(world.update(userKey('ada'), { email: 'b' }));
  expect((await world.get(commentKey(0))).authorName).toBeUndefined();
});

test('a deployment that changes the key of a view moves its items', async () => {
  const world = await seededWorld(logins(), [ada]);
  await world.switchTo(logins({}, { key: loginKey('{name|lower}') }));
  expect(await namesIn(world)).toEqual({ ada: 'Ada' });
});
