import { describe, expect, it } from 'vitest';
import { blog, copy, numbered, problemsOf, tables, withCopy } from './maps.js';

const keyedBy = (SK) => numbered(200, (i) => [`E${i}`, { key: { PK: '$shop#id_{id}', SK: SK(i) } }]);
const chain = numbered(199, (i) => [`r${i}`, copy(`E${i}`, `E${i + 1}`, { a: 'a' }, { ref: { id: 'id' } })]);
const holdsItself = {};
holdsItself.again = holdsItself;
const doubled = (times) => (times ? Array(2).fill(doubled(times - 1)) : 'x');

describe('a map past a limit', () => {
  // biome-ignore format: a table
  it.each([
    ['20 tables', { tables: numbered(21, (i) => [`t${i}`, tables.app]), entities: {} }],
    ['20 stores', blog({ stores: numbered(21, (i) => [`s${i}`, { type: 'valkey' }]) })],
    ['200 entities', { tables, entities: numbered(201, (i) => [`e${i}`, {}]) }],
    ['200 rules', blog({ copies: numbered(101, (i) => [`c${i}`, {}]), views: numbered(100, (i) => [`v${i}`, {}]) })],
    ['64 fields', withCopy({ fields: numbered(65, (i) => [`f${i}`, 'a']) })],
    ['32 paths', withCopy({ while: numbered(33, (i) => [`f${i}`, 1]) })],
    ['1024 characters', withCopy({ fields: { a: "['".repeat(100_000) } })],
    ['at most 32 deep', withCopy({ fields: { a: Array(33).fill('a').join('.') } })],
    ['deeper than 32 levels', withCopy({ fields: { a: { literal: holdsItself } } })],
    ['256 KB', withCopy({ fields: { a: { literal: doubled(26) } } })],
    ['4 KB condition', withCopy({ fields: numbered(64, (i) => [`f${i}.a.b.c`, 'a']) })],
    ['too intricate', { tables, entities: keyedBy((i) => `${'{a}x'.repeat(100)}#${i}#{b}`), copies: chain }],
  ])('is refused: %s', (limit, config) => {
    expect(problemsOf(config).map(({ message }) => message)).toEqual([expect.stringContaining(limit)]);
  });
});

describe('a map at the limits', () => {
  it.each([
    ['begin', (i) => `$entity${i}_1#id_{b}`],
    ['are in the middle', (i) => `ORG#{a}#KIND${i}#{b}`],
  ])('compiles with 200 entities in one collection, where the words that tell their keys apart %s', (_where, SK) => {
    expect(problemsOf({ tables, entities: keyedBy(SK), copies: chain })).toEqual([]);
  });

  const rules = (source) =>
    blog({
      copies: numbered(200, (r) => [
        `r${r}`,
        copy(
          'User',
          'User',
          numbered(50, (f) => [`${r < 100 ? 'a' : 'b'}.${r * 50 + f}`, source(r * 50 + f)]),
        ),
      ]),
    });
  const next = (n) => `${n + 1 < 5000 ? 'a' : 'b'}.${n + 1}`;

  it('compiles with a chain of 10,000 fields', () => {
    expect(problemsOf(rules(next))).toEqual([]);
  });

  it('compiles with 5,000 readers of a map that has 5,000 writers', () => {
    expect(problemsOf(rules((n) => (n < 5000 ? 'x' : 'a')))).toEqual([]);
  });

  it('finds the one cycle at the head of a chain of 10,000 fields', () => {
    expect(problemsOf(rules((n) => next(Math.min(n, 9998))))).toMatchObject([
      { code: 'map.cycle', path: 'copies.r199' },
    ]);
  });
});
