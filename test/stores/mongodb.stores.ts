import { range } from 'es-toolkit';
import { expect, test } from 'vitest';
import { withMongodb } from './by-hand.js';
import { contractCases } from './contract.js';
import { storeFixture, TICKET } from './fixture.js';
import { mirrorCases, mirrorWorld, source } from './mirror-cases.js';
import { startMongodb } from './servers.js';

const document = { name: { S: 'a' } };

const the = storeFixture('mongodb', startMongodb, { tls: true });
const { at, put, write } = the;
const hand = (use) => withMongodb(the.server.url, use);
const index = (key, options) => hand((db) => db.collection(the.region.collection).createIndex(key, options));

contractCases(the);
mirrorCases(the);

test.each([
  ['has a collation', { collation: { locale: 'en', strength: 2 } }],
  ['is capped', { capped: true, size: 4096 }],
  ['is of the type view', { viewOn: 'other', pipeline: [] }],
  ['is of the type timeseries', { timeseries: { timeField: 'at' } }],
])('a collection that %s is neither written nor believed', async (problem, options) => {
  await hand((db) => db.createCollection(the.region.collection, options));
  const unfit = { reason: 'store-unfit', message: expect.stringMatching(`${problem}.* Give the mirror a plain`) };
  await expect(write(put('aB3', 1, 'a'), put('Ab3', 1, 'b'))).rejects.toMatchObject(unfit);
  await expect(the.store.read([at('aB3')])).rejects.toMatchObject(unfit);
  await expect(the.listed()).rejects.toMatchObject(unfit);
  expect(await the.hand.all(the.region)).toEqual([]);
});

test('a point that a 2d index cannot take is refused alone', async () => {
  await index({ point: '2d' });
  const point = (key) => ({ ...put(key, 1), document: { point: { L: [{ N: key === 2 ? '500' : '1' }, { N: '1' }] } } });
  expect(await write(...range(5).map(point))).toEqual([true, true, 'store-refused', true, true]);
  expect(await the.hand.all(the.region)).toEqual([0, 1, 3, 4].map((key) => at(key).key));
});

test('documents exchange unique values in one call, and one alone is told of its rival', async () => {
  await index({ name: 1 }, { unique: true, collation: { locale: 'en', strength: 2 } });
  await write(put('a', 1, 'x'), put('b', 1, 'y'));
  expect(await the.store.write([put('a', 2, 'Y')])).toMatchObject([{ reason: 'store-refused', rivals: [at('b')] }]);
  expect(await write(put('a', 2, 'Y'), put('b', 2, 'X'))).toEqual([true, true]);
  expect(await write(put('c', 3, 'x'), put('b', 3, 'X'))).toEqual(['store-refused', true]);
  expect([await the.hand.get(at('a')), await the.hand.get(at('b'))]).toEqual([{ name: 'Y' }, { name: 'X' }]);
});

test('sources that pass unique values round are all written, though a job names only one', async () => {
  await index({ name: 1 }, { unique: true });
  const world = await mirrorWorld(the);
  await world.put(source(1, 'x'), source(2, 'y'), source(3, 'z'));
  await world.behindItsBack(() => world.put(source(2, 'z'), source(3, 'x')));
  await world.put(source(1, 'y'));
  await world.settled();
  expect(await Promise.all([1, 2, 3].map((key) => the.hand.get(at(key))))).toEqual(
    ['y', 'z', 'x'].map((name) => ({ name })),
  );
  expect(await world.causes()).toEqual([]);
});

test('makes its collections outside the transaction, and keeps no cursor within it, as DocumentDB needs', async () => {
  await hand((db) => db.command({ profile: 2 }));
  await write(...range(150).map((key) => put(key, 1, 'a')));
  await write(...range(150).map((key) => put(key, 2, 'b')));
  await hand((db) => db.command({ profile: 0 }));
  const seen = await hand((db) => db.collection('system.profile').find().toArray());
  const creations = seen.filter(({ command }) => command.create === the.region.collection);
  expect(creations.map(({ command }) => command.txnNumber)).toEqual([undefined]);
  expect(seen.filter(({ op }) => op === 'getmore')).toEqual([]);
});

test('a name that BSON cannot hold, and a clash in a unique index, are refused alone', async () => {
  await withMongodb(the.server.url, (db) => db.collection('unique').createIndex({ name: 1 }, { unique: true }));
  const documents = [document, { name: { M: { 'a\u0000': { S: 'x' } } } }, document, { name: { S: 'b' } }];
  const results = await the.store.write(
    documents.map((document, i) => ({ place: { collection: 'unique', key: `${i}` }, ticket: TICKET, document })),
  );
  expect(results.map((result) => result.reason ?? result)).toEqual([true, 'store-refused', 'store-refused', true]);
});

test('a URL without a database is refused, and so is a server without transactions', async () => {
  expect((await the.writeAt(the.server.url.replace('/app', '/?w=1'))).message).toBe('The URL must name a database.');
  const alone = await startMongodb({ replicaSet: false });
  expect((await the.writeAt(alone.url).finally(alone.stop)).message).toMatch(/must be a replica set/);
});
