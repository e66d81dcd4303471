import { describe, expect, test } from 'vitest';
import { compileMap } from '../../lib/rules/index.js';
import { inMemory } from '../support/in-memory.js';
import { copying, customer, orderKey, orders, shop } from '../support/shop.js';

const secondsNow = (world) => Math.floor(world.cloud.clock.now() / 1000);
const priced = (i) => ({ price: i % 2 ? 9 : 5 });
const frozen = (value) => copying({ fields: { price: 'price' }, while: { status: { not: value } } });

describe.each([
  {
    name: "a new copy onto the application's own attribute",
    before: shop(),
    wrong: copying({ fields: { status: 'status' } }),
    says: 'it would replace Order.status on 205 of 205 items.',
    lost: 205,
  },
  {
    name: 'a misspelt while, over frozen prices',
    before: frozen('shipped'),
    wrong: frozen('shiped'),
    says: 'it would replace Order.price on 103 of 205 items.',
    lost: 103,
  },
  {
    name: 'a misspelt deletedWhen, whose onDelete cancels orders',
    before: shop(),
    wrong: copying(
      { fields: {}, onDelete: { set: { status: 'cancelled' } } },
      { deletedWhen: { status: { not: 'actve' } } },
    ),
    says: 'it would replace Order.status on 205 of 205 items.',
    lost: 205,
  },
])('$name', ({ before, wrong, says, lost }) => {
  test('is held until it is approved, and can then be undone', async () => {
    const items = orders(205, priced);
    const world = await inMemory(before, [customer('ada', { price: 9 }), ...items]);
    await world.switchTo(wrong);
    expect(world.all('ORDER#')).toEqual(items);
    expect(world.holds()).toEqual([expect.stringContaining(`orderState is held: ${says}`)]);
    expect(world.metric('Held')).toBeGreaterThan(0);

    await world.approve('orderState');
    expect(world.metric('Losses')).toBe(lost);
    expect(await world.undo('orderState')).toMatchObject({ restored: 0, skipped: lost });

    await world.switchTo(before);
    expect(await world.undo('orderState')).toMatchObject({ restored: lost, skipped: 0 });
    expect(world.all('ORDER#')).toEqual(items);
  });
});

describe('a time to live', () => {
  const expiring = (status) =>
    shop({
      copies: {
        expiry: {
          from: 'Order',
          to: 'Order',
          fields: { expiresAt: { expr: 'createdAt + 30 * 86400', when: `status != '${status}'` } },
        },
      },
    });

  test('that a rollout adds is held, and an item that it expired comes back whole', async () => {
    const world = await inMemory(shop());
    const items = orders(40, () => ({ createdAt: secondsNow(world) - 40 * 86_400 }));
    await world.after(world.put(...items));
    await world.switchTo(expiring('piad'));
    expect(world.holds()).toEqual([expect.stringContaining('it would make Order items expire on 40 of 40 items.')]);
    expect(world.all()).toEqual(items);

    await world.approve('expiry');
    await world.after(...items.slice(0, 30).map(({ PK, SK }) => world.remove({ PK, SK })));
    await world.switchTo(shop());
    expect(await world.undo('expiry')).toMatchObject({ restored: 40, skipped: 0 });
    expect(world.all()).toEqual(items);
  });

  test('is kept in the journal from its end on', async () => {
    const world = await inMemory(shop());
    const createdAt = secondsNow(world);
    await world.after(world.put(...orders(1, () => ({ createdAt }))));
    await world.switchTo(expiring('paid'));
    expect(world.journal()).toMatchObject([{ expiresAt: createdAt + (30 + 14) * 86_400 }]);
  });
});

describe('a rule rolls out by itself, and saves nothing,', () => {
  const labelled = (template) => copying({ fields: { label: template } });

  test('where it only fills values', async () => {
    const world = await inMemory(shop(), [customer('ada'), ...orders(50)]);
    await world.switchTo(labelled('by {name}'));
    expect(world.all('ORDER#')).toEqual(orders(50, () => ({ label: 'by ada' })));
    expect([world.holds(), world.journal()]).toEqual([[], []]);
  });

  test('where it rewrites what its earlier definitions wrote, and in a rollback', async () => {
    const world = await inMemory(labelled('by {name}'), [customer('ada'), ...orders(50)]);
    await world.switchTo(labelled('for {name}'));
    expect(world.all('ORDER#')).toEqual(orders(50, () => ({ label: 'for ada' })));
    await world.switchTo(shop());
    await world.switchTo(labelled('by {name}'));
    expect(world.all('ORDER#')).toEqual(orders(50, () => ({ label: 'by ada' })));
    expect([world.holds(), world.journal()]).toEqual([[], []]);
  });

  test('and once it is rolled out, keeps its values current', async () => {
    const world = await inMemory(labelled('by {name}'), [customer('ada'), ...orders(50, () => ({ label: 'typed' }))]);
    await world.after(world.put(customer('ada', { name: 'Ada' })));
    expect(world.all('ORDER#')).toEqual(orders(50, () => ({ label: 'by Ada' })));
    expect(world.journal()).toEqual([]);
  });

  test('but for the copies of a source that is renamed meanwhile, which hold nothing', async () => {
    const world = await inMemory(labelled('by {name}'), [customer('ada'), ...orders(50)]);
    world.cloud.deploy(compileMap(labelled('for {name}')));
    await world.after(world.put(customer('ada', { name: 'Ada' })));
    await world.switchTo(labelled('for {name}'));
    expect(world.all('ORDER#')).toEqual(orders(50, () => ({ label: 'for Ada' })));
    expect(world.holds()).toEqual([]);
  });
});

