import { describe, expect, test } from 'vitest';
import { meaningOf } from '../../lib/map/meaning.js';
import { blog, ruleOf, withCopy } from './maps.js';

const view = (options) => blog({ views: { r: { from: 'Post', to: 'PostByTag', ...options } } });
const where = (predicate) => view({ where: predicate });
const field = (value) => view({ fields: { x: value } });
const total = (options) => blog({ aggregates: { r: { from: 'Post', to: 'User', field: 'n', ...options } } });
const event = (options) => blog({ events: { r: { from: 'Post', ...options } } });
const mirror = (options) =>
  blog({
    stores: { cache: { type: 'valkey' } },
    mirrors: { r: { from: 'User', store: 'cache', key: 'u:{userId}', fields: { a: 'a' }, ...options } },
  });
const feed = (options, through) =>
  blog({
    entities: {
      Follow: { key: { PK: 'USER#{userId}', SK: 'FOLLOWER#{by}' } },
      Entry: { key: { PK: 'FEED#{by}', SK: 'POST#{postId}' } },
    },
    views: {
      r: {
        from: 'Post',
        to: 'Entry',
        through: { entity: 'Follow', on: { userId: 'userId' }, ...through },
        ref: { by: '@edge.by' },
        ...options,
      },
    },
  });
const numbered = (value) => ({
  tables: { app: { partitionKey: { name: 'id', type: 'N' } } },
  entities: { E: { key: { id: '{id}' } } },
  copies: { r: { from: 'E', to: 'E', fields: { x: value } } },
});
const meaning = (config) => meaningOf(ruleOf(config));

describe('a rule keeps its meaning', () => {
  test.each([
    ['with its default ref', withCopy({}), withCopy({ ref: { userId: 'userId' } })],
    ['with its default find', withCopy({}), withCopy({ find: 'partition' })],
    ['with allowMissing: false', withCopy({}), withCopy({ allowMissing: false })],
    ["with a view's default ref and no fields", view({}), view({ ref: { tag: 'tag', postId: 'postId' }, fields: {} })],
    ["with a view's grace", view({ once: true }), view({ once: true, graceSeconds: 9, ref: { tag: 'tag' } })],
    ['with equality as text', where({ a: 'x', b: { not: 1 } }), where("b != 1.0 && a == 'x'")],
    ['with bounds as text', where({ n: { gte: 3, lt: 9 } }), where('9 > n && n >= 3')],
    ['with a list as text', where({ a: ['x', 'y'] }), where("a == 'y' || a == 'x'")],
    ['with exists as text', where({ a: { exists: false } }), where('!exists(a)')],
    ['with other white space', where('a>b'), where('(a > b)')],
    ['with a placeholder as a template', field('postId'), field('{postId}')],
    ['with a path as { value }', field('title'), field({ value: "['title']" })],
    ['with a path as { expr }', field('title'), field({ expr: 'title' })],
    [
      'with a when as text',
      field({ value: 'a', when: { b: 1, c: 2 } }),
      field({ value: 'a', when: 'c == 2 && b == 1' }),
    ],
    ['with attr() for a name', where('due < now'), where("due < attr('now')")],
    [
      'with a match as text',
      withCopy({}, { entities: { User: { match: { n: { gt: 1 } } } } }),
      withCopy({}, { entities: { User: { match: 'n > 1' } } }),
    ],
    [
      "with top's default order",
      total({ top: { by: 'at', limit: 3 }, fields: { a: 'a' } }),
      total({ top: { by: 'at', limit: 3, order: 'desc' }, fields: { a: 'a' } }),
    ],
    ['with watch in another order', event({ watch: ['a', 'b'] }), event({ watch: ['b', 'a'], include: [] })],
    ["with a mirror's where as text", mirror({ where: { a: 1 } }), mirror({ where: 'a == 1' })],
    [
      "with a feed's edges tested in text",
      feed({}, { where: { muted: false } }),
      feed({ ref: { by: '@edge.by', postId: 'postId' } }, { where: 'muted == false' }),
    ],
    [
      'with another grace',
      withCopy({ onDelete: 'delete' }),
      withCopy({ onDelete: 'delete', graceSeconds: 9, find: 'partition' }),
    ],
  ])('%s', (_how, one, other) => {
    expect(ruleOf(other).fingerprint).not.toBe(ruleOf(one).fingerprint);
    expect(meaning(other).whole).toBe(meaning(one).whole);
  });
});

describe('a rule changes its meaning', () => {
  test.each([
    ['with a field', withCopy({}), withCopy({ fields: { author: 'nick' } })],
    ["with onNoRef: 'clear'", withCopy({}), withCopy({ onNoRef: 'clear' })],
    ["with otherFields: 'remove'", view({ existing: 'adopt' }), view({ existing: 'adopt', otherFields: 'remove' })],
    ['with its mode', withCopy({}), withCopy({ mode: 'observe' })],
    ['with another find', withCopy({}), withCopy({ find: 'links' })],
    ['with allowMissing', withCopy({}), withCopy({ allowMissing: true })],
    ['with deletedWhen', withCopy({}), withCopy({}, { entities: { User: { deletedWhen: { gone: true } } } })],
    ['with a key', withCopy({}), withCopy({}, { entities: { User: { key: { PK: 'USER#{userId}', SK: 'ME' } } } })],
    ['with the type of a constant', where({ a: 1 }), where({ a: '1' })],
    ['with the side of a bound', where({ n: { gt: 3 } }), where('3 > n')],
    ['with not', where({ a: 1 }), where({ a: { not: 1 } })],
    ['with alternatives on two paths', where({ a: [1, 2] }), where('a == 1 || b == 2')],
    ['with an attribute as a template, which makes text of a number', field('n'), field('{n}')],
    ['with a number key as a template', numbered('id'), numbered('{id}')],
    ['with a placeholder in an expression, where an attribute wins', field('postId'), field({ expr: 'postId' })],
    ['with a default', field('a'), field({ value: 'a', default: 0 })],
    ["with the order of a template's parts", field('{a}{b}'), field('{b}{a}')],
    ['with the order of operands', field({ expr: 'sum(l, a - b)' }), field({ expr: 'sum(l, b - a)' })],
    ['with the order of a constant list', field({ literal: [[1], [2]] }), field({ literal: [[2], [1]] })],
    ['with swapped values', view({ fields: { a: 'x', b: 'y' } }), view({ fields: { a: 'y', b: 'x' } })],
    ['with its function', total({ min: 'a' }), total({ max: 'a' })],
    ['with a lifetime count', total({ count: true }), total({ count: 'ever' })],
    ['with a watch of nothing', event({}), event({ watch: [] })],
    ["with a mirror's key", mirror({}), mirror({ key: 'v:{userId}' })],
    ["with a feed's join", feed({}), feed({}, { on: { userId: 'editor' } })],
    ["with a feed's history", feed({}), feed({ history: { latest: 5, by: 'postId' } })],
  ])('%s', (_how, one, other) => {
    expect(meaning(other).whole).not.toBe(meaning(one).whole);
  });
});

test("a cascade's reach outlasts a respelling and a new field, but no other ref", () => {
  const reach = (options) => meaning(withCopy({ onDelete: 'delete', ...options })).reach;
  expect(reach({ ref: { userId: 'userId' }, fields: { a: 'b' } })).toBe(reach({}));
  expect(reach({ ref: { userId: 'editor' } })).not.toBe(reach({}));
});
