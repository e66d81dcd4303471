import { marshall } from '@aws-sdk/util-dynamodb';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { evaluate } from '../../lib/map/value.js';
import { checkModel } from '../../lib/model/check-model.js';
import { anomalyFinder } from '../../lib/rules/anomalies.js';
import { compileMap } from '../../lib/rules/index.js';
import { blog, copy, problemsOf, ruleOf, withCopy } from '../map/maps.js';
import { inMemory } from '../support/in-memory.js';

const ada = { PK: 'USER#ada', SK: 'PROFILE' };
const post = (id) => ({ PK: 'USER#ada', SK: `POST#${id}` });
const own = (fields, options?) => blog({ copies: { r: copy('Post', 'Post', fields, options) } });
const total = (expr) => own({ total: { expr } });
const count = (options, entities?) =>
  blog({ entities, aggregates: { r: { from: 'Post', to: 'User', field: 'n', ...options } } });
const lines = (quantity) => [{ price: 0.1, quantity }];

describe('a computed value', () => {
  test('follows its inputs, also while no item has an optional one, and goes with them', async () => {
    const world = await inMemory(total('sum(lines, price * quantity) - (discount ?? 0)'), [
      { ...post(1), lines: lines(3) },
    ]);
    const after = async (changes) => {
      await world.after(world.update(post(1), changes));
      return world.get(post(1)).total;
    };
    expect([await after({}), await after({ lines: lines(7) }), await after({ discount: 0.5 })]).toEqual([
      0.3, 0.7, 0.2,
    ]);
    expect(await after({ lines: undefined })).toBeUndefined();
  });

  test.each([['unread > 0'], [{ unread: { gt: 0 } }]])('goes where %j fails, whatever its default', async (when) => {
    const world = await inMemory(own({ GSI1PK: { value: '{owner}', default: '?', when } }), [
      { ...post(1), unread: 1, owner: 'a' },
    ]);
    await world.after(world.update(post(1), { owner: undefined }));
    expect(world.get(post(1)).GSI1PK).toBe('?');
    await world.after(world.update(post(1), { unread: 0 }));
    expect(world.get(post(1)).GSI1PK).toBeUndefined();
  });

  test('as a map, follows a rename while no source has one of its members, and is cleared whole', async () => {
    const map = withCopy({ fields: { author: { map: { name: 'name', avatar: 'avatar.url' } } }, onDelete: 'clear' });
    const world = await inMemory(map, [{ ...ada, name: 'Ada' }, post(1)]);
    await world.after(world.update(ada, { name: 'Countess' }));
    expect(world.get(post(1)).author).toEqual({ name: 'Countess' });
    await world.after(world.remove(ada));
    expect(world.get(post(1))).toEqual(post(1));
  });

  test.each([
    ['sum', count({ sum: { expr: 'a * b' } }), 22],
    ['where', count({ count: true, where: 'a != b' }), 1],
    ['groupBy', count({ count: true, groupBy: { expr: "a > 2 ? 'many' : 'few'" } }), { few: 1, many: 1 }],
    ['by', count({ top: { by: { expr: 'b - a' }, limit: 1 }, fields: { id: 'postId' } }), [{ id: '1' }]],
    ['ref', count({ count: true, ref: { userId: { expr: "a < b ? userId : 'bob'" } } }), 1],
    ['match', count({ count: true }, { Post: { match: 'a < b' } }), 1],
    ['deletedWhen', count({ count: true }, { Post: { deletedWhen: 'a + b > 5' } }), 1],
  ])('stands in %s', async (_, map, expected) => {
    const world = await inMemory(map, [ada, { ...post(1), a: 2, b: 3 }, { ...post(2), a: 4, b: 4 }]);
    expect(world.get(ada).n).toEqual(expected);
  });
});

test.each([
  ['an operand', total('pirce * 2'), 'pirce'],
  ['a path in an element', total('sum(lines, price * amount)'), 'amount'],
  ['the only path before ??', total('cost ?? 0'), 'cost'],
  ['a near miss before ??', total('price - (discuont ?? 0)'), 'discuont'],
  ['when', own({ total: { value: 'price', when: 'stock > 0' } }), 'stock'],
  ['a near miss before !=', own({ total: { value: 'price', when: 'discuont != 1' } }), 'discuont'],
  ['a member', own({ author: { map: { name: 'handle' } } }), 'handle'],
  ['where', count({ count: true, where: 'exists(publishedAt)' }), 'publishedAt'],
  ['deletedWhen', count({ count: true }, { Post: { deletedWhen: '!(stock > 0)' } }), 'stock'],
])('a misspelt path takes nothing away: %s', async (_, map, path) => {
  const items = [
    { ...ada, n: 1 },
    { ...post(1), price: 5, discount: 1, total: 4, lines: lines(1), author: { name: 'Ada' } },
  ];
  const world = await inMemory(blog(), items);
  const before = world.all();
  await world.switchTo(map);
  await world.switchTo(map);
  expect(world.all()).toEqual(before);
  expect(world.logs.map(({ message }) => message).join()).toContain(`seen to hold "${path}"`);
});

