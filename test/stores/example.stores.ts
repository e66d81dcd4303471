/** The market example under the real `fanout dev`, with all three stores, and the commands that operate it. */

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { UpdateItemCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, test } from 'vitest';
import market from '../../examples/market/fanout.config.js';
import { fanout } from '../ops/operate.js';
import { eventually, runDev } from '../support/run-dev.js';
import { BY_HAND, withOpensearch, withValkey } from './by-hand.js';
import { startMongodb, startOpensearch, startValkey } from './servers.js';

const servers = {};
beforeAll(async () => {
  const starts = { search: startOpensearch, cache: startValkey, docs: startMongodb };
  await Promise.all(
    Object.entries(starts).map(async ([name, start]) => Object.assign(servers, { [name]: await start() })),
  );
});
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())));

test('an index, a leaderboard and profiles follow the table, and what is done to them by hand is found and mended', async () => {
  const stores = Object.entries(servers).flatMap(([name, { url }]) => ['--store', `${name}=${url}`]);
  const { client, table, folder, notes } = await runDev(
    'examples/market/fanout.config.ts',
    'examples/market/seed.jsonl',
    ...stores,
  );
  const app = table('app');
  const deployment = join(folder, 'local.json');
  const command = (...args) => fanout(...args, '--deployment', deployment);
  const audit = (...flags) => command('audit', '--checkpoints', folder, '--grace', '0', ...flags);
  const [search, docs] = [BY_HAND.opensearch(servers.search.url), BY_HAND.mongodb(servers.docs.url)];
  const cache = (use) => withValkey(servers.cache.url, use);
  const board = (country) => cache((valkey) => valkey.zrevrange(`top:${country}`, 0, -1, 'WITHSCORES'));
  const product = (key) => ({ collection: 'products', key });
  const seller = (key) => ({ collection: 'sellers', key });

  expect(await search.all(product())).toEqual(['p1']);
  expect(await board('uk')).toEqual(['ada', '30.5', 'bo', '12']);
  expect(await docs.get(seller('bo'))).toEqual({ name: 'Bo', address: { country: 'uk' } });

  await client.send(new UpdateItemCommand(JSON.parse(readFileSync('examples/market/change.json', 'utf8'))));
  await app.put({ PK: 'SELLER#bo', SK: 'SALE#3', total: 100 });
  await app.update({ PK: 'SELLER#bo', SK: 'PROFILE' }, { country: 'fr' });
  await app.update({ PK: 'PRODUCT#p2', SK: 'DETAILS' }, { listed: true });
  await eventually(() => search.get(product('p1'))).toEqual({ name: 'Brass kettle', price: 30.5, seller: 'Countess' });
  await eventually(() => search.all(product())).toEqual(['p1', 'p2']);
  await eventually(async () => [await board('uk'), await board('fr')]).toEqual([
    ['ada', '30.5'],
    ['bo', '112'],
  ]);
  await eventually(() => docs.get(seller('ada'))).toMatchObject({ name: 'Countess' });
  await eventually(async () => (await command('status', '--json')).json).toMatchObject({
    queued: 0,
    stores: { cache: { total: 0 } },
  });
  expect(await audit(...stores)).toMatchObject({ status: 0, stdout: expect.stringContaining('No drift.') });

  const next = join(folder, 'next.json');
  const shops = { ...market.mirrors.profiles, collection: 'shops' };
  const catalogue = { ...market.mirrors.catalogue, where: { name: 'Brass kettle' } };
  writeFileSync(next, JSON.stringify({ ...market, mirrors: { ...market.mirrors, catalogue, shops } }));
  const diff = async (...flags) => (await command('diff', '--config', next, '--json', ...flags)).json.changes;
  expect(await diff()).toMatchObject([
    { rule: 'catalogue', risks: ['It has no estimate without --store search=URL.'] },
    { rule: 'shops', risks: ['It has no estimate without --store docs=URL.'] },
  ]);
  expect(await diff(...stores)).toMatchObject([
    { rule: 'catalogue', estimate: { writes: 1, removals: 1 }, risks: ['Its backfill would remove values or items.'] },
    { rule: 'shops', estimate: { writes: 2, removals: 0, writeUnits: 0 }, risks: [] },
  ]);
  expect(await search.all(product())).toEqual(['p1', 'p2']);
  expect(await docs.all({ collection: 'shops' })).toEqual([]);
  const estimate = (...flags) => command('backfill', '--estimate', '--rule', 'profiles', '--json', ...flags);
  expect(await estimate(...stores)).toMatchObject({ json: { writes: 0 }, stderr: '' });
  expect(await estimate()).toMatchObject({ json: { writes: 2 }, stderr: expect.stringContaining('--store docs=URL') });

  // One missing, one stale, one stray that the mirror wrote, and one that is the application's.
  await withOpensearch(servers.search.url, (opensearch) => opensearch.delete({ index: 'products', id: 'p1' }));
  await docs.put(seller('ada'), { name: 'Wrong', address: { country: 'uk' } });
  await cache(async (valkey) => {
    await valkey.zadd('top:uk', 12, 'bo');
    await valkey.persist((await valkey.keys('_fanout:*top:uk*bo*'))[0]);
    await valkey.zadd('top:uk:weekly', 1, 'ada');
  });
  await search.put(product('theirs'), { name: 'By hand' });
  const found = await audit(...stores);
  expect(found.status).toBe(1);
  for (const line of [
    '"p1" in search/products is missing',
    '"ada" in docs/sellers is stale at name',
    '"bo" of "top:uk" in cache is stray',
    '"theirs" in search/products is an orphan',
  ])
    expect(found.stdout).toContain(line);
  expect((await command('explain', '{"PK":"SELLER#ada","SK":"PROFILE"}', ...stores)).stdout).toContain(
    'is stale at name',
  );
  expect(await audit()).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/catalogue.*--store search=URL/),
  });

  expect((await audit('--fix', '--json', ...stores)).json).toMatchObject({ fixed: 3, unfixed: 1 });
  expect(await search.all(product())).toEqual(['p1', 'p2', 'theirs']);
  expect(await audit('--fix', '--orphans', '--yes', ...stores)).toMatchObject({ status: 0 });
  expect(await search.all(product())).toEqual(['p1', 'p2']);
  expect([await board('uk'), await board('uk:weekly')]).toEqual([
    ['ada', '30.5'],
    ['ada', '1'],
  ]);

  await app.update({ PK: 'PRODUCT#p1', SK: 'DETAILS' }, { price: 'a secret' });
  await app.remove({ PK: 'PRODUCT#p2', SK: 'DETAILS' });
  await eventually(() => search.all(product())).toEqual(['p1']);
  await eventually(async () => (await command('dlq', 'list')).stdout).toContain('store-refused');
  expect((await command('dlq', 'replay', '--json', ...stores)).json).toMatchObject({ replayed: 0, failed: 1 });
  await app.update({ PK: 'PRODUCT#p1', SK: 'DETAILS' }, { price: 9 });
  expect((await command('dlq', 'replay', '--json')).json).toMatchObject({ replayed: 1 });
  await eventually(() => search.get(product('p1'))).toMatchObject({ price: 9 });
  expect(notes() + readFileSync(deployment, 'utf8')).not.toMatch(/hunter2|a secret/);
});
