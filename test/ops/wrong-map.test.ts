/** Follows "A wrong map was deployed" in the runbook, command by command. */

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { copying, customer, orders, shop } from '../support/shop.js';
import { operate } from './operate.js';

const runbook = readFileSync(new URL('../../docs/runbook.md', import.meta.url), 'utf8');
const section = runbook.split(/^## /m).find((part) => part.startsWith('A wrong map was deployed')) ?? '';
const commands = [...section.matchAll(/^fanout ([^#\n]+)/gm)].map(([, words]) => words.trim().split(' '));

const WRONG = copying({ fields: { status: 'status' } });

async function withWrongMap() {
  const world = await operate(shop(), { checkpoints: new Map() });
  await world.put(customer('ada'), ...orders(30));
  await world.settled();
  await world.deploy(WRONG);
  await world.settled();
  const statuses = async () =>
    (await world.scan()).filter(({ SK }) => SK.startsWith('ORDER#')).sort((a, b) => a.SK.localeCompare(b.SK));
  return { ...world, statuses };
}

test('the runbook leads from a wrong rule that was approved back to the data as it was', async () => {
  const world = await withWrongMap();
  const [status, audit, pause, preview, restore, check, ...more] = commands;
  expect(more).toEqual([]);

  expect((await world.fanout(...status)).stdout).toContain('it would replace Order.status on 30 of 30 items');
  expect((await world.fanout(...audit)).status).toBe(1);
  expect(await world.statuses()).toEqual(orders(30));

  const unasked = await world.fanout('approve', '--rule', 'orderState');
  expect(unasked).toMatchObject({ status: 2, stderr: expect.stringContaining('on 30 of 30 items') });
  expect(await world.fanout('approve', '--rule', 'orderState', '--yes')).toMatchObject({ status: 0 });
  await world.settled();
  expect(await world.statuses()).toEqual(orders(30, () => ({ status: 'active' })));
  const early = await world.fanout(...preview);
  expect(early).toMatchObject({ status: 1, stdout: expect.stringContaining('Roll that rule back or pause it first') });

  expect((await world.fanout(...pause)).status).toBe(0);
  await world.deploy(shop());
  await world.settled();
  expect(await world.fanout(...preview)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('Would restore 30 items'),
  });
  expect((await world.fanout(...restore.filter((word) => word !== '--yes'))).status).toBe(2);
  expect(await world.fanout(...restore)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('Restored 30 items'),
  });
  await world.settled();
  expect(await world.statuses()).toEqual(orders(30));
  expect((await world.fanout(...check)).status).toBe(0);
});

test('undo keeps values out of its report, and writes those of skipped items only to the file that is named', async () => {
  const world = await withWrongMap();
  await world.fanout('approve', '--rule', 'orderState', '--yes');
  await world.settled();
  const file = world.path('skipped.jsonl');
  const { stdout, json } = await world.fanout('undo', '--rule', 'orderState', '--yes', '--json', '--skipped', file);
  expect(json).toMatchObject({ restored: 0, skipped: 30, causes: { 'would-recur': 30 } });
  expect(stdout).not.toContain('shipped');
  const lines = readFileSync(file, 'utf8').trim().split('\n');
  expect(lines.filter((line) => line.includes('"shipped"'))).toHaveLength(15);

  for (const [args, message] of [
    [['--rule', 'orderStat'], 'Did you mean "orderState"'],
    [['--rule', 'orderState', '--since', '2'], 'Expected a span'],
    [['--rule', 'orderState', '--since', '2027-01-02T09:30:00'], 'with its zone'],
    [['--rule', 'orderState', '--skipped', file], 'It exists'],
  ])
    expect(await world.fanout('undo', '--yes', ...args)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
    });
});
