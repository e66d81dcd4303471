import { marshall, unmarshall } from '@aws-sdk/util-dynamodb';
import { omit, range } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { RequestError } from '../../lib/engine/contracts/cause.js';
import { approve } from '../../lib/engine/rollout/trial.js';
import { setPaused } from '../../lib/engine/state/pause.js';
import { JOURNAL_TABLE } from '../../lib/engine/undo/journal.js';
import { cleanUp } from '../../lib/ops/cleanup.js';
import { undo } from '../../lib/ops/undo/undo.js';
import { compileMap } from '../../lib/rules/index.js';
import { idOfPlace } from '../simulation/cloud/memory-store.js';
import { inMemory } from '../support/in-memory.js';

const bare = {
  tables: { app: { partitionKey: 'PK', sortKey: 'SK' } },
  entities: { A: { key: { PK: 'A#{id}', SK: 'A' } } },
  stores: { search: { type: 'opensearch' } },
};
const plain = { from: 'A', store: 'search', collection: 'all', key: '{id}', fields: { name: 'name' } };
const mapWith = (options) => ({ ...bare, mirrors: { names: { ...plain, ...options } } });
const adopting = mapWith({ existing: 'adopt' });
const source = (id, name) => ({ PK: `A#${id}`, SK: 'A', ...(name && { name }) });
const THEIRS = { name: 'theirs', note: 'by hand' };

/** At rest under `map`, with sources named "Ada" and, under the first ids, the application's own documents. */
async function worldWith({ map = bare, sources = 1, foreign = 1, collection = 'all', presumed = false } = {}) {
  const world = await inMemory(
    map,
    range(sources).map((id) => source(id, 'Ada')),
  );
  const store = world.cloud.store('search');
  const at = (id) => ({ collection, key: String(id) });
  for (const place of range(foreign).map(at))
    store.entries.set(idOfPlace(place), { place, document: marshall(THEIRS), presumed });
  return {
    ...world,
    store,
    at,
    document: (id) => store.read(at(id)) && unmarshall(store.read(at(id)).document),
    causes: () => [...new Set(world.deadLetters().map(({ cause }) => cause))],
    /** Runs an operator's command under a map, with the store within reach. */
    async command(config, run) {
      const context = world.cloud.command(compileMap(config));
      const stores = world.cloud.command(compileMap(adopting)).stores;
      const [result] = await Promise.all([run({ ...context, stores }), world.after()]);
      return result;
    },
  };
}

const undoIn = (world, config, options) =>
  world.command(config, (context) => undo(context, { rule: 'names', ...options }));

describe("the application's document under a source's key", () => {
  test('stays through a backfill, a change and a deletion, and is named in the DLQ', async () => {
    const world = await worldWith({ sources: 2 });
    await world.switchTo(mapWith());
    expect([world.document(0), world.document(1), world.causes()]).toEqual([
      THEIRS,
      { name: 'Ada' },
      ['foreign-document'],
    ]);
    await world.after(world.put(source(0, 'Bo')));
    await world.after(world.remove(source(0)));
    expect(world.document(0)).toEqual(THEIRS);
  });

  test('is no fault where the mirror wants nothing there', async () => {
    const world = await worldWith();
    await world.switchTo(mapWith({ where: { name: 'Bo' } }));
    expect([world.document(0), world.causes()]).toEqual([THEIRS, []]);
  });

  test('holds an adopting mirror where there are many, until it is approved', async () => {
    const world = await worldWith({ sources: 20, foreign: 20 });
    await world.switchTo(adopting);
    await world.after(world.put(source(0, 'Bo')));
    expect(range(20).map(world.document)).toEqual(Array(20).fill(THEIRS));
    expect(JSON.stringify(world.logs)).toContain('it would replace documents that it did not write on 20 of 20 items');
    await world.command(adopting, (context) => approve(context, context.map.rules.get('names')));
    expect([world.document(0), world.document(19), world.causes()]).toEqual([{ name: 'Bo' }, { name: 'Ada' }, []]);
  });

  test('is not adopted while the journal cannot be written', async () => {
    const world = await worldWith();
    const { carry } = world.cloud.weather;
    world.cloud.weather.carry = (request, effect) =>
      request.writes?.some(({ table }) => table === JOURNAL_TABLE)
        ? Promise.reject(new RequestError('denied', 'No.'))
        : carry(request, effect);
    await world.switchTo(adopting);
    expect([world.document(0), world.causes()]).toEqual([THEIRS, ['denied']]);
  });

  test('costs an adopting mirror nothing once it is its own', async () => {
    const world = await worldWith();
    await world.switchTo(adopting);
    await world.after(world.put(source(0, 'Bo')));
    expect([world.document(0), world.writes(JOURNAL_TABLE), world.metric('Losses')]).toEqual([{ name: 'Bo' }, 1, 1]);
  });
});

