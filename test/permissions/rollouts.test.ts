/** What the roles need when a map changes. Here IAM's refusals are real. */

import { writeFileSync } from 'node:fs';
import { range } from 'es-toolkit';
import { beforeAll, expect, test } from 'vitest';
import { bundleHandlers } from '../../scripts/build/bundle-handlers.js';
import { Cloud } from './cloud.js';
import { grantedAndNotUsed, neededAndNotGranted } from './verdict.js';

beforeAll(bundleHandlers);

const keys = { partitionKey: 'PK' };
const shop = (rules, sources = ['users']) => ({
  tables: Object.fromEntries(['orders', ...sources].map((name) => [name, keys])),
  entities: {
    Order: { table: 'orders', key: { PK: '{orderId}' } },
    ...Object.fromEntries(sources.map((table) => [table, { table, key: { PK: '{id}' } }])),
  },
  ...rules,
});
const owner = (more) => ({
  copies: { owner: { from: 'users', to: 'Order', ref: { id: 'userId' }, fields: { name: 'name' }, ...more } },
});

async function start(config, name) {
  const cloud = await Cloud.start();
  cloud.enforces = true;
  const deploy = (next, seed) => cloud.deploy(() => ({ config: next }), seed);
  await deploy(config, async () => {
    await cloud.table('users').put({ PK: 'ada', name: 'Ada' });
    await cloud.table('orders').put(...range(12).map((id) => ({ PK: String(id), userId: 'ada', ...name })));
  });
  const names = async () => [...new Set((await cloud.table('orders').scan()).map((order) => order.name))];
  return { cloud, deploy, names };
}

test('a held rule is approved, and undone after it was rolled back to observe mode', async () => {
  const { cloud, deploy, names } = await start(shop(owner()), { name: 'typed by hand' });
  // This work is parked.
  await cloud.with('handled', () => cloud.table('orders').put({ PK: '12', userId: 'ada', name: 'typed by hand' }));
  expect(await names()).toEqual(['typed by hand']);
  await cloud.with('handled', () => cloud.fanout('approve', '--rule', 'owner', '--yes'));
  expect(await names()).toEqual(['Ada']);

  await deploy(shop(owner({ mode: 'observe' })));
  await cloud.with('handled', () => cloud.fanout('undo', '--rule', 'owner', '--yes'));
  expect(await names()).toEqual(['typed by hand']);
  expect(await neededAndNotGranted(cloud)).toEqual([]);
});

test('a removed rule is cleaned up after, and the cleanup undone, on tables that no rule names', async () => {
  const { cloud, deploy, names } = await start(shop(owner()));
  writeFileSync(cloud.mapFile, JSON.stringify(shop()));
  expect(await cloud.fanout('diff')).toMatchObject({ changes: [{ change: 'removed' }] });
  await deploy(shop());
  expect(await cloud.fanout('cleanup', '--rule', 'owner', '--yes')).toMatchObject({ cleared: 12 });
  await cloud.fanout('undo', '--rule', 'owner', '--yes');
  expect(await names()).toEqual(['Ada']);
  expect(await neededAndNotGranted(cloud)).toEqual([]);
});

test.each([
  ['that no rule names any more', ['users', 'people']],
  ['that has left the map', ['people']],
])('a rule whose earlier definition read a table %s is rolled out, and can be undone', async (_, sources) => {
  const { cloud, deploy, names } = await start(shop(owner()));
  const seed = () => cloud.table('people').put({ PK: 'ada', name: 'Countess' });
  await deploy(shop(owner({ from: 'people' }), sources), seed);
  expect(await names()).toEqual(['Countess']);
  await cloud.fanout('pause');
  await cloud.fanout('undo', '--rule', 'owner', '--yes');
  expect(await names()).toEqual(['Ada']);
});

test('handlers whose addresses do not fit in their environment may read them from the secret', async () => {
  const spare = range(18).map((i) => `table${i}`.padEnd(60, 'x'));
  const { cloud, names } = await start(shop(owner(), ['users', ...spare]));
  await cloud.with('handled', () => cloud.table('users').put({ PK: 'ada', name: 'Countess' }));
  expect(await names()).toEqual(['Countess']);
  expect(cloud.template.all('SecretsManager::Secret')).toHaveLength(1);
  expect(await neededAndNotGranted(cloud)).toEqual([]);
  expect((await grantedAndNotUsed(cloud)).filter((grant) => grant.includes('secretsmanager:'))).toEqual([]);
});
