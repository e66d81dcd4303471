import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { checkModel } from '../../lib/model/check-model.js';
import { SEVERITIES } from '../../lib/rules/finding.js';
import { compileMap } from '../../lib/rules/index.js';
import { authorCopy, blog } from '../support/blog.js';
import { shop } from './shop.js';

const check = (config) => checkModel(compileMap(config));

/** The blog with no TTL. `entities` adds to the options of its entities, or adds entities. */
function mapWith({ entities = {}, indexes, ...rest }) {
  const base = blog().entities;
  const merged = Object.entries(entities).map(([name, options]) => [name, { ...base[name], ...options }]);
  const tables = { app: { partitionKey: 'PK', sortKey: 'SK', indexes } };
  return blog({}, { tables, entities: { ...base, ...Object.fromEntries(merged) }, ...rest });
}

const p = (pattern, rest = {}) => ({ accessPatterns: { p: pattern }, ...rest });
const keyed = (PK, options = {}) => ({ entities: { Event: { key: { PK, SK: 'EVENT#{id}' }, ...options } } });
const comments = { read: 'Comment', given: ['postId'] };
const byAuthor = (index = {}) => ({ indexes: { byAuthor: { partitionKey: 'authorId', ...index } } });
const ofAuthor = { read: 'Comment', given: ['authorId'] };
const rename = (rule, fanOut, rest) => ({ write: 'User', changes: ['name'], copies: { [rule]: fanOut }, ...rest });
const view = {
  entities: { ByAuthor: { key: { PK: 'BY#{authorId}', SK: '{commentId}' } } },
  views: { byAuthor: { from: 'Comment', to: 'ByAuthor' } },
};
const inPartition = {
  entities: { Note: { key: { PK: 'USER#{userId}', SK: 'NOTE#{id}' } } },
  copies: { noteOwner: { from: 'User', to: 'Note', fields: { owner: 'name' } } },
};
const embedded = (options) => ({
  entities: { Post: options },
  copies: { likers: { from: 'User', to: 'Post', each: 'likers', fields: { name: 'name' } } },
});
const author = (options) => ({ copies: { commentAuthor: { ...blog().copies.commentAuthor, ...options } } });
const editPost = { write: 'Post', changes: ['likers'] };
const busy = (reads) => ({
  accessPatterns: {
    p: rename('commentAuthor', { typical: 100 }, { perSecond: 5 }),
    q: { ...comments, perSecond: reads },
  },
});

