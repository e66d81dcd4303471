/** What the commands say of a rule that would take the application's values, before and after it is deployed. */

import { range } from 'es-toolkit';
import { expect, test } from 'vitest';
import { fanout, operate } from './operate.js';

const shop = (rules = {}) => ({
  tables: { app: { partitionKey: 'PK', sortKey: 'SK', ttl: 'expiresAt' } },
  entities: {
    User: { key: { PK: 'USER#{userId}', SK: 'PROFILE' } },
    Order: { key: { PK: 'USER#{userId}', SK: 'ORDER#{orderId}' } },
  },
  ...rules,
});

const copy = (fields, more = {}) => shop({ copies: { rule: { from: 'User', to: 'Order', fields, ...more } } });
const total = (options) => shop({ aggregates: { rule: { from: 'Order', to: 'User', field: 'spent', ...options } } });
const OVERWRITING = copy({ status: 'status' });

const userKey = (i) => ({ PK: `USER#${i}`, SK: 'PROFILE' });
const orderKey = (i) => ({ PK: `USER#${i}`, SK: 'ORDER#1' });
const ORDER = { status: 'paid', price: 12.5, priceText: '12.50', createdAt: '2020-01-01T00:00:00Z' };
const ITEMS = range(20).flatMap((i) => [
  { ...userKey(i), name: `N${i}`, status: 'active', spent: 8123.5 },
  { ...orderKey(i), ...ORDER, owner: `USER#${i}`, clerk: `c${i}` },
]);

async function shopWith(items = ITEMS, map = shop()) {
  const world = await operate(map);
  await world.behindItsBack(() => world.put(...items));
  const config = (next) => ['--config', world.save('next.json', next)];
  const audit = (...flags) => world.fanout('audit', '--checkpoints', world.path('kept'), '--grace', '0', ...flags);
  const diff = (next, ...flags) => world.fanout('diff', '--fail-on', 'risk', ...config(next), ...flags);
  return {
    ...world,
    audit,
    diff,
    async deploy(next, options) {
      await world.deploy(next, options);
      await world.settled();
    },
    /** Each command that looks at a map before it is deployed. */
    async foresee(next, ...flags) {
      const dry = ['--table', world.name, ...config(next), ...flags];
      return {
        diff: await diff(next, ...flags),
        audit: await audit(...dry),
        estimate: await world.fanout('backfill', '--estimate', ...dry),
        check: await fanout('check', ...config(next), '--data', world.save('items.json', items), ...flags),
      };
    },
  };
}

const NONE = { created: 0, filled: 0, updated: 0, replaced: 0, deleted: 0, expiring: 0 };
const expiry = { expiresAt: { expr: 'epoch(createdAt) + 30 * 86400', when: "status != 'piad'" } };

test.each([
  ['a copy that fills a missing value', copy({ buyer: 'name' }), { filled: 20 }, undefined],
  ["a copy onto the application's attribute", OVERWRITING, { replaced: 20 }, 'replace Order.status on 20 of 20 items'],
  [
    'a time to live on old orders',
    shop({ copies: { rule: { from: 'Order', to: 'Order', fields: expiry } } }),
    { expiring: 20 },
    'make Order items expire on 20 of 20 items',
  ],
  [
    'a sum over a total whose children are gone',
    total({ sum: 'price' }),
    { replaced: 20 },
    'replace User.spent on 20 of 20',
  ],
  ['a sum of text', total({ field: 'sum', sum: 'priceText' }), { filled: 20 }, 'finds text where it needs a number'],
  [
    'a ref that holds a whole key',
    total({ field: 'n', count: true, ref: { userId: 'owner' } }),
    { filled: 20 },
    'makes no key of User',
  ],
  [
    'a misspelt where',
    total({ field: 'n', count: true, where: { status: 'payd' } }),
    { filled: 20 },
    'spelt almost like it',
  ],
])('every command, and then the trial, makes the same of %s', async (_, map, effects, cause) => {
  const world = await shopWith();
  const { diff, audit, estimate, check } = await world.foresee(map, '--json');
  const reports = [
    diff.json.changes[0].estimate,
    audit.json.rules.rule,
    estimate.json.rules.rule,
    check.json.data.rules[0],
  ];
  for (const report of reports) {
    expect(report).toMatchObject({ ...NONE, ...effects });
    expect(report.wouldBeHeld !== undefined).toBe(cause !== undefined);
  }
  expect([diff.status, check.status]).toEqual(cause ? [1, 1] : [0, 0]);
  for (const { stdout } of cause ? Object.values(await world.foresee(map)) : []) {
    expect(stdout).toContain(cause);
    expect(stdout).not.toMatch(/would write the|If the rule is right, deploy/);
  }

  await world.deploy(map);
  expect((await world.fanout('status', '--json')).json.rules.rule.state).toBe(cause ? 'held' : 'writing');
  const explained = await world.fanout('explain', JSON.stringify(orderKey(0)));
  expect([explained.status, explained.stdout]).toEqual([cause ? 1 : 0, expect.stringContaining(cause ?? 'right')]);
});

