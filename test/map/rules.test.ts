import { describe, expect, it } from 'vitest';
import { matchKey } from '../../lib/map/match-key.js';
import { renderKeyValue } from '../../lib/map/render-key.js';
import { evaluate } from '../../lib/map/value.js';
import { compileMap } from '../../lib/rules/index.js';
import { blog, copy, ruleOf, strings, withCopy } from './maps.js';

const keys = (user, post) => ({
  entities: { User: { key: { PK: user, SK: 'PROFILE' } }, Post: { key: { PK: post, SK: 'POST#{postId}' } } },
});

describe('the default way to find copies', () => {
  it("is a query on the partition, narrowed by the sort key's prefix, where the copy's key holds the reference", () => {
    const { from, find } = ruleOf(withCopy({}));
    const placeholders = matchKey(from, strings({ PK: 'USER#7', SK: 'PROFILE' }));
    expect(find).toMatchObject({ by: 'partition', sort: { whole: false }, shards: 1, settleSeconds: 0 });
    expect(renderKeyValue(find.partition, placeholders)).toEqual({ S: 'USER#7' });
    expect(renderKeyValue(find.sort.template, placeholders)).toEqual({ S: 'POST#' });
  });

  it("is a single read for an item's own derived attributes", () => {
    expect(ruleOf(withCopy({ from: 'Post' }))).toMatchObject({ self: true, find: { sort: { whole: true } } });
  });

  it.each([
    ['both keys filter alike', withCopy({}, keys('U#{userId|lower}', 'P#{userId|lower}'))],
    ['every element refers to the key', withCopy({ each: 'l', ref: { userId: '$.userId' } })],
    ['the placeholders differ in name', withCopy({ ref: { id: 'userId' } }, keys('U#{id}', 'U#{userId}'))],
  ])('is the partition where %s', (_where, config) => {
    expect(ruleOf(config)).toMatchObject({ self: false, find: { by: 'partition' } });
  });

  it.each([
    ['the reference is an attribute', withCopy({ ref: { userId: 'editorId' } })],
    ['the reference is forced to be the attribute', withCopy({ ref: { userId: "['userId']" } })],
    ['the reference is in each element', withCopy({ each: 'l' })],
    ['the key holds only part of the reference', withCopy({ from: 'Post', to: 'Comment' })],
    ['the partition needs more than the reference', withCopy({}, keys('U#{userId}', 'U#{userId}#{day}'))],
    ['the keys filter differently', withCopy({}, keys('U#{userId|lower}', 'U#{userId}'))],
    ["the source's key splits in two ways", withCopy({}, keys('U#{a}-{b}', 'U#{a}#{b}'))],
  ])('is links where %s', (_where, config) => {
    expect(ruleOf(config).find).toEqual({ by: 'links' });
  });
});

describe('a compiled rule', () => {
  it('has the documented defaults', () => {
    const map = compileMap(withCopy({ find: { index: 'GSI1', partition: 'U#{userId}' } }));
    expect(map.settings).toEqual({ maxWriteUnitsPerSecond: 2000, undoDays: 14 });
    expect(map.rules.get('r')).toMatchObject({
      mode: 'write',
      once: false,
      onNoRef: undefined,
      onDelete: { action: 'keep' },
      while: [],
      find: { by: 'index', shards: 1, settleSeconds: 30 },
    });
  });

  it('lists every attribute that it reads, on each side, and no key', () => {
    const rule = ruleOf(
      withCopy(
        {
          ref: { userId: 'editor.id' },
          fields: { a: '{m.x}{$.own}{userId}{SK}', b: 'm' },
          while: { open: true },
          onDelete: { set: { c: 1 } },
        },
        { entities: { User: { match: { type: 'u' }, deletedWhen: { gone: true } }, Post: { match: { kind: 'p' } } } },
      ),
    );
    expect(rule.fromInputs.map(String).sort()).toEqual(['gone', 'm', 'type']);
    expect(rule.toInputs.map(String).sort()).toEqual(['a', 'b', 'c', 'editor,id', 'kind', 'open', 'own']);
  });

  it('pins the whole list of an each', () => {
    expect(ruleOf(withCopy({ each: 'cart.lines' })).toInputs).toEqual([['cart', 'lines']]);
  });

  it("gives a view the constants of its entity's match", () => {
    const config = blog({
      entities: { PostByTag: { match: { type: 'tag', n: { gt: 1 } } } },
      views: { r: { from: 'Post', to: 'PostByTag' } },
    });
    expect(ruleOf(config).fields).toEqual([{ path: ['type'], value: { kind: 'literal', literal: { S: 'tag' } } }]);
  });

  it.each(['__proto__', 'constructor', 'toString', 'name', 'größe 名前'])('takes %s as any name', (name) => {
    const map = compileMap({
      tables: { [name]: { partitionKey: 'PK' } },
      entities: { [name]: { table: name, key: { PK: `A#{${name}}` } }, B: { key: { PK: 'B#{id}' } } },
      copies: { [name]: copy(name, 'B', { [name]: `['${name}']` }, { ref: { [name]: 'id' }, while: { id: 'x' } }) },
    });
    const { from, fields, ref } = compileMap(JSON.parse(JSON.stringify(map.config))).rules.get(name);
    expect([from.name, from.table.name, fields[0].path[0], ...ref.keys()]).toEqual([name, name, name, name]);
    const placeholders = matchKey(from, strings({ PK: 'A#1' }));
    expect(evaluate(fields[0].value, { item: strings({ [name]: 'v' }), placeholders })).toEqual({ S: 'v' });
    expect(evaluate(fields[0].value, { item: {}, placeholders })).toBeUndefined();
  });
});
