/** A cleanup takes only what its rule computes, and `undo` brings back all that it takes. */

import { describe, expect, test } from 'vitest';
import { JOURNAL_TABLE } from '../../lib/engine/undo/journal.js';
import { cleanUp } from '../../lib/ops/cleanup.js';
import { inMemory } from '../support/in-memory.js';
import { order, orderKey, orders, SUM, shop, userKey, users } from './orders.js';

const clean = (world, options = {}) => world.command((context) => cleanUp(context, { rule: 'r', ...options }));
const STATUS = { from: 'User', to: 'Order', fields: { status: 'status' } };

async function removed(rules, items, next = {}) {
  const world = await inMemory(shop(), items);
  await world.switchTo(shop(rules));
  await world.approve('r');
  await world.switchTo(shop(next));
  return world;
}

test("a cleanup after a rule over the application's attribute points to undo, and spares what the rule never wrote", async () => {
  const guests = order('guest', 1, { status: 'paid' });
  const items = [...users(12, { status: 'active' }), ...orders(12, () => ({ status: 'paid' })), guests];
  const world = await removed({ copies: { r: STATUS } }, items);
  const statuses = () => world.all('ORDER#').map(({ status }) => status);
  await world.after(world.update(orderKey(0), { status: 'shipped' }));

  expect(await clean(world)).toMatchObject({ cleared: 11, differing: 2, undoable: 12 });
  expect(statuses()).toEqual(['shipped', ...Array(11).fill(undefined), 'paid']);
  await world.undo('r');
  expect(statuses()).toEqual(['shipped', ...Array(12).fill('paid')]);
});

test('a copy that has gone out of date is taken only when that is asked for', async () => {
  const world = await removed({ copies: { r: STATUS } }, [...users(1, { status: 'active' }), order(0, 0)]);
  await world.after(world.update(userKey(0), { status: 'closed' }));
  expect(await clean(world)).toMatchObject({ cleared: 0, differing: 1, undoable: 0 });
  expect(await clean(world, { stale: true })).toMatchObject({ cleared: 1, differing: 0 });
  expect(world.get(orderKey(0))).toEqual(order(0, 0));
});

test('a cleanup of a rule that was held is refused', async () => {
  const world = await inMemory(shop(), [
    ...users(12, { status: 'a' }),
    ...orders(12, (i) => ({ status: i ? 'b' : 'a' })),
  ]);
  await world.switchTo(shop({ copies: { r: STATUS } }));
  await world.switchTo(shop());
  await expect(clean(world)).rejects.toThrow('was held');
});

describe.each([
  ['a copy', { copies: { r: STATUS } }],
  ['a copy in a list', { copies: { r: { ...STATUS, each: 'lines', ref: { userId: 'by' } } } }],
  ['a view', { views: { r: { from: 'Order', to: 'Row', fields: { total: 'total' } } } }],
  ['a sum', { aggregates: { r: SUM } }],
  ['a ranking', { aggregates: { r: { from: 'Order', to: 'User', field: 'most', max: 'total' } } }],
  ['a sum that creates its parents', { aggregates: { r: { ...SUM, to: 'Row', create: true } } }],
])('a cleanup of %s', (_, rules) => {
  const items = [...users(3, { status: 'active' }), ...orders(3, (i) => ({ lines: [{ by: `${i}` }] }))];

  test('leaves the table as it was without the rule, and undo brings all of it back', async () => {
    const world = await removed(rules, items);
    const before = world.all();
    await clean(world);
    expect(before).not.toEqual(world.all());
    expect(world.all()).toEqual((await inMemory(shop(), items)).all());
    await world.undo('r');
    expect(world.all()).toEqual(before);
  });

  test('takes nothing if the journal cannot be written', async () => {
    const world = await removed(rules, items);
    const before = world.all();
    const { carry } = world.cloud.weather;
    world.cloud.weather.carry = (request, effect) =>
      request.writes?.[0].table === JOURNAL_TABLE ? Promise.reject(new Error('No journal')) : carry(request, effect);
    await expect(clean(world)).rejects.toThrow('No journal');
    expect(world.all()).toEqual(before);
  });
});

describe('the parents that a wrong ref created', () => {
  const creating = (userId) => ({ r: { ...SUM, create: true, ref: { userId } } });
  const items = [...users(12), ...orders(12, (i) => ({ shopId: `s${i}` }))];
  const parents = (world) => world.all('PROFILE').length;

  test('go once the rule is removed, unless the application has added to them', async () => {
    const count = { n: { from: 'Order', to: 'User', field: 'stats.orders', count: true } };
    const world = await removed({ aggregates: { ...creating('shopId'), ...count } }, items, { aggregates: count });
    await world.after(world.update(userKey('s0'), { note: 'mine' }));
    expect(parents(world)).toBe(24);
    expect(await clean(world)).toMatchObject({ deleted: 11, cleared: 13 });
    expect([parents(world), world.get(userKey('s0')).note]).toEqual([13, 'mine']);
  });

  test('go once the ref is mended, and the parents that the rule needs stay', async () => {
    const world = await removed({ aggregates: creating('shopId') }, items, { aggregates: creating('userId') });
    await world.after(world.put(order('guest', 1)));
    expect(await clean(world)).toMatchObject({ deleted: 12, cleared: 0 });
    expect(world.all('PROFILE').map(({ spent }) => spent)).toEqual(Array(13).fill(5));
  });

  test('stay where their deletion would start a cascade', async () => {
    const cascade = { copies: { c: { from: 'User', to: 'Order', onDelete: 'delete' } } };
    const world = await removed({ aggregates: creating('shopId') }, items, cascade);
    expect([(await clean(world)).deleted, parents(world)]).toEqual([0, 24]);
  });
});

test('an attribute that is added between the read and the deletion is saved', async () => {
  const world = await removed({ views: { r: { from: 'Order', to: 'Row' } } }, [order(0, 0)]);
  const [row, { weather }] = [{ PK: 'ROW#0', SK: 'ROW' }, world.cloud];
  const { carry } = weather;
  weather.carry = (request, effect) => {
    if (request.table?.name === 'app' && request.writes?.[0].action === 'delete') world.update(row, { note: 'mine' });
    return carry(request, effect);
  };
  expect(await clean(world)).toMatchObject({ deleted: 1 });
  expect(await world.undo('r')).toMatchObject({ restored: 1, skipped: 0 });
  expect(world.get(row)).toMatchObject({ note: 'mine' });
});
