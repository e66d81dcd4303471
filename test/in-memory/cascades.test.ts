import { describe, expect, test } from 'vitest';
import { compileMap } from '../../lib/rules/index.js';
import { blog, comment, commentKey, postKey, user, userKey } from '../support/blog.js';
import { inMemory, testCases } from '../support/in-memory.js';

const people = [user('ada', 'Ada'), user('bob', 'Bob')];
const removeAda = (world) => world.remove(userKey('ada'));
const ban = (world) => world.update(userKey('ada'), { state: 'banned' });
const post = (id, rest) => ({ ...postKey(id), ...rest });

const LIKERS = { to: 'Post', each: 'likers', ref: { userId: '@value' }, fields: undefined, onDelete: 'delete' };
const UNLINK = { onDelete: 'unlink' };
const BANNING = { onDelete: 'delete', cascadeWhen: { state: 'banned' } };
const bytes = (text) => new TextEncoder().encode(text);

describe('plain ids', () => {
  testCases({
    'a deleted source leaves lists and sets, and a set goes with its last member': {
      map: blog(LIKERS),
      items: [
        ...people,
        post(1, { likers: ['ada', 'bob', null, 'ada', 'never', ['ada']] }),
        post(2, { likers: new Set(['bob', 'ada']) }),
        post(3, { likers: new Set(['ada']) }),
        post(4, { likers: ['ada'] }),
        post(5, { likers: { first: 'ada', second: 'bob' } }),
        post(6, { likers: 'ada' }),
      ],
      writes: removeAda,
      only: 'POST#',
      expected: [
        post(1, { likers: ['bob', null, 'never', ['ada']] }),
        post(2, { likers: new Set(['bob']) }),
        post(3),
        post(4, { likers: [] }),
        post(5, { likers: { second: 'bob' } }),
        post(6, { likers: 'ada' }),
      ],
    },
    'a set of numbers keeps its type, and one of binaries makes no text key': {
      map: blog(LIKERS),
      items: [user(1, 'One'), post(1, { likers: new Set([1, 2]) }), post(2, { likers: new Set([bytes('1')]) })],
      writes: (world) => world.remove(userKey(1)),
      only: 'POST#',
      expected: [post(1, { likers: new Set([2]) }), post(2, { likers: new Set([bytes('1')]) })],
    },
    'an element that is a map still has its attribute @value read': {
      map: blog(LIKERS),
      items: [...people, post(1, { likers: [{ '@value': 'ada' }, { '@value': 'bob' }] })],
      writes: removeAda,
      only: 'POST#',
      expected: [post(1, { likers: [{ '@value': 'bob' }] })],
    },
  });
});

describe('unlink', () => {
  testCases({
    'it removes the reference and the fields, and nothing else': {
      map: blog(UNLINK),
      items: [...people, comment(1, 'ada', 'Ada', { text: 'Hi' }), comment(2, 'bob', 'Bob'), comment(3, 'eve', 'Eve')],
      writes: removeAda,
      only: 'COMMENT#',
      expected: [{ ...commentKey(1), text: 'Hi' }, comment(2, 'bob', 'Bob'), comment(3, 'eve', 'Eve')],
    },
    'an element stays, without its reference': {
      map: blog({ ...UNLINK, to: 'Post', each: 'edits', fields: undefined }),
      items: [...people, post(1, { edits: [{ authorId: 'ada', n: 1 }, { authorId: 'bob' }] })],
      writes: removeAda,
      only: 'POST#',
      expected: [post(1, { edits: [{ n: 1 }, { authorId: 'bob' }] })],
    },
    'maxDeletes keeps every reference': {
      map: blog({ ...UNLINK, maxDeletes: 1 }),
      items: [...people, comment(1, 'ada', 'Ada'), comment(2, 'ada', 'Ada')],
      writes: removeAda,
      only: 'COMMENT#',
      expected: [comment(1, 'ada', 'Ada'), comment(2, 'ada', 'Ada')],
      deadLetters: [{ cause: 'too-many-deletes' }],
    },
  });

  test('it logs the source that the copy had, and drops its link', async () => {
    const world = await inMemory(blog(UNLINK), [...people, comment(1, 'ada', 'Ada')]);
    await world.after(removeAda(world));
    const logged = world.logs.filter(({ message }) => message.startsWith('A cascade'));
    expect(logged).toMatchObject([{ message: 'A cascade unlinked a copy', source: { PK: { S: 'USER#ada' } } }]);
    expect(world.links()).toBe(0);
  });

  test('a new rule ignores an earlier deletion', async () => {
    const world = await inMemory(blog({ onDelete: { set: {} }, mode: 'observe' }), [
      ...people,
      comment(1, 'ada', 'Ada'),
    ]);
    await world.after(removeAda(world));
    await world.wait(5);
    await world.switchTo(blog(UNLINK));
    await world.after(world.put(comment(2, 'ada', 'Ada')));
    expect(world.all('COMMENT#')).toEqual([comment(1, 'ada', 'Ada'), comment(2, 'ada', 'Ada')]);
  });
});

