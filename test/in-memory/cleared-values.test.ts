/** What `onDelete` clears is a loss once no source could give it again. */

import { expect, test } from 'vitest';
import { inMemory } from '../support/in-memory.js';
import { copying, customer, orders } from '../support/shop.js';

const ADA = { PK: 'USER#ada', SK: 'PROFILE' };
const mapOf = (onDelete, user = {}) => copying({ fields: { buyer: 'name' }, onDelete }, user);
const ORDERS = orders(30, () => ({ buyer: 'ada' }));

test.each([['clear'], [{ set: { buyer: 'deleted' } }]])('%j is undone after a rollback', async (onDelete) => {
  const world = await inMemory(mapOf(onDelete), [customer('ada'), ...ORDERS]);
  await world.after(world.remove(ADA));
  expect(world.all().filter(({ buyer }) => buyer === 'ada')).toEqual([]);
  expect(await world.undo('orderState')).toMatchObject({ restored: 0, causes: { 'source-missing': 30 } });
  await world.switchTo(mapOf('keep'));
  expect(await world.undo('orderState')).toMatchObject({ restored: 30, skipped: 0 });
  expect(world.all()).toEqual(ORDERS);
});

test('nothing is saved of a source that is only marked as deleted, and so still has its values', async () => {
  const world = await inMemory(mapOf('clear', { deletedWhen: { status: 'closed' } }), [customer('ada'), ...ORDERS]);
  await world.after(world.update(ADA, { status: 'closed' }));
  expect([world.all('ORDER#'), world.journal()]).toEqual([orders(30), []]);
});

test('a rename beside an element that was cleared earlier is no loss', async () => {
  const map = copying({ each: 'lines', ref: { userId: 'seller' }, fields: { name: 'name' }, onDelete: 'clear' });
  const items = orders(1, () => ({ lines: [{ seller: 'ada' }, { seller: 'bob' }] }));
  const world = await inMemory(map, [customer('ada'), customer('bob'), ...items]);
  await world.after(world.remove(ADA));
  await world.after(world.put(customer('bob', { name: 'Rob' })));
  expect(world.all('ORDER#')[0].lines).toEqual([{ seller: 'ada' }, { seller: 'bob', name: 'Rob' }]);
  expect(world.journal()).toHaveLength(1);
});