test('a dry run of explain gives the cause where a total would be 0', async () => {
  const world = await shopWith(ITEMS.map((item) => ({ ...item, spent: 0 })));
  const flags = ['--table', `app=${world.name}`, '--config', world.save('next.json', total({ sum: 'priceText' }))];
  expect(await world.fanout('explain', JSON.stringify(userKey(0)), ...flags)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('finds text where it needs a number'),
  });
});

test('the parents that a wrong ref would create are counted beforehand', async () => {
  const world = await shopWith();
  const map = total({ field: 'n', count: true, ref: { userId: 'clerk' }, create: true });
  const { diff, audit, estimate, check } = await world.foresee(map, '--json');
  for (const report of [diff.json, audit.json, estimate.json, check.json.data.rules[0]])
    expect(report).toMatchObject({ created: 20, filled: 20 });
  expect(diff.json.writes).toBe(40);
});

const LIFETIME = { field: 'n', count: 'ever' };

test.each([
  [
    'a while that is widened by a slip',
    copy({ price: 'price' }, { while: { status: { not: 'paid' } } }),
    copy({ price: 'price' }, { while: { status: { not: 'piad' } } }),
    'replace Order.price on 20 of 20',
  ],
  [
    'a misspelt deletedWhen',
    copy({ buyer: 'name' }),
    {
      ...copy({ buyer: 'name' }, { onDelete: { set: { status: 'cancelled' } } }),
      entities: { ...shop().entities, User: { ...shop().entities.User, deletedWhen: { status: { not: 'actve' } } } },
    },
    'on 20 of 20',
  ],
])('diff fails %s, and passes its rollback', async (_, right, wrong, cause) => {
  const world = await shopWith(ITEMS.map((item) => (item.name ? { ...item, price: 99 } : item)));
  await world.deploy(right);
  expect(await world.diff(wrong)).toMatchObject({ status: 1, stdout: expect.stringContaining(cause) });
  await world.deploy(wrong);
  expect(await world.audit()).toMatchObject({ status: 1, stdout: expect.stringContaining('1 rule is held.') });
  expect((await world.diff(right)).status).toBe(0);
});

test('diff counts the totals that fall when a lifetime count becomes a plain one, and passes the rollback that restores them', async () => {
  const world = await shopWith();
  await world.deploy(total(LIFETIME));
  for (const i of range(20)) await world.remove(orderKey(i));
  await world.put({ ...orderKey(99), ...ORDER });
  await world.settled();
  const plain = total({ ...LIFETIME, count: true });
  expect((await world.diff(plain, '--json')).json).toMatchObject({ ...NONE, updated: 20 });
  await world.deploy(plain);
  expect((await world.diff(total(LIFETIME))).status).toBe(0);
  await world.deploy(total(LIFETIME));
  expect((await world.get(userKey(0))).n).toBe(1);
});

test('a few losses are a risk, but hold nothing', async () => {
  const world = await shopWith(ITEMS.map((item, i) => (i < 6 ? { ...item, buyer: 'Mine' } : item)));
  const { status, json } = await world.diff(copy({ buyer: 'name' }), '--json');
  expect([status, json.replaced, json.filled]).toEqual([1, 3, 17]);
  expect(json.changes[0].risks).toEqual([expect.stringContaining('replace values on 3')]);
});

test('an estimate prices the undo journal', async () => {
  const world = await shopWith();
  const units = async (undo) => (await world.diff(copy({ status: 'status' }, { undo }), '--json')).json.writeUnits;
  expect(await units(true)).toBeGreaterThan(await units(false));
});

test('a changed template is no risk, and nor is a rollback that loses nothing', async () => {
  const world = await shopWith();
  const [first, second] = [copy({ buyer: 'name' }), copy({ buyer: 'by {name}', state: 'status' })];
  await world.deploy(first);
  expect(await world.diff(shop(), '--json')).toMatchObject({ status: 0, json: { rollback: true } });
  expect(await world.diff(second, '--json')).toMatchObject({
    status: 0,
    json: { ...NONE, updated: 20, rollback: false },
  });
  await world.deploy(second);
  expect(await world.diff(first, '--json')).toMatchObject({
    status: 0,
    json: { ...NONE, updated: 20, rollback: true },
  });
  expect((await world.diff(shop())).status).toBe(1);
});

