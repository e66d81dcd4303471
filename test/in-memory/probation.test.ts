/** Losses that come after a wrong rule's backfill, or by way of another rule. */

import { describe, expect, test } from 'vitest';
import { setPaused } from '../../lib/engine/state/pause.js';
import { inMemory } from '../support/in-memory.js';
import { copying, customer, orderKey, orders, shop } from '../support/shop.js';

const wrong = copying({ fields: { status: 'status' } });
const statuses = (world) => world.all('ORDER#').map(({ status }) => status);

describe('after a rollout that took something,', () => {
  test('what the application writes, and the rule overwrites, comes back with undo', async () => {
    const world = await inMemory(shop(), [customer('ada'), ...orders(2)]);
    await world.switchTo(wrong);
    await world.after(world.update(orderKey(1), { status: 'refunded' }), world.put({ ...orderKey(2), status: 'new' }));
    expect(statuses(world)).toEqual(['active', 'active', 'active']);
    await world.switchTo(shop());
    await world.undo('orderState');
    expect(statuses(world)).toEqual(['shipped', 'refunded', 'new']);
  });

  test('so does what it takes again, where it is resumed too early', async () => {
    const world = await inMemory(shop(), [customer('ada'), ...orders(2)]);
    await world.switchTo(wrong);
    await world.command((context) => setPaused(context, true));
    await world.wait(20);
    const restoring = world.undo('orderState');
    world.cloud.clock.after(60_000, () => setPaused(world.cloud.command(world.map()), false));
    expect(await restoring).toMatchObject({ restored: 2 });
    expect(statuses(world)).toEqual(['active', 'active']);
    await world.switchTo(shop());
    await world.undo('orderState');
    expect(statuses(world)).toEqual(['shipped', 'paid']);
  });

  test('so does an adopted row that goes with its source', async () => {
    const rows = { entities: { ...shop().entities, Row: { key: { PK: 'ROWS', SK: 'ROW#{orderId}' } } } };
    const view = { from: 'Order', to: 'Row', fields: { status: 'status' }, existing: 'adopt' };
    const own = [0, 1].map((id) => ({ PK: 'ROWS', SK: `ROW#0000${id}`, status: id ? 'paid' : 'by hand' }));
    const world = await inMemory(shop(rows), [...orders(2), ...own]);
    await world.switchTo(shop({ ...rows, views: { rows: view } }));
    await world.after(world.remove(orderKey(0)), world.remove(orderKey(1)));
    expect(world.all()).toEqual([]);
    await world.switchTo(shop(rows));
    await world.undo('rows');
    expect(world.all()).toMatchObject(own);
  });

  test('the saving ends when the journal would have forgotten the first losses', async () => {
    const settings = { undoDays: 1 };
    const world = await inMemory(shop({ settings }), [customer('ada'), ...orders(2)]);
    await world.switchTo({ ...wrong, settings });
    await world.wait(86_400);
    const saved = world.journal();
    await world.after(world.put(customer('ada', { status: 'gold' })));
    expect([statuses(world), world.journal()]).toEqual([['gold', 'gold'], saved]);
  });
});

test('a price that a wrong definition rewrote, and that was frozen before the rollback, comes back with undo', async () => {
  const pricing = (price) => copying({ fields: { price }, while: { status: 'cart' } });
  const carts = orders(20, () => ({ status: 'cart', price: 100 }));
  const world = await inMemory(pricing('price'), [customer('ada', { price: 100, cost: 60 }), ...carts]);
  await world.switchTo(pricing('cost'));
  await world.after(...carts.slice(0, 15).map(({ PK, SK }) => world.update({ PK, SK }, { status: 'paid' })));
  await world.switchTo(pricing('price'));
  expect(await world.undo('orderState')).toMatchObject({ restored: 15, skipped: 0 });
  expect(new Set(world.all('ORDER#').map(({ price }) => price))).toEqual(new Set([100]));
  expect(world.holds()).toEqual([]);
});

test('a rollback is not held for values that the wrong definition left behind its sources', async () => {
  const named = (path) => copying({ fields: { buyer: path } });
  const world = await inMemory(named('name'), [customer('ada'), ...orders(20)]);
  await world.switchTo(named('status'));
  world.cloud.database.seed('app', { ...world.getRaw({ PK: 'USER#ada', SK: 'PROFILE' }), status: { S: 'gold' } });
  await world.switchTo(named('name'));
  expect([world.holds(), world.all('ORDER#')]).toEqual([[], orders(20, () => ({ buyer: 'ada' }))]);
});

test('a held definition does not vouch for the next', async () => {
  const world = await inMemory(shop(), [customer('ada'), ...orders(20)]);
  await world.switchTo(wrong);
  await world.switchTo(copying({ fields: { status: 'name' } }));
  expect(world.all('ORDER#')).toEqual(orders(20));
});

describe('a change that makes another rule', () => {
  test('shorten a time to live is held, and the other rule saves the items', async () => {
    const chain = (path) =>
      shop({
        copies: {
          up: { from: 'User', to: 'User', fields: { keepUntil: { expr: `${path} + 86400` } } },
          down: { from: 'User', to: 'Order', fields: { expiresAt: 'keepUntil' } },
        },
      });
    const world = await inMemory(chain('planEnd'), [
      customer('ada', { planStart: 1.8e9, planEnd: 2e9 }),
      ...orders(20),
    ]);
    await world.wait(7200);
    const items = world.all('ORDER#');
    await world.switchTo(chain('planStart'));
    expect(world.holds()).toEqual([expect.stringContaining('would make down delete or expire 20 of 20 Order items')]);
    expect(world.all('ORDER#')).toEqual(items);

    await world.approve('up');
    await world.after(...items.map(({ PK, SK }) => world.remove({ PK, SK })));
    await world.switchTo(chain('planEnd'));
    expect(await world.undo('up')).toMatchObject({ dependents: ['down'] });
    await world.undo('down');
    expect(world.all('ORDER#')).toEqual(items);
  });

  test("delete a view's items that hold the application's notes is held", async () => {
    const chain = (path) =>
      shop({
        entities: { ...shop().entities, Row: { key: { PK: 'ROWS', SK: 'ROW#{orderId}' } } },
        copies: { up: { from: 'User', to: 'Order', fields: { tier: path } } },
        views: { rows: { from: 'Order', to: 'Row', where: { tier: 'gold' } } },
      });
    const world = await inMemory(chain('tier'), [customer('ada', { tier: 'gold' }), ...orders(20)]);
    await world.after(...world.all('ROWS').map(({ PK, SK }) => world.update({ PK, SK }, { note: 'mine' })));
    await world.switchTo(chain('status'));
    expect(world.holds()).toEqual([expect.stringContaining('would make rows delete or expire 20 of 20 Row items')]);
    expect(world.all('ROWS')).toHaveLength(20);
  });
});