describe('undo of an adoption', () => {
  test.each([
    ['nothing since', () => {}, THEIRS, {}],
    ['a change that the mirror wrote', (world) => world.put(source(0, 'Bo')), THEIRS, {}],
    ['a deletion that the mirror wrote', (world) => world.remove(source(0)), THEIRS, {}],
    [
      'an edit by hand',
      (world) => world.store.put(world.at(0), marshall({ name: 'new' })),
      { name: 'new' },
      { changed: 1 },
    ],
    ['a deletion by hand', (world) => world.store.put(world.at(0), undefined), undefined, { gone: 1 }],
  ])('after %s', async (_, since, expected, causes) => {
    const world = await worldWith();
    await world.switchTo(adopting);
    await world.after(since(world));
    await world.switchTo(bare);
    const before = world.document(0);
    const foreseen = await undoIn(world, bare, { dryRun: true });
    expect(world.document(0)).toEqual(before);
    const done = await undoIn(world, bare);
    expect([world.document(0), done.causes, foreseen]).toEqual([expected, causes, { ...done, dryRun: true }]);
    expect(await undoIn(world, bare)).toMatchObject({ restored: 0 });
  });

  test('brings back a document that the mirror deleted, since its source is not chosen', async () => {
    const world = await worldWith();
    await world.switchTo(mapWith({ existing: 'adopt', where: { name: 'Bo' } }));
    expect(world.document(0)).toBeUndefined();
    await world.switchTo(mapWith());
    await world.switchTo(bare);
    await undoIn(world, bare);
    expect(world.document(0)).toEqual(THEIRS);
  });

  test('waits until the mirror is paused or no longer adopts, and the document is then foreign again', async () => {
    const world = await worldWith();
    await world.switchTo(adopting);
    expect((await undoIn(world, adopting)).causes).toEqual({ 'would-recur': 1 });
    await world.command(adopting, (context) => setPaused(context, true, 'names'));
    expect(await undoIn(world, adopting, { dryRun: true })).toMatchObject({ restored: 1, pausedRules: ['names'] });
    await world.command(adopting, (context) => setPaused(context, false, 'names'));
    await world.switchTo(mapWith());
    expect(await undoIn(world, mapWith())).toMatchObject({ restored: 1 });
    await world.after(world.put(source(0, 'Bo')));
    expect([world.document(0), world.causes()]).toEqual([THEIRS, ['foreign-document']]);
  });
});

describe('a document with no proof, which looks like the work of an earlier release', () => {
  function asReleased({ state }) {
    const item = state.get({ pk: 'rules', sk: 'names' });
    state.put({ ...item, json: JSON.stringify(omit(JSON.parse(item.json), ['released'])) });
  }
  const changed = mapWith({ fields: { title: 'name' } });

  test.each([
    ['is its own where that release ran the mirror', mapWith(), mapWith(), 'all', { name: 'Bo' }],
    ['stays so when the mirror changes', mapWith(), changed, 'all', { title: 'Bo' }],
    ['is not in a collection that the mirror gets later', mapWith(), mapWith({ collection: 'new' }), 'new', THEIRS],
    ['is not where that release only observed', mapWith({ mode: 'observe' }), mapWith(), 'all', THEIRS],
  ])('%s', async (_, map, next, collection, expected) => {
    const world = await worldWith({ map, collection, presumed: true });
    asReleased(world);
    await world.wait(60);
    await world.switchTo(next);
    await world.after(world.put(source(0, 'Bo')));
    expect([world.document(0), world.writes(JOURNAL_TABLE)]).toEqual([expected, 0]);
  });

  test('is foreign to a new mirror, however often that changes', async () => {
    const world = await worldWith({ presumed: true });
    for (const map of [mapWith(), changed]) await world.switchTo(map);
    expect(world.document(0)).toEqual(THEIRS);
  });

  test('is cleaned up only where it has a source', async () => {
    const world = await worldWith({ map: mapWith(), foreign: 2, presumed: true });
    asReleased(world);
    await world.switchTo(bare);
    await world.command(bare, (context) => cleanUp(context, { rule: 'names' }));
    expect([world.document(0), world.document(1)]).toEqual([undefined, THEIRS]);
  });
});

test('cleanup leaves the documents that a deployed mirror now keeps', async () => {
  const world = await worldWith({ map: mapWith(), foreign: 0 });
  const next = { ...bare, mirrors: { titles: { ...plain, fields: { title: 'name' } } } };
  await world.switchTo(next);
  expect(await world.command(next, (context) => cleanUp(context, { rule: 'names' }))).toMatchObject({
    deleted: 0,
    kept: 1,
  });
  expect(world.document(0)).toEqual({ title: 'Ada' });
});

test('existing takes only its two words, and its default is the same rule', () => {
  const fingerprintOf = (options) => compileMap(mapWith(options)).rules.get('names').fingerprint;
  expect(fingerprintOf({ existing: 'refuse' })).toBe(fingerprintOf());
  expect(fingerprintOf({ existing: 'adopt' })).not.toBe(fingerprintOf());
  expect(() => fingerprintOf({ existing: 'adpot' })).toThrow('mirrors.names.existing');
});