/** The code, its place, what the case is, a map where it fires, and a map just like it that checks clean. */
const CASES = [
  [
    'rule.expiring',
    'aggregates.n',
    'a rule makes the children expire',
    ...[true, 'ever'].map((count) => ({
      tables: blog().tables,
      copies: { ttl: { from: 'Comment', to: 'Comment', fields: { expiresAt: { expr: 'createdAt + 86400' } } } },
      aggregates: { n: { from: 'Comment', to: 'Post', field: 'n', count } },
    })),
  ],
  ...['$.owner', '{owner}', 'USER#{owner}'].map((text) => [
    'rule.constant',
    'aggregates.n.where',
    `a test has ${text}`,
    ...[text, '$5 {}'].map((not) => ({
      aggregates: { n: { from: 'Comment', to: 'Post', field: 'n', count: true, where: { authorId: { not } } } },
    })),
  ]),
  [
    'rule.constant',
    'entities.User.match',
    'a match has a template',
    ...['{userId}', '{"a":1}'].map((id) => ({ entities: { User: { match: { id } } } })),
  ],
  [
    'rule.constant',
    'copies.commentAuthor.fields',
    'a default has a template',
    ...['{name}', 'None'].map((text) => author({ fields: { by: { value: 'nick', default: text } } })),
  ],
  [
    'rule.constant',
    'copies.commentAuthor.onDelete',
    'onDelete sets a template',
    ...['{name} (gone)', '[gone]'].map((authorName) => author({ onDelete: { set: { authorName } } })),
  ],
  ...[
    [{ status: 'active' }, { __edb_e__: 'user', __edb_v__: '1' }],
    [{ email: { exists: true } }, { t: 'USER' }],
    [{ type: { not: 'banned' } }, { type: ['admin', 'member'], userId: { not: 'root' } }],
  ].map((matches) => [
    'copy.cascade-state',
    'copies.commentAuthor.onDelete',
    `a cascade's source matches ${JSON.stringify(matches[0])}`,
    ...matches.map((match) => ({ entities: { User: { match } }, ...author({ onDelete: 'delete' }) })),
  ]),
  ['read.scan', 'accessPatterns.p', 'no key can be made', p(ofAuthor), p(ofAuthor, byAuthor())],
  [
    'read.scan',
    'accessPatterns.p',
    'only the sort key is known',
    p({ read: 'Comment', given: ['commentId'] }),
    p(comments),
  ],
  [
    'read.scan',
    'accessPatterns.p',
    'a constant partition would only be filtered',
    p({ read: 'Event', given: ['email'] }, keyed('ALL', { count: 9 })),
    p({ read: 'Event' }, keyed('ALL', { count: 9 })),
  ],
  [
    'read.consistent',
    'accessPatterns.p.consistent',
    'an index serves the read',
    p({ ...ofAuthor, consistent: true }, byAuthor()),
    p(ofAuthor, byAuthor()),
  ],
  [
    'read.consistent',
    'accessPatterns.p.consistent',
    'a view serves the read',
    p({ ...ofAuthor, consistent: true }, view),
    p(ofAuthor, view),
  ],
  [
    'read.consistent',
    'accessPatterns.p.consistent',
    'the entity is a view',
    p({ ...ofAuthor, read: 'ByAuthor', consistent: true }, view),
    p({ ...ofAuthor, read: 'ByAuthor' }, view),
  ],
  [
    'read.consistent',
    'accessPatterns.p.consistent',
    'the read gets a copy',
    p({ ...comments, consistent: true }),
    p({ ...comments, consistent: true, fields: ['text'] }),
  ],
  [
    'read.order',
    'accessPatterns.p.orderBy',
    'the sort key lacks it',
    p({ ...comments, orderBy: 'likes' }),
    p({ ...comments, orderBy: 'commentId' }),
  ],
  [
    'read.order',
    'accessPatterns.p.orderBy',
    'the index has no sort key',
    p({ ...ofAuthor, orderBy: 'at' }, byAuthor()),
    p({ ...ofAuthor, orderBy: 'at' }, byAuthor({ sortKey: 'at' })),
  ],
  ...[{ entities: { Event: { key: { PK: 'E#{id}', SK: '{level}#{at}' } } } }].map((log) => [
    'read.order',
    'accessPatterns.p.orderBy',
    'an unknown part comes first',
    p({ read: 'Event', given: ['id'], orderBy: 'at' }, log),
    p({ read: 'Event', given: ['id', 'level'], orderBy: 'at' }, log),
  ]),
  [
    'item.too-large',
    'entities.User.itemBytes',
    'an item is over 400 KB',
    { entities: { User: { itemBytes: 409_601 } } },
    { entities: { User: { itemBytes: 409_600 } } },
  ],
  [
    'write.budget',
    'accessPatterns.p.withinSeconds',
    'the write rate is too low',
    p(rename('commentAuthor', { typical: 1, max: 200_000 }, { withinSeconds: 60 })),
    p(rename('commentAuthor', { typical: 1, max: 200_000 }, { withinSeconds: 60 }), {
      settings: { maxWriteUnitsPerSecond: 4000 },
    }),
  ],
  [
    'write.budget',
    'accessPatterns.p.withinSeconds',
    'the copies share a partition',
    p(rename('noteOwner', { typical: 1, max: 50_000 }, { withinSeconds: 60 }), inPartition),
    p(rename('commentAuthor', { typical: 1, max: 50_000 }, { withinSeconds: 60 })),
  ],
  [
    'write.budget',
    'accessPatterns.p.withinSeconds',
    'the queue only grows',
    p(rename('commentAuthor', { typical: 5 }, { perSecond: 500, withinSeconds: 60 })),
    p(rename('commentAuthor', { typical: 5 }, { perSecond: 300, withinSeconds: 60 })),
  ],
  [
    'write.rate',
    'settings.maxWriteUnitsPerSecond',
    'the rules need more',
    p(rename('commentAuthor', { typical: 5 }, { perSecond: 401 })),
    p(rename('commentAuthor', { typical: 5 }, { perSecond: 400 })),
  ],
  ['partition.constant', 'entities.Event.key', 'many items share it', keyed('EVENTS'), keyed('EVENTS', { count: 200 })],
  [
    'partition.constant',
    'entities.Post.indexes.all',
    "it is an index's",
    ...['POSTS', 'POSTS#{postId|shard:8}'].map((G) => ({
      indexes: { all: { partitionKey: 'G' } },
      entities: { Post: { indexes: { all: { G } } } },
    })),
  ],
  [
    'partition.few-values',
    'entities.Event.key',
    'the map says so',
    keyed('R#{region}', { distinctValues: { region: 5 } }),
    keyed('R#{region}', { distinctValues: { region: 500 } }),
  ],
  [
    'partition.few-values',
    'entities.Event.key',
    'the counts say so',
    keyed('R#{region}', { count: 1e6, itemsPerPartition: 2e5 }),
    keyed('R#{region}', { count: 1e6, itemsPerPartition: 2e3 }),
  ],
  [
    'partition.few-values',
    'entities.Event.key',
    'its name says so',
    p(comments, keyed('S#{orderStatus}')),
    p(comments, keyed('S#{orderStatus}#{id|shard:8}')),
  ],
  [
    'partition.date',
    'entities.Event.key',
    'the key is a day',
    keyed('DAY#{createdAt|slice:0:10}'),
    keyed('DAY#{createdAt|slice:0:10}#{deviceId}'),
  ],
  ['partition.date', 'entities.Event.key', 'the key is named a date', keyed('{date}'), keyed('{candidate}')],
  [
    'partition.hot',
    'entities.Comment.key',
    'one key is read too much',
    p({ ...comments, items: 40, hottestPerSecond: 601 }),
    p({ ...comments, items: 40, hottestPerSecond: 600 }),
  ],
  [
    'partition.hot',
    'entities.Event.key',
    'there are too few shards for the writes',
    ...[4, 8].map((shards) =>
      p({ write: 'Event', perSecond: 6000 }, keyed(`E#{id|shard:${shards}}`, { itemsPerPartition: 1e5 })),
    ),
  ],
  [
    'partition.hot',
    'entities.Post.key',
    'the entities of a collection add up',
    ...[600, 400].map((hottestPerSecond) => ({
      accessPatterns: {
        p: { write: 'Post', changes: ['a'], hottestPerSecond },
        q: { write: 'Comment', changes: ['a'], hottestPerSecond },
      },
    })),
  ],
  [
    'partition.unbounded',
    'entities.Comment.key',
    'items keep coming',
    p({ write: 'Comment' }),
    p({ write: 'Comment' }, { entities: { Comment: { itemsPerPartition: 5000 } } }),
  ],
  [
    'partition.unbounded',
    'entities.Event.key',
    'there is no time bucket',
    p({ write: 'Event' }, keyed('D#{deviceId}')),
    p({ write: 'Event' }, keyed('D#{deviceId}#{day}')),
  ],
  [
    'partition.unbounded',
    'entities.Comment.key',
    'a partition passes 10 GB',
    { entities: { Comment: { itemsPerPartition: 2e7 } } },
    { entities: { Comment: { itemsPerPartition: 2e6 } } },
  ],
  [
    'list.unbounded',
    'entities.Post',
    'a list has no bound',
    p(editPost, embedded({})),
    p(editPost, embedded({ listLengths: { likers: 50 } })),
  ],
  [
    'list.unbounded',
    'entities.Post',
    'a list is very long',
    embedded({ listLengths: { likers: 50_000 } }),
    embedded({}),
  ],
  ['copy.fast-changing', 'copies.commentAuthor', 'reading the source costs less', busy(10), busy(1000)],
  [
    'index.projects-copies',
    'tables.app.indexes.byAuthor',
    'its reader needs no copy',
    p({ ...ofAuthor, fields: ['text'] }, byAuthor()),
    p({ ...ofAuthor, fields: ['text'] }, byAuthor({ projection: ['text'] })),
  ],
  [
    'index.projects-copies',
    'tables.app.indexes.byAuthor',
    'only a rule uses it',
    ...['ALL', 'KEYS_ONLY'].map((projection) =>
      p(comments, {
        ...byAuthor({ projection }),
        copies: { commentAuthor: { ...authorCopy, find: { index: 'byAuthor', partition: '{userId}' } } },
      }),
    ),
  ],
  ['index.unused', 'tables.app.indexes.byAuthor', 'no read uses it', p(comments, byAuthor()), p(ofAuthor, byAuthor())],
  [
    'index.duplicate',
    'tables.app.indexes.b',
    'two have the same keys',
    ...['y', 'z'].map((sortKey) => ({
      indexes: { a: { partitionKey: 'x', sortKey: 'y' }, b: { partitionKey: 'x', sortKey, projection: 'KEYS_ONLY' } },
    })),
  ],
  [
    'index.duplicate',
    'tables.app.indexes.a',
    "it has the table's keys",
    { indexes: { a: { partitionKey: 'PK', sortKey: 'SK' } } },
    { indexes: { a: { partitionKey: 'x', sortKey: 'SK' } } },
  ],
  [
    'waiver.unused',
    'waivers[0]',
    'it matches nothing',
    ...['entities.Even', 'entities.Event'].map((path) => ({
      ...keyed('EVENTS'),
      waivers: [{ code: 'partition.constant', path, reason: 'Few.' }],
    })),
  ],
  ...[
    ['ElectroDB lacks its version', { __edb_e__: 'Row' }, { __edb_v__: { literal: '1' } }],
    ['Toolbox lacks its timestamps', { _et: 'Row' }, { _ct: '_ct', _md: '_md' }],
  ].map(([situation, match, fields]) => {
    const entities = { ByAuthor: { ...view.entities.ByAuthor, match } };
    const mended = { entities, views: { byAuthor: { ...view.views.byAuthor, fields } } };
    return ['view.unreadable', 'views.byAuthor', situation, { ...view, entities }, mended];
  }),
];

