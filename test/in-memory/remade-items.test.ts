/** `undo` of a view's item that was made once, deleted, and made anew from its source as that is now. */

import { expect, test } from 'vitest';
import { inMemory } from '../support/in-memory.js';
import { entryKey, follow, post, postKey, timeline } from '../support/timeline.js';
import { order, orderKey, shop } from './orders.js';

const ROW = { PK: 'ROW#0', SK: 'ROW' };

async function remade(once) {
  const world = await inMemory(shop({ views: { r: { from: 'Order', to: 'Row', fields: { total: 'total' }, once } } }));
  await world.after(world.put(order(0, 0, { total: 7 })));
  await world.after(world.update(ROW, { note: 'mine' }));
  await world.after(world.remove(orderKey(0)));
  await world.after(world.put(order(0, 0, { total: 9 })));
  expect(world.get(ROW).total).toBe(9);
  return world;
}

test.each([
  ['gets back the fields that it was first made with', true, 7],
  ['keeps its current fields without once', false, 9],
])('an item that is made again %s', async (_, once, total) => {
  const world = await remade(once);
  expect(await world.undo('r')).toMatchObject({ restored: 1, skipped: 0 });
  expect(world.get(ROW)).toMatchObject({ total, note: 'mine' });
});

test('a field that the application has written since stays, and is reported', async () => {
  const world = await remade(true);
  await world.after(world.update(ROW, { total: 1 }));
  expect(await world.undo('r')).toMatchObject({ restored: 1, causes: { changed: 1 } });
  expect(world.get(ROW)).toMatchObject({ total: 1, note: 'mine' });
});

test("a feed's entry gets them back too", async () => {
  const world = await inMemory(timeline({ once: true }), [follow('bob')]);
  await world.after(world.put(post(1)));
  await world.after(world.remove(postKey(1)));
  await world.after(world.put(post(1, { title: 'New' })));
  expect(world.get(entryKey('bob', 1)).title).toBe('New');
  expect(await world.undo('timeline')).toMatchObject({ restored: 1, skipped: 0 });
  expect(world.get(entryKey('bob', 1)).title).toBe('T1');
});