describe('cascadeWhen', () => {
  const items = [...people, comment(1, 'ada', 'Ada'), comment(2, 'bob', 'Bob')];
  const bobs = { only: 'COMMENT#', items, expected: [comment(2, 'bob', 'Bob')] };
  testCases({
    'a source that starts to meet it takes its copies': { ...bobs, map: blog(BANNING), writes: ban },
    'one that is deleted does not': { ...bobs, map: blog(BANNING), writes: removeAda, expected: items.slice(2) },
    'it unlinks too': {
      ...bobs,
      map: blog({ ...BANNING, ...UNLINK }),
      writes: ban,
      expected: [commentKey(1), comment(2, 'bob', 'Bob')],
    },
    'a misspelt path that every new source would meet takes nothing': {
      map: blog({ ...BANNING, cascadeWhen: { stat: { not: 'active' } } }),
      items: [comment(1, 'ada', 'Ada')],
      writes: (world) => world.put(user('ada', 'Ada', { state: 'active' })),
      only: 'COMMENT#',
      expected: [comment(1, 'ada', 'Ada')],
    },
  });

  test('a backfill takes nothing, and the copies that stay follow their source', async () => {
    const world = await inMemory(blog(), items);
    await world.after(ban(world));
    await world.wait(5);
    await world.switchTo(blog(BANNING));
    await world.after(world.update(userKey('ada'), { name: 'Countess' }));
    expect(world.get(commentKey(1))).toEqual(comment(1, 'ada', 'Countess'));
  });

  test('a source that stops meeting it just before the transaction keeps its copies', async () => {
    const world = await inMemory(blog(BANNING), items);
    const { weather } = world.cloud;
    const { carry } = weather;
    weather.carry = (request, effect) => {
      if (request.writes?.some(({ action }) => action === 'check')) world.update(userKey('ada'), { state: 'active' });
      return carry(request, effect);
    };
    await world.after(ban(world));
    expect([world.get(userKey('ada')).state, world.all('COMMENT#').length]).toEqual(['active', 2]);
  });

  test('it waits for the grace', async () => {
    const world = await inMemory(blog({ ...BANNING, graceSeconds: 600 }), items);
    ban(world);
    await world.wait(590);
    expect(world.all('COMMENT#')).toHaveLength(2);
    await world.after();
    expect(world.all('COMMENT#')).toHaveLength(1);
  });
});

test('a source that came back and goes again gets a new grace, even while that record is unread', async () => {
  const world = await inMemory(blog({ onDelete: 'delete', graceSeconds: 600 }), [...people, comment(1, 'ada', 'Ada')]);
  removeAda(world);
  await world.wait(60);
  world.put(user('ada', 'Ada'));
  await world.wait(500);
  const { weather } = world.cloud;
  const { carry } = weather;
  // The second deletion comes as the first one's wait ends.
  weather.carry = (request, effect) => {
    weather.carry = carry;
    removeAda(world);
    return carry(request, effect);
  };
  await world.wait(500);
  expect([world.get(userKey('ada')), world.get(commentKey(1))]).toEqual([undefined, comment(1, 'ada', 'Ada')]);
  await world.after();
  expect(world.get(commentKey(1))).toBeUndefined();
});

test('leaving fields out is the same rule as fields: {}', () => {
  const fingerprint = (fields) => compileMap(blog({ onDelete: 'delete', fields })).fingerprint;
  expect(fingerprint(undefined)).toBe(fingerprint({}));
});

describe('a map is refused', () => {
  const also = (rule, other) => blog(rule, { copies: { ...blog(rule).copies, other } });
  const fromPost = (to, fields) => ({ from: 'Post', to, ref: { postId: 'pinned' }, fields });
  const soft = blog(UNLINK);
  soft.entities.User.deletedWhen = { gone: true };
  test.each([
    ['with no fields and no cascade', blog({ fields: undefined, onDelete: 'clear' }), 'map.missing-option'],
    ['to unlink a reference in the key', blog({ ...UNLINK, ref: { userId: 'postId' } }), 'map.conflict'],
    ['to unlink a key attribute', blog({ ...UNLINK, ref: { userId: 'SK' } }), 'map.conflict'],
    ['to unlink two attributes', blog({ ...UNLINK, ref: { userId: '{a}-{b}' } }), 'map.conflict'],
    ['to unlink past a default', blog({ ...UNLINK, ref: { userId: { value: 'a', default: 'x' } } }), 'map.conflict'],
    ['to unlink a list position', blog({ ...UNLINK, ref: { userId: 'authors[0]' } }), 'map.conflict'],
    ['to unlink outside the element', blog({ ...UNLINK, each: 'edits', ref: { userId: '$.a' } }), 'map.conflict'],
    ['to unlink a plain id', blog({ ...LIKERS, ...UNLINK }), 'map.conflict'],
    ['to unlink from a source that can be undeleted', soft, 'map.conflict'],
    ['to unlink what another rule writes', also(UNLINK, fromPost('Comment', { authorId: 'by' })), 'map.overlap'],
    ['for cascadeWhen with no cascade', blog({ ...BANNING, onDelete: 'clear' }), 'map.conflict'],
    ['for an empty cascadeWhen', blog({ ...BANNING, cascadeWhen: {} }), 'map.empty'],
    ['for cascadeWhen on its own source', blog({ ...BANNING, to: 'User', ref: undefined }), 'map.conflict'],
    ['where cascadeWhen reads what a rule writes', also(BANNING, fromPost('User', { state: 'state' })), 'map.conflict'],
  ])('%s', (_, map, code) => {
    expect(() => compileMap(map)).toThrow(expect.objectContaining({ problems: [expect.objectContaining({ code })] }));
  });
});