test('a held rule shows in every command with its counts and what to run, and no fix gets round it', async () => {
  const world = await shopWith();
  await world.deploy(OVERWRITING);
  const key = JSON.stringify(orderKey(0));
  const outputs = [
    await world.fanout('backfill', '--wait'),
    await world.fanout('backfill'),
    await world.fanout('explain', key),
    await world.fanout('explain', key, '--fix'),
    await world.audit(),
    await world.audit('--fix'),
  ];
  expect(outputs.map(({ status }) => status)).toEqual([1, 1, 1, 1, 1, 1]);
  for (const { stdout } of [...outputs, await world.fanout('status')]) {
    expect(stdout).toMatch(/rule is held: it would replace Order.status on 20 of 20 items.*fanout approve --rule rule/);
    expect(stdout).not.toMatch(/No drift|Fixed|--fix repairs|use --fix|workers go on/);
  }
  const { stdout } = await world.audit('--rule', 'rule');
  expect(stdout).toMatch(/REPLACED.*\nrule +20 +20 +20 /);
  expect(stdout).toMatch(/ORDER#1"} stale at status.* would replace a value that it cannot compute again/);
  await world.settled();
  expect((await world.scan()).filter(({ status }) => status === 'paid')).toHaveLength(20);
  expect((await world.diff(shop())).status).toBe(0);
});

test('a backfill that is held while it is waited for ends with the hold', async () => {
  const world = await shopWith();
  await world.deploy(total({ sum: 'price' }), { rollout: { backfill: 'manual', quietSeconds: 0 } });
  expect((await world.fanout('status')).stdout).toMatch(/rule +aggregate +on-trial.*On trial: rule\./s);
  expect(await world.fanout('backfill', '--wait')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/replace User.spent on 20 of 20 items.*fanout approve --rule rule/),
  });
});

test('a fix leaves to the backfill the losses that a trial did not see', async () => {
  const world = await shopWith([]);
  await world.deploy(OVERWRITING, { rollout: { backfill: 'manual', quietSeconds: 0 } });
  await world.behindItsBack(() => world.put(...ITEMS));
  const { status, json } = await world.audit('--fix', '--json');
  expect([status, json.fixed, json.rules.rule.wouldBeHeld.losses]).toEqual([1, 0, 20]);
  expect((await world.scan()).filter(({ status }) => status === 'paid')).toHaveLength(20);
});

const cascade = (more) => shop({ copies: { rule: { from: 'User', to: 'Order', onDelete: 'delete', ...more } } });

test.each([
  ['no source at all', []],
  ['one stray source', [{ ...orderKey(0), SK: 'ORDER#stray', owner: '0' }]],
])('--orphans is refused, and not suggested, where the ref leads to %s', async (_, strays) => {
  const world = await shopWith([...ITEMS, ...strays], cascade({ ref: { userId: 'owner' } }));
  expect(await world.audit('--fix', '--orphans', '--yes')).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/rule takes 20 of 2\d items for orphans.* ref.*Nothing was changed/),
  });
  const { status, stdout } = await world.audit();
  expect([status, stdout]).toEqual([1, expect.stringContaining('makes no key of User')]);
  expect(stdout).not.toContain('--fix');
  expect(await world.scan()).toHaveLength(40 + strays.length);
});

test.each([
  ['deletes', cascade()],
  ['clears', copy({ state: 'status' }, { onDelete: 'clear' })],
])('--orphans asks with counts, and undo brings back what it %s', async (_, map) => {
  const orphans = [90, 91].map((i) => ({ ...orderKey(i), ...ORDER, state: 'was' }));
  const world = await shopWith(orphans, map);
  await world.put(...ITEMS);
  await world.settled();
  expect((await world.audit()).stdout).toContain('--fix --orphans applies onDelete');
  expect((await world.audit('--fix', '--orphans')).stderr).toMatch(/That is 2 of 22 items\..*Pass --yes/s);
  expect(await world.audit('--fix', '--orphans', '--yes', '--json')).toMatchObject({ status: 0, json: { fixed: 2 } });
  expect((await world.get(orderKey(90)))?.state).toBeUndefined();
  expect((await world.audit('--fix', '--orphans')).stderr).toMatch(/None of 2\d items is an orphan now.*Pass --yes/s);

  await world.fanout('pause');
  expect((await world.fanout('undo', '--rule', 'rule', '--yes', '--json')).json).toMatchObject({ restored: 2 });
  expect([await world.get(orderKey(90)), await world.get(orderKey(91))]).toEqual(orphans);
});

test('a fix is suggested only for the rules that can write and have no warning against it', async () => {
  const rule = (fields, mode) => ({ from: 'User', to: 'Order', fields, mode });
  const copies = { watching: rule({ a: 'name' }, 'observe'), writing: rule({ b: 'name' }, 'write') };
  const world = await shopWith(ITEMS, shop({ copies }));
  expect((await world.audit()).stdout).toContain("--fix --rule writing repairs that rule's stale ones.");
  await world.fanout('pause');
  expect((await world.audit()).stdout).not.toContain('--fix');
});