describe.each(CASES)('%s at %s', (code, path, situation, firing, quiet) => {
  test(`fires, with a reason and a remedy, where ${situation}`, () => {
    const text = expect.stringMatching(/^\S.*[.?]$/);
    expect(check(mapWith(firing)).findings).toContainEqual({
      severity: SEVERITIES[code],
      code,
      path,
      message: text,
      remedy: text,
    });
  });
  test('does not fire once that is mended', () => expect(check(mapWith(quiet)).findings).toEqual([]));
});

test('the manual lists every code with its severity', () => {
  const rows = readFileSync('docs/findings.md', 'utf8').matchAll(/^\| `([a-z]+\.[a-z-]+)` +\| (error|warning) /gm);
  expect(Object.fromEntries(Array.from(rows, ([, code, severity]) => [code, severity]))).toEqual(SEVERITIES);
});

test('a map with no patterns and no hints gets no findings for its indexes, lists or views', () => {
  const entities = Object.fromEntries(Object.entries(shop.entities).map(([name, { key }]) => [name, { key }]));
  entities.OrderByStatus.key = { PK: 'STATUS#{status}', SK: '{orderId}' };
  expect(check({ ...shop, entities, accessPatterns: {} })).toMatchObject({ findings: [], monthlyCost: 0 });
});

