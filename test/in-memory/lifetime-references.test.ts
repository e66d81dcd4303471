/** A lifetime count through changes of its `ref`. */

import { expect, test } from 'vitest';
import { inMemory } from '../support/in-memory.js';
import { order, orderKey, shop, userKey, users } from './orders.js';

const by = (userId, rest = {}) =>
  shop({ aggregates: { n: { from: 'Order', to: 'User', field: 'n', count: 'ever', ref: { userId }, ...rest } } });
const bought = (id, buyer, rest = {}) => order('x', id, { buyer, seller: '0', ...rest });
const counts = (world) => [0, 1, 2].map((id) => world.get(userKey(id)).n);

/** User 1 has had four orders: one is deleted, and the application has moved one to user 2. */
async function withHistory(map = by('buyer')) {
  const world = await inMemory(map, [...users(3), ...[1, 2, 3, 4].map((id) => bought(id, '1'))]);
  await world.after(world.remove(orderKey('x', 1)), world.update(orderKey('x', 2), { buyer: '2' }));
  expect(counts(world)).toEqual([0, 4, 0]);
  return world;
}

test.each([
  ['at once', []],
  ['by way of a plain count', [by('buyer', { count: true })]],
  [
    'by way of a sum',
    [shop({ aggregates: { n: { from: 'Order', to: 'User', field: 'n', sum: 'total', ref: { userId: 'seller' } } } })],
  ],
])('a wrong ref that is rolled back %s leaves the counts right, history and all', async (_, between) => {
  const world = await withHistory();
  await world.switchTo(by('seller'));
  await world.after(world.put(bought(5, '2'), bought(6, '2')), world.remove(orderKey('x', 3)));
  for (const map of [...between, by('buyer')]) await world.switchTo(map);
  expect([counts(world), world.deadLetters()]).toEqual([[0, 4, 2], []]);
  await world.undo('n');
  expect(counts(world)).toEqual([0, 4, 2]);
});

test('a child that has left where since it came under a wrong ref goes to its right parent', async () => {
  const open = { where: { total: 5 } };
  const world = await withHistory(by('buyer', open));
  await world.switchTo(by('seller', open));
  await world.after(world.put(bought(5, '2')));
  await world.after(world.update(orderKey('x', 5), { total: 6 }));
  await world.switchTo(by('buyer', open));
  expect(counts(world)).toEqual([0, 4, 1]);
});

test('a ref that leads where the last one did moves no child', async () => {
  const world = await withHistory();
  await world.switchTo(by('{buyer}'));
  expect(counts(world)).toEqual([0, 4, 0]);
});

test('a child that release 0.1.0 counted stays where it is', async () => {
  const world = await withHistory();
  for (const { pk, sk, places } of world.state.scan())
    if (places) world.state.update({ pk, sk }, { places: undefined });
  for (const map of [by('seller'), by('buyer')]) {
    await world.switchTo(map);
    expect(counts(world)).toEqual([0, 4, 0]);
  }
});

test('a figure above any that the rule has reached is still not lowered', async () => {
  const world = await withHistory();
  await world.after(world.update(userKey(1), { n: 5 }));
  for (const map of [by('seller'), by('buyer')]) await world.switchTo(map);
  expect(counts(world)).toEqual([0, 5, 0]);
  expect(world.deadLetters()[0]).toMatchObject({ cause: 'higher-count' });
});
