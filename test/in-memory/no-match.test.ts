/** An audit says why a rule matched no item. */

import { marshall } from '@aws-sdk/util-dynamodb';
import { expect, test } from 'vitest';
import { scopeOf } from '../../lib/ops/audit/examine.js';
import { auditReport } from '../../lib/ops/audit/report.js';
import { noTotals } from '../../lib/ops/audit/totals.js';
import { SampleKeeper } from '../../lib/rules/sample-keeper.js';
import { inMemory } from '../support/in-memory.js';
import { ENTITIES, orders, shop, users } from './orders.js';

const copies = { r: { from: 'User', to: 'Order', fields: { buyer: 'name' }, while: { total: 6 } } };
const views = { r: { from: 'Order', to: 'Row', where: { total: 6 } } };
const withOrder = (rest) => ({ ...ENTITIES, Order: { ...ENTITIES.Order, ...rest } });

test.each([
  [{ copies }, 'No item matched, since each Order is outside while.'],
  [{ views }, 'No item matched, since each Order is outside where.'],
  [
    { views, entities: withOrder({ deletedWhen: { total: 5 } }) },
    'No item matched, since each Order meets deletedWhen.',
  ],
  [
    { copies, entities: withOrder({ match: { total: 6 } }) },
    'No item matched. Check the key templates and the match of Order.',
  ],
])('%j', async (rules, message) => {
  const world = await inMemory(shop(rules), [...users(2), ...orders(2)]);
  const report = await world.command(async (context) => {
    const scope = await scopeOf({ context }, [...context.map.rules.values()]);
    const kept = new SampleKeeper(context.map);
    for (const item of world.all()) kept.add(context.map.tables.get('app'), marshall(item));
    return auditReport(scope, { totals: noTotals(scope.rules) }, { complete: true, skipped: [], kept });
  });
  expect(report.warnings).toEqual([`r: ${message}`]);
});
