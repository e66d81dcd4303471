/** `undo` restores a list, a set or a map element by element once the application has changed it. */

import { expect, test } from 'vitest';
import { inMemory } from '../support/in-memory.js';
import { copying, customer, orderKey, shop } from '../support/shop.js';

const KEY = orderKey(0);
const line = (seller, status, rest = {}) => ({ seller, status, ...rest });
const [A, B, C] = [line('ada', 'a'), line('bob', 'b'), line('eve', 'c')];
const [WRONG_A, WRONG_B] = [line('ada', 'active'), line('bob', 'active')];
const EACH = { each: 'lines', ref: { userId: 'seller' } };
const OVERWRITES = { ...EACH, fields: { status: 'status' } };
const CASCADES = { ...EACH, onDelete: 'delete' };
const BY_KEY = { ref: { userId: '@key' } };

/** Runs the rule, deletes ada under it, and rolls it back. */
async function afterRule(rule, lines, meanwhile = (_world) => {}) {
  const world = await inMemory(shop(), [...['ada', 'bob', 'eve'].map((id) => customer(id)), { ...KEY, lines }]);
  await world.switchTo(copying(rule));
  await world.after(meanwhile(world));
  await world.after(world.remove({ PK: 'USER#ada', SK: 'PROFILE' }));
  await world.switchTo(shop());
  return world;
}

/** The rule, the collection at first, as the application leaves it, and after `undo`, and whether some is skipped. */
test.each([
  ['a reversed list', OVERWRITES, [A, B], [WRONG_B, WRONG_A], [B, A], 0],
  ['a longer list', OVERWRITES, [A, B], [C, WRONG_A, WRONG_B], [C, A, B], 0],
  ['a shorter list', OVERWRITES, [A, B], [WRONG_B], [B], 1],
  ['an element that was written since', OVERWRITES, [A, B], [line('ada', 'x'), WRONG_B], [line('ada', 'x'), B], 1],
  ['two elements that were alike', OVERWRITES, [A, A], [C, WRONG_A, WRONG_A], [C, A, A], 0],
  ['two elements that were made alike', OVERWRITES, [A, line('ada', 'x'), B], [WRONG_B, WRONG_A], [B, WRONG_A], 1],
  ['an element that has got a double', OVERWRITES, [A], [WRONG_A, WRONG_A], [WRONG_A, WRONG_A], 1],
  ['a deleted element', CASCADES, [B, A], [B, C], [B, A, C], 0],
  ['two deleted elements that were alike', CASCADES, [A, B, A], [B, C], [A, B, A, C], 0],
  ['a deleted element that is there again', CASCADES, [A, B], [B, A], [B, A], 0],
  ['a deleted element whose source is there again', CASCADES, [A, B], [B, WRONG_A], [B, WRONG_A], 1],
  ['a list that was removed', CASCADES, [A, B], undefined, undefined, 1],
  ['a set', { ...CASCADES, ref: { userId: '@value' } }, new Set(['ada']), new Set(['eve']), new Set(['ada', 'eve']), 0],
  ['a map', { ...OVERWRITES, ...BY_KEY }, { ada: A, bob: B }, { bob: WRONG_B, x: WRONG_A }, { bob: B, x: WRONG_A }, 1],
  ['a deleted entry', { ...CASCADES, ...BY_KEY }, { ada: A, bob: B }, { eve: C }, { ada: A, eve: C }, 0],
  ['a deleted entry whose key is taken', { ...CASCADES, ...BY_KEY }, { ada: A }, { ada: C }, { ada: C }, 1],
  ['a list that is one value', { fields: { lines: 'name' } }, [A], [C], [C], 1],
])('%s', async (_, rule, lines, changed, restored, skipped) => {
  const world = await afterRule(rule, lines);
  await world.after(world.update(KEY, { lines: changed }));
  for (const _again of [false, true]) {
    expect(await world.undo('orderState')).toMatchObject({ skipped });
    expect(world.get(KEY).lines).toEqual(restored);
  }
});

test('an element that the wrong rule has written again comes back', async () => {
  const world = await afterRule(OVERWRITES, [A, B], ({ put }) => put(customer('bob', { status: 'gold' })));
  await world.after(world.update(KEY, { lines: world.get(KEY).lines.toReversed() }));
  expect(await world.undo('orderState')).toMatchObject({ restored: 1, skipped: 0 });
  expect(world.get(KEY).lines).toEqual([B, A]);
});