test.each([
  { losses: 9, of: 9, held: false },
  { losses: 10, of: 100, held: false },
  { losses: 11, of: 100, held: true },
])('losses on $losses of $of items hold a rule: $held', async ({ losses, of, held }) => {
  const items = orders(of, (i) => (i < losses ? { buyer: 'typed' } : {}));
  const world = await inMemory(shop(), [customer('ada'), ...items]);
  await world.switchTo(copying({ fields: { buyer: 'name' } }));
  expect(world.holds()).toHaveLength(held ? 1 : 0);
  await world.switchTo(shop());
  expect(await world.undo('orderState')).toMatchObject({ restored: held ? 0 : losses });
  expect(world.all('ORDER#').filter(({ buyer }) => buyer === 'typed')).toHaveLength(losses);
});

test('a backfill that finds more losses than the sample showed is held midway', async () => {
  const items = orders(600, (i) => (i >= 200 ? { buyer: 'typed' } : {}));
  const tuning = { trialSample: 20, scanPage: 20 };
  const world = await inMemory(shop(), [customer('ada'), ...items], { tuning, workers: 2 });
  await world.switchTo(copying({ fields: { buyer: 'name' } }));
  expect(world.holds()).toEqual([expect.stringContaining('it would replace Order.buyer on')]);
  expect(world.metric('Losses')).toBeGreaterThan(0);
  expect(world.metric('Losses')).toBeLessThan(100);
});

describe('a held rule', () => {
  const wrong = copying({ fields: { status: 'status' } });
  const start = async () => {
    const world = await inMemory(shop(), [customer('ada'), ...orders(20)]);
    await world.switchTo(wrong);
    return world;
  };

  test('takes nothing in its live work either, which is done once it is approved', async () => {
    const world = await start();
    world.cloud.rollout = { backfill: 'manual', quietSeconds: 0 };
    await world.after(world.put(customer('ada', { status: 'gold' })));
    expect(world.all('ORDER#')).toEqual(orders(20));
    expect(world.state.scan().filter(({ pk }) => pk === 'parked')).not.toEqual([]);
    await world.approve('orderState');
    expect(world.all('ORDER#')).toEqual(orders(20, () => ({ status: 'gold' })));
    expect(world.state.scan().filter(({ pk }) => pk === 'parked')).toEqual([]);
  });

  test('leaves nothing waiting when it is rolled back', async () => {
    const world = await start();
    await world.after(world.put(customer('ada', { status: 'gold' })));
    await world.switchTo(shop());
    expect(world.all('ORDER#')).toEqual(orders(20));
    expect([world.state.scan().filter(({ pk }) => pk === 'parked'), world.deadLetters()]).toEqual([[], []]);
  });

  test('is approved for that definition only', async () => {
    const world = await inMemory(shop(), [customer('ada'), ...orders(20, priced)]);
    await world.switchTo(wrong);
    await world.approve('orderState');
    await world.switchTo(copying({ fields: { status: 'status', price: 'name' } }));
    expect(world.holds().at(-1)).toContain('it would replace Order.price on 20 of 20 items.');
    expect(world.get(orderKey(0)).price).toBe(5);
  });
});

test('a rule takes nothing between its deployment and its trial', async () => {
  const world = await inMemory(shop(), [customer('ada'), ...orders(20)]);
  world.cloud.deploy(compileMap(copying({ fields: { status: 'status' } })));
  await world.after(world.put(customer('ada', { status: 'gold' })));
  expect(world.all('ORDER#')).toEqual(orders(20));
});

test('one item that holds a misspelt path does not let the rule remove the value from all others', async () => {
  const named = (path) => copying({ fields: { buyer: path } });
  const world = await inMemory(named('name'), [customer('ada'), customer('bob'), ...orders(30)]);
  await world.switchTo(named('nmae'));
  await world.after(world.put(customer('bob', { nmae: 'stray' })));
  await world.switchTo(named('nmae'));
  expect(world.all('ORDER#')).toEqual(orders(30, () => ({ buyer: 'ada' })));
  expect(world.holds()).toEqual([expect.stringContaining('it would replace Order.buyer on 30 of 30 items.')]);
});
