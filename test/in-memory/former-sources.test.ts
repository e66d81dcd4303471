import { describe, expect, test } from 'vitest';
import { compileMap } from '../../lib/rules/index.js';
import { blog, comment, commentKey, postKey, user, userKey } from '../support/blog.js';
import { inMemory, testCases } from '../support/in-memory.js';
import { ROUTES } from '../support/seeded-world.js';

const fields = { authorName: 'name', email: 'email' };
const people = [user('ada', 'Ada', { email: 'ada@x' }), user('bob', 'Bob', { email: 'bob@x' })];
const ADAS = { authorName: 'Ada', email: 'ada@x' };
const BOBS = { authorName: 'Bob', email: 'bob@x' };
const first = (attributes) => ({ ...commentKey(1), ...attributes });
const items = [...people, first({ authorId: 'ada', ...ADAS })];
const edit =
  (...all) =>
  (world) => {
    for (const attributes of all) world.update(commentKey(1), attributes);
  };
const row = (rule, writes, expected) => ({
  map: blog({ fields, ...rule }),
  items,
  writes,
  only: 'COMMENT#',
  expected: [first(expected)],
});

describe.each(ROUTES)('%s', (_, options) => {
  test.each([null, '', 'nobody', undefined])(
    "a reference that becomes %j loses its former source's values",
    async (authorId) => {
      const world = await inMemory(blog({ fields }), items, options);
      const sent = [];
      world.cloud.observer.sent = (_queue, body) => sent.push(body);
      await world.after(world.update(commentKey(1), { authorId }));
      expect(world.get(commentKey(1))).toEqual(first({ authorId }));
      expect(sent.join()).not.toContain('ada@x');
    },
  );
});

const nobody = { authorId: 'nobody' };

testCases({
  'a new source gives its own values': row({}, edit({ authorId: 'bob' }), { authorId: 'bob', ...BOBS }),
  'a field takes its default': row(
    { fields: { ...fields, authorName: { value: 'name', default: 'Nobody' } } },
    edit(nobody),
    { ...nobody, authorName: 'Nobody' },
  ),
  'a field that the same write sets stays': row({}, edit({ ...nobody, authorName: 'New' }), {
    ...nobody,
    authorName: 'New',
  }),
  'so does one that the next write sets': row({}, edit(nobody, { email: 'own@x' }), { ...nobody, email: 'own@x' }),
  'the values go through several changes in a row': row({}, edit({ authorId: null }, nobody), nobody),
  'they go where the new source is deleted before it is read': row(
    {},
    (world) => [edit({ authorId: 'bob' })(world), world.remove(userKey('bob'))],
    { authorId: 'bob' },
  ),
  "onNoRef: 'clear' drops them for a source that does not exist too": row({ onNoRef: 'clear' }, edit(nobody), nobody),
  "an explicit onNoRef: 'keep' keeps them": row({ onNoRef: 'keep' }, edit(nobody), { ...nobody, ...ADAS }),
  'a copy that was made once keeps them': row({ once: true }, edit({ authorId: null }), { authorId: null, ...ADAS }),
  'so does one that while has frozen': row({ while: { shut: { exists: false } } }, edit({ ...nobody, shut: true }), {
    ...nobody,
    shut: true,
    ...ADAS,
  }),
  'a deleted source is no change of reference': row({}, (world) => world.remove(userKey('ada')), {
    authorId: 'ada',
    ...ADAS,
  }),
  'an item that never had a reference keeps its own values': {
    ...row({}, edit(nobody), { ...nobody, authorName: 'Guest' }),
    items: [...items.slice(0, 2), comment(2, 'ada', 'Ada'), first({ authorName: 'Guest' })],
    only: 'POST#1',
  },
});

test('a source that is written late fills the fields again', async () => {
  const world = await inMemory(blog({ fields }), items);
  await world.after(edit(nobody)(world));
  await world.after(world.put(user('nobody', 'Nemo')));
  expect(world.get(commentKey(1))).toEqual(first({ ...nobody, authorName: 'Nemo' }));
});

describe('elements', () => {
  const [ada, bob] = [
    { authorId: 'ada', ...ADAS },
    { authorId: 'bob', ...BOBS },
  ];
  const list = (before, written, expected) => ({
    map: blog({ fields, to: 'Post', each: 'edits' }),
    items: [...people, { ...postKey(1), edits: before }],
    writes: (world) => world.update(postKey(1), { edits: written }),
    only: 'POST#',
    expected: [{ ...postKey(1), edits: expected ?? written }],
  });
  testCases({
    'one that loses its reference loses its values': list([ada, bob], [ADAS, bob], [{}, bob]),
    'also where the list shifts': list([bob, ada], [{ ...ada, ...nobody }], [nobody]),
    'and where the same write sets one field': list(
      [ada, bob],
      [{ ...ada, ...nobody, email: 'own' }, bob],
      [{ ...nobody, email: 'own' }, bob],
    ),
    'an entry of a map does too': list({ x: ada, y: ADAS }, { x: ADAS, y: ADAS }, { x: {}, y: ADAS }),
    "the application's own element stays, though it moves to where a copy was": list([ada, ADAS], [ADAS]),
    'a new element stays, beside the one whose values it has': list([ada], [ada, { ...ada, ...nobody }]),
  });
});

test("an explicit onNoRef: 'keep' makes another map, but the same rule", () => {
  const [unsaid, said] = [{}, { onNoRef: 'keep' }].map((rule) => compileMap(blog(rule)));
  expect(said.rules.get('commentAuthor').fingerprint).toBe(unsaid.rules.get('commentAuthor').fingerprint);
  expect(said.fingerprint).not.toBe(unsaid.fingerprint);
});
