/** What the commands say of items that look like a view's, and that no rule keeps. */

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fanout, operate } from './operate.js';

const order = (id) => ({ PK: `ORDER#${id}`, SK: 'O', status: 'open' });
const rowKey = (id) => ({ PK: 'STATUS#open', SK: `${id}` });
const table = { partitionKey: 'PK', sortKey: 'SK' };

const shop = (name, rowsIn = 'app') => ({
  tables: { app: table, other: table },
  entities: {
    Order: { table: 'app', key: { PK: 'ORDER#{orderId}', SK: 'O' } },
    Row: { table: rowsIn, key: { PK: 'STATUS#{status}', SK: '{orderId}' } },
    Summary: { table: 'app', key: { PK: 'STATUS#{status}', SK: 'SUMMARY' } },
  },
  views: name ? { [name]: { from: 'Order', to: 'Row' } } : {},
});

const audit = (world, ...args) => world.fanout('audit', '--checkpoints', world.path('kept'), '--grace', '0', ...args);

test("an unmarked item of a view's entity fails the audit, and is not deleted even by a fix", async () => {
  const world = await operate(shop('byStatus'));
  const _fanout = { v: 1, rule: 'byStatus', source: { PK: 'ORDER#1', SK: 'O' } };
  await world.put(order(1), { ...rowKey(1), _fanout }, rowKey('SUMMARY'), { PK: 'INVOICE#1', SK: 'I', _fanout });
  await world.settled();
  expect(await audit(world)).toMatchObject({ status: 0, stdout: expect.stringContaining('No drift.') });

  await world.put(rowKey(2), { ...rowKey(3), _fanout }, { ...rowKey(4), _fanout: { ..._fanout, key: rowKey(1) } });
  const { status, stdout } = await audit(world, '--fix', '--out', world.path('out'));
  expect([status, (await world.scan()).length]).toEqual([1, 7]);
  expect(stdout).toMatch(/Not kept by byStatus: 3 items in app.*Delete those/s);
  expect(readFileSync(world.path('out'), 'utf8').match(/"unmarked"/g)).toHaveLength(3);
});

test.each([
  ['removed', shop(undefined, 'other')],
  ['moved to another table', shop('byStatus')],
])('the items of a view that was %s fail the audit, in a table that no rule uses', async (_, next) => {
  const world = await operate(shop('byStatus', 'other'));
  await world.put(order(1));
  await world.settled();
  await world.deploy(next);
  await world.settled();
  expect(await audit(world, '--json')).toMatchObject({
    status: 1,
    json: { strays: [{ status: 'left-behind', rule: 'byStatus', table: 'other', count: 1, samples: [rowKey(1)] }] },
  });
});

test("a fix deletes what a rule that is gone left in a view's entity", async () => {
  const world = await operate(shop('byStatus'));
  const _fanout = { v: 1, rule: 'old', source: { PK: 'ORDER#1', SK: 'O' }, key: rowKey(1) };
  await world.behindItsBack(() => world.put({ ...rowKey(1), _fanout }));
  expect(await audit(world, '--json')).toMatchObject({ status: 1, json: { stale: 1, strays: [] } });
  await world.put(order(2));
  await world.settled();
  expect([(await audit(world, '--fix')).status, await world.get(rowKey(1))]).toEqual([0, undefined]);
});

test('before a view is deployed over unmarked items, every command says that they would be dead letters', async () => {
  const world = await operate(shop());
  const items = [order(1), rowKey(1)];
  await world.put(...items);
  const { tables, entities, views } = shop('byStatus');
  const config = ['--config', world.save('map.json', { tables: { app: tables.app }, entities, views })];
  const dry = ['--table', `app=${world.name}`, ...config];

  const { status, stdout } = await audit(world, ...dry);
  expect([status, stdout]).toEqual([1, expect.stringMatching(/would make dead letters.*Delete those/s)]);
  expect(stdout).not.toContain('would write');
  expect((await world.fanout('backfill', '--estimate', ...dry)).stdout).toContain('1 item cannot be written');
  const checked = await fanout('check', ...config, '--data', world.save('items.json', items), '--json');
  expect(checked.json.findings.map(({ code }) => code)).toEqual(['data.unwritable']);
});
