import { isEqual } from 'es-toolkit';
import { streamSubscriptions } from '../aws/stream-filters.js';
import type { Engine } from '../engine/engine.js';
import { type Access, kindOf, passesOf, relationsOf } from '../engine/kind.js';
import { STATE_TABLE } from '../engine/state/state-table.js';
import { JOURNAL_TABLE } from '../engine/undo/journal.js';
import type { FanoutMap } from '../map/fanout-map.js';
import { entitiesOf, type Rule, storeOf } from '../map/rule.js';

/** What it takes to remove what a removed rule left in a table. */
const SWEEPING = ['Scan', 'UpdateItem', 'DeleteItem'];

const STATE: Access = { table: STATE_TABLE, actions: ['BatchGetItem', 'Query', 'PutItem', 'BatchWriteItem'] };

/** Handlers save losses there, and only an operator may read them. */
const JOURNAL: Access = { table: JOURNAL_TABLE, actions: ['PutItem'] };

/** What the engine asks of DynamoDB for this map, in one of its roles. */
export function tableAccess(map: FanoutMap, role: Engine['role']): Access[] {
  const rules = [...map.rules.values()];
  const streams = (actions: string[]): Access[] =>
    streamSubscriptions(map).map(({ table }) => ({ table, actions, on: 'stream' }));
  const reconciling = [STATE, JOURNAL, ...rules.flatMap(accessOf)];
  // Lambda polls the streams with the handler's role.
  if (role === 'stream') return [...reconciling, ...streams(['DescribeStream', 'GetShardIterator', 'GetRecords'])];

  // Backfills and audits scan, and a pointer is read from its stream.
  const working = [
    ...reconciling,
    ...rules.flatMap(scansOf),
    { table: STATE_TABLE, actions: SWEEPING },
    ...streams(['GetShardIterator', 'GetRecords']),
  ];
  if (role === 'worker') return working;
  const inspecting = [...map.tables.values(), STATE_TABLE].map((table) => ({
    table,
    actions: ['DescribeTable', 'BatchGetItem'],
  }));
  // A cleanup or an undo follows a rule that the map no longer has, so it may be on any table but one that is only observed.
  const cleaning = [...map.tables.values()].flatMap((table) => {
    const writers = rules.filter(({ outputs }) => outputs.some(({ entity }) => entity.table === table));
    return writers.length > 0 && writers.every(({ mode }) => mode === 'observe')
      ? []
      : { table, actions: [...SWEEPING, 'PutItem'] };
  });
  return [...working, ...inspecting, ...cleaning, { table: JOURNAL_TABLE, actions: ['Query'] }];
}

/** For a store's own function, which writes to no table of the application's. */
export function storeAccess(map: FanoutMap, store: string): Access[] {
  const rules = [...map.rules.values()].filter((rule) => storeOf(rule) === store);
  return [STATE, JOURNAL, ...rules.flatMap(accessOf), ...rules.flatMap(scansOf)];
}

const scansOf = (rule: Rule): Access[] => passesOf(rule).map(({ table }) => ({ table, actions: ['Scan'] }));

function accessOf(rule: Rule): Access[] {
  const following = relationsOf(rule).map(
    ({ find, to }): Access =>
      find.by === 'links'
        ? { table: STATE_TABLE, actions: ['DeleteItem'] }
        : { table: to.table, actions: ['Query'], on: find.index && { index: find.index.name } },
  );
  // Links and tallies are kept in observe mode too.
  const own = kindOf(rule)
    .access(rule)
    .filter(({ table, actions }) => rule.mode === 'write' || table === STATE_TABLE || isEqual(actions, ['Query']));
  return [...entitiesOf(rule).map(({ table }) => ({ table, actions: ['BatchGetItem'] })), ...following, ...own];
}