describe('the map', () => {
  test.each([
    ['syntax', total('a +')],
    ['cycle', total('total + 1')],
    ['cycle', own({ a: { value: 'b', when: 'a > 0' } })],
    ['cycle', own({ a: { map: { b: 'a.c' } } })],
    ['overlap', own({ a: { map: { b: 'c' } }, 'a.d': 'c' })],
    ['key-type', own({ GSI1PK: { expr: "a ? 'x' : 1" } })],
    ['key-type', own({ rank: { value: '{a}', when: 'b' } })],
    ['key-type', own({ GSI1PK: { map: { a: 'b' } } })],
    ['conflict', own({ a: { expr: 'b', value: 'b' } })],
    ['unknown-option', own({ a: { map: { b: 'b' }, default: 1 } })],
    ['empty', own({ a: { value: 'b', when: {} } })],
    ['empty', count({ count: true, where: "'a' == 'b'" })],
    ['wrong-type', count({ count: true, where: 'a + 1' })],
    ['wrong-type', count({ sum: { expr: 'a > 1' } })],
    ['root', count({ sum: { expr: '$.a' } })],
  ])('is refused with map.%s, case %#', (code, map) => {
    expect(problemsOf(map).map((problem) => problem.code)).toEqual([`map.${code}`]);
  });

  test('tells entities apart by the plain tests of a string, as by an object', () => {
    const two = (match, other) =>
      count({ count: true }, { Post: { match }, User: { key: { PK: '{userId*}', SK: '{x*}' }, match: other } });
    const ambiguous = (map) => problemsOf(map).some(({ code }) => code === 'map.ambiguous-entities');
    expect([two("type == 'Post' && a < b", "type != 'Post'"), two('a < b', 'a < c')].map(ambiguous)).toEqual([
      false,
      true,
    ]);
  });

  test.each([
    ['price * quantity', 1],
    ['round(price)', 1],
    ['unit-price', 0],
    ['Price (net)', 0],
  ])('with the plain path %j gets %i pointers to { expr }', (path, expected) => {
    const { findings } = checkModel(compileMap(own({ total: path })));
    expect(findings.filter(({ code }) => code === 'rule.arithmetic')).toHaveLength(expected);
  });

  test('remarks on an item that holds a wrong type, and not on one that lacks the value', () => {
    const map = compileMap(own({ total: { expr: 'a * 2' } }, { allowMissing: true }));
    const odd = (a) => anomalyFinder(map, map.tables.get('app'))(marshall({ ...post(1), a })).map(({ code }) => code);
    expect(['1', 1, null].map(odd)).toEqual([['data.expression'], [], []]);
  });

  test('compiles any text or names its fault, and what it compiles can be evaluated', () => {
    const operands =
      "a b.c l[0] $.a postId @key @value 1 0 .5e-129 9e125 'x' null sum(l,a) size(l) attr('a') __proto__ (a)";
    const operand = fc.constantFrom(...operands.split(' '));
    const noise = fc.oneof(
      fc.constantFrom(...`()[],.?:!-'"\\;\n@$e`, 'round(', 'sum(', 'iso('),
      fc.string({ unit: 'binary', maxLength: 2 }),
    );
    const operator = fc.constantFrom(...'+ - * / % == != < >= && || ??'.split(' '));
    const mostly = (arbitrary) => fc.oneof({ arbitrary, weight: 6 }, noise);
    const texts = fc.tuple(mostly(operand), fc.array(fc.tuple(mostly(operator), mostly(operand)), { maxLength: 3 }));
    const subject = { item: marshall({ a: 3, b: { c: 'x' }, l: [{ a: 1 }] }), placeholders: new Map() };
    const codes = new Set();
    const property = fc.property(texts, (parts) => {
      const text = parts.flat(2).join('');
      const problems = [total(text), count({ count: true, where: text })].map(problemsOf);
      for (const { code, path } of problems.flat()) {
        expect(path).toMatch(/\.r\.(fields\.total\.expr|where)$/);
        codes.add(code);
      }
      if (problems[0].length === 0)
        codes.add(evaluate(ruleOf(total(text)).fields[0].value, subject) ? 'value' : 'missing');
    });
    fc.assert(property, { seed: 13, numRuns: 200 });
    expect([...codes]).toEqual(expect.arrayContaining(['value', 'missing', 'map.syntax', 'map.wrong-type']));
  });
});
