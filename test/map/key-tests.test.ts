import { expect, test } from 'vitest';
import { entitiesOverlap } from '../../lib/map/compile/check-entities.js';
import { matchEntity } from '../../lib/map/match-key.js';
import { inMemory } from '../support/in-memory.js';
import { entityOf, problemsOf, strings } from './maps.js';

const entity = ([SK, match]) => ({ key: { PK: '{o}', SK }, match });
const mapOf = (head, line) => ({
  tables: { app: { partitionKey: 'PK', sortKey: 'SK' } },
  entities: { Head: entity(head), Line: entity(line) },
  aggregates: { lines: { from: 'Line', to: 'Head', ref: { o: 'o' }, field: 'lines', count: true } },
});
const ambiguities = (...pair) => problemsOf(mapOf(...pair)).filter(({ code }) => code === 'map.ambiguous-entities');

test.each([
  [['__metadata'], ['{p}', { p: { not: '__metadata' } }]],
  [['__metadata'], ['{p}', { SK: { not: '__metadata' } }]],
  [['__metadata'], ['{p}', "!startsWith(SK, '__')"]],
  [['I#meta'], ['I#{p}', { p: { not: ['meta', 'other'] } }]],
  [['X#meta#{id}'], ['X#{type}#{id}', { type: { not: 'meta' } }]],
  [
    ['{type}#{id}', { type: 'a' }],
    ['{kind}#{id}', { kind: ['b', 'c'] }],
  ],
  [['C#{p}:ACT'], ['C#{id}', "!endsWith(SK, ':ACT')"]],
  [['C#{p}:ACT'], ['C#{id}', "!contains(SK, ':')"]],
])('%j and %j are told apart by their keys', (a, b) => {
  expect([...ambiguities(a, b), ...ambiguities(b, a)]).toEqual([]);
});

test.each([
  [['__metadata'], ['{p}', { p: { not: 'other' } }]],
  [['C#{p}:ACT'], ['C#{id}', { id: { not: 'x:ACT' } }]],
  // A head with an attribute p would be a line too.
  [['__metadata'], ['{p}', "p != '__metadata'"]],
  [['{a*}#meta#{id}'], ['{b}#{type}#{id*}', { type: { not: 'meta' } }]],
])('%j and %j may share an item', (a, b) => expect(ambiguities(a, b)).toHaveLength(1));

test.each([
  ['__metadata', '{p}'],
  ["it's", '{p}'],
  ['C#{p}:ACT', 'C#{id}'],
  ['C#ACT:{p}', 'C#{id}'],
])('the match that is suggested for %s beside %s is accepted', (special, general) => {
  const [{ suggestion }] = ambiguities([special], [general]);
  const match = JSON.parse(/^Give Line the match (".*?")\./.exec(suggestion)[1]);
  expect(ambiguities([special], [general, match])).toEqual([]);
});

test('no key is of two entities that are told apart', () => {
  const templates = [
    'a',
    'ab',
    'a#b',
    '{x}',
    'a{x}',
    '{x}a',
    'a{x}a',
    '{x}#{y}',
    'a#{x}',
    '{y}#a{x}',
    '{y*}#{x}',
    '{y}b{x}',
  ];
  const onKey = ["SK != 'a'", "!startsWith(SK, 'a')", "endsWith(SK, 'ba')", "!contains(SK, '#') || SK == 'a#b'"];
  const matches = [undefined, { x: 'a' }, { x: { not: ['a', 'b'] } }, ...onKey];
  const { table } = entityOf({ PK: 'P', SK: 'a' });
  const entities = templates.flatMap((SK) =>
    matches.map((match) => ({ ...entityOf({ PK: 'P', SK }, {}, { match }), table })),
  );
  const longer = (texts) => texts.flatMap((text) => [...'ab#'].map((letter) => text + letter));
  const keys = [1, 2, 3, 4, 5].flatMap((length) => Array.from({ length }).reduce(longer, ['']));
  const members = entities.map((one) => new Set(keys.filter((SK) => matchEntity(one, strings({ PK: 'P', SK })))));
  const wronglyApart = entities.flatMap((a, i) =>
    entities.flatMap((b, j) => (entitiesOverlap(a, b) ? [] : [...members[i]].filter((key) => members[j].has(key)))),
  );
  expect(wronglyApart).toEqual([]);
});

test('a head is not counted among its lines', async () => {
  const items = ['__metadata', 'p1', 'p2'].map((SK) => ({ PK: 'o1', SK }));
  const world = await inMemory(mapOf(['__metadata'], ['{p}', { p: { not: '__metadata' } }]), items);
  expect(world.get(items[0]).lines).toBe(2);
});

test.each([
  ['an adopting view', { views: { r: { from: 'Wish', to: 'Line', fields: { n: 'n' }, existing: 'adopt' } } }],
  [
    'an aggregate that creates',
    { aggregates: { r: { from: 'Wish', to: 'Line', field: 'n', sum: 'n', create: true } } },
  ],
])("%s writes nothing under a key that its entity's match leaves out", async (_what, rules) => {
  const { tables, entities } = mapOf(['__metadata'], ['{p}', { p: { not: '__metadata' } }]);
  const map = {
    tables: { ...tables, wishes: { partitionKey: 'id' } },
    entities: {
      Head: { ...entities.Head, table: 'app' },
      Line: { ...entities.Line, table: 'app' },
      Wish: { table: 'wishes', key: { id: '{id}' } },
    },
    ...rules,
  };
  const head = { PK: 'o1', SK: '__metadata', n: 1 };
  const world = await inMemory(map, [head]);
  const wishes = [
    ['o1', '__metadata'],
    ['o2', '__metadata'],
    ['o3', 'p1'],
  ].map(([o, p]) => ({ id: o, o, p, n: 7 }));
  await world.after(world.table('wishes').put(...wishes));
  expect(world.all()).toMatchObject([head, { PK: 'o3', SK: 'p1', n: 7 }]);
});