describe('a waiver', () => {
  const scan = (waiver) =>
    mapWith(p(ofAuthor, { waivers: [{ code: 'read.scan', path: 'accessPatterns.p', reason: 'Nightly.', ...waiver }] }));

  test('sets its finding aside, with the reason', () => {
    expect(check(scan({}))).toMatchObject({ findings: [], waived: [{ code: 'read.scan', reason: 'Nightly.' }] });
  });

  test('with a misspelt code waives nothing, and is told the right one', () => {
    expect(check(scan({ code: 'read.scna' })).findings).toMatchObject([
      { code: 'read.scan' },
      { remedy: 'Did you mean "read.scan"?' },
    ]);
  });

  test.each([undefined, ' '])('is refused with the reason %j', (reason) => {
    expect(() => check(scan({ reason }))).toThrow('waivers[0].reason');
  });

  test('for a finding about data is not reported when there is no data', () => {
    expect(check(mapWith({ waivers: [{ code: 'data.orphan', path: 'copies', reason: 'Old.' }] })).findings).toEqual([]);
  });
});

test('hints, prices and waivers change no fingerprint', () => {
  const prints = (options) => {
    const map = compileMap(mapWith(options));
    return [map.fingerprint, map.rules.get('commentAuthor').fingerprint];
  };
  const entities = { Comment: { distinctValues: { postId: 9 }, listLengths: { tags: 3 } } };
  expect(prints({ entities, prices: { readUnits: 1 }, waivers: [{ code: 'a', path: 'b', reason: 'c' }] })).toEqual(
    prints({}),
  );
});
