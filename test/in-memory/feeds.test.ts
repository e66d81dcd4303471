import { range } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { checkModel } from '../../lib/model/check-model.js';
import { compileMap } from '../../lib/rules/index.js';
import { inMemory } from '../support/in-memory.js';
import { entryKey, FEED, follow, followKey, post, postKey, timeline } from '../support/timeline.js';

const entries = (world) =>
  world.all('FEED#').map(({ PK, SK, title, muted }) => `${PK.slice(5)} ${SK} ${title}${muted ? ' muted' : ''}`);
const latest = (count, by = 'day') => ({ history: { latest: count, by } });
const [ONE, TWO] = ['bob 1#1 T1', 'bob 2#2 T2'];

/** Bob follows Ada, who has one post. Eve has asked to. */
const STEPS = {
  'a post': [(world) => world.put(post(2)), [ONE, TWO]],
  'a draft': [(world) => world.put(post(2, { status: 'draft' })), [ONE]],
  "a stranger's post": [(world) => world.put(post(2, { author: 'zed' })), [ONE]],
  'an edit': [(world) => world.update(postKey(1), { title: 'New' }), ['bob 1#1 New']],
  'a change of date': [(world) => world.update(postKey(1), { day: 7 }), ['bob 7#1 T1']],
  archiving: [(world) => world.update(postKey(1), { status: 'archived' }), []],
  'a deletion': [(world) => world.remove(postKey(1)), []],
  'a follow': [(world) => world.put(follow('cy')), [ONE, 'cy 1#1 T1']],
  'an accepted request': [(world) => world.update(followKey('eve'), { state: 'accepted' }), [ONE, 'eve 1#1 T1']],
  'a mute': [(world) => world.update(followKey('bob'), { muted: true }), [`${ONE} muted`]],
  'an unfollow': [(world) => world.remove(followKey('bob')), []],
  'a re-follow': [(world) => [world.remove(followKey('bob')), world.put(follow('bob'))], [ONE]],
  'an unfollow as the post goes': [(world) => [world.remove(followKey('bob')), world.remove(postKey(1))], []],
  'an entry deleted by hand': [(world) => world.remove(entryKey('bob', 1)), [ONE]],
};

test.each(Object.entries(STEPS))('a feed follows %s', async (_name, [write, expected]) => {
  const world = await inMemory(timeline(), [post(1), follow('bob'), follow('eve', { state: 'requested' })]);
  await world.after(write(world));
  expect(entries(world)).toEqual(expected);
  expect(world.deadLetters()).toEqual([]);
});

test("an unfollow takes only that author's entries, and its link", async () => {
  const world = await inMemory(timeline(), [
    post(1),
    post(2, { author: 'zed' }),
    follow('bob'),
    follow('bob', { followee: 'zed' }),
  ]);
  await world.after(world.remove(followKey('bob')));
  expect([entries(world), world.links()]).toEqual([[TWO], 1]);
});

test("edges under the author's partition key need no links, however many pages they fill", async () => {
  const map = timeline({}, { entities: { Follow: { key: { PK: 'USER#{followeeId}', SK: 'BY#{followerId}' } } } });
  const edges = range(90).map((n) => ({ PK: 'USER#ada', SK: `BY#${n}`, state: n % 3 ? 'accepted' : 'blocked' }));
  const world = await inMemory(map, edges, { tuning: { walkPage: 30 } });
  await world.after(world.put(post(1)));
  expect([entries(world).length, world.links(), world.writes()]).toEqual([60, 0, 60]);
});

describe.each([
  ['links', 'day', 5],
  ['the sort key', 'postId', 1],
])('history, in the order of %s,', (_how, by, links) => {
  const posts = [...range(1, 5).map((id) => post(id)), post(5, { status: 'draft' })];

  test('brings in the latest that qualify, and every later one', async () => {
    const world = await inMemory(timeline(latest(2, by)), posts);
    await world.after(world.put(follow('bob')));
    expect([entries(world), world.links()]).toEqual([['bob 3#3 T3', 'bob 4#4 T4'], links]);
    await world.after(world.put(post(6)));
    expect(entries(world)).toHaveLength(3);
  });

  test('is filled by a backfill', async () => {
    const world = await inMemory({ ...timeline(), views: {} }, [...posts, follow('bob')]);
    await world.switchTo(timeline(latest(1, by)));
    expect(entries(world)).toEqual(['bob 4#4 T4']);
  });
});

test('history orders numbers as numbers, and follows a change of date', async () => {
  const world = await inMemory(timeline(latest(1)), [post(9), post(10), post(11)]);
  await world.after(world.update(postKey(11), { day: -1 }));
  await world.after(world.put(follow('bob')));
  expect(entries(world)).toEqual(['bob 10#10 T10']);
});

test('an expired entry is not created again', async () => {
  const world = await inMemory(timeline({ fields: { title: 'title', expiresAt: 'until' } }), [follow('bob')]);
  await world.after(world.put(post(1, { until: Math.floor(world.cloud.clock.now() / 1000) + 3600 })));
  expect(entries(world)).toEqual([ONE]);
  await world.wait(7200);
  await world.after(world.remove(entryKey('bob', 1)), world.update(postKey(1), { title: 'New' }));
  expect(entries(world)).toEqual([]);
});

test("entries carry a copied name, are counted, and stand beside the author's own posts", async () => {
  const fields = { title: '{title} by {name}' };
  const user = (id, name) => ({ PK: `USER#${id}`, SK: 'PROFILE', name });
  const map = timeline(
    { fields },
    {
      entities: { User: { key: { PK: 'USER#{userId}', SK: 'PROFILE' } } },
      copies: { byline: { from: 'User', to: 'Post', ref: { userId: 'authorId' }, fields: { name: 'name' } } },
      views: { own: { from: 'Post', to: 'Entry', ref: { followerId: 'authorId' }, fields } },
      aggregates: { size: { from: 'Entry', to: 'User', ref: { userId: 'followerId' }, field: 'size', count: true } },
    },
  );
  const world = await inMemory(map, [user('ada', 'Ada'), user('bob', 'Bob'), follow('bob'), post(1)]);
  await world.after(world.put(user('ada', 'Countess')));
  expect(entries(world)).toEqual(['ada 1#1 T1 by Countess', 'bob 1#1 T1 by Countess']);
  expect(world.all('PROFILE').map(({ size }) => size)).toEqual([1, 1]);
  await world.after(world.remove(followKey('bob')));
  expect([entries(world).length, world.all('PROFILE').map(({ size }) => size)]).toEqual([1, [1, 0]]);
});

test.each([
  ['not-a-view', { ...entryKey('bob', 1), title: 'Mine' }, post(1), ['bob 1#1 Mine']],
  ['view-collision', post(1, { author: 'zed', title: 'First' }), post(1), ['bob 1#1 First']],
  ['illegal-view-key', post(2), post(1, { day: 'a#b' }), [TWO]],
])(
  'an entry that cannot be written is a dead letter, %s, and harms nothing',
  async (cause, there, written, expected) => {
    const world = await inMemory(timeline(), [follow('bob'), follow('bob', { followee: 'zed' }), there]);
    await world.after(world.put(written));
    expect(entries(world)).toEqual(expected);
    expect(world.deadLetters()).toMatchObject([{ cause }]);
  },
);

test.each([
  ['where', { where: { stauts: 'published' } }],
  ['through.where', { through: { ...FEED.through, where: { sate: 'accepted' } } }],
  ['through.on', { through: { ...FEED.through, on: { folloeeId: 'authorId' } } }],
  ['a field of the edge', { fields: { title: 'title', muted: '@edge.mutde' } }],
])('a path misspelt in %s holds the rule, and takes nothing away', async (_where, change) => {
  const world = await inMemory(timeline(), [post(1), follow('bob', { muted: true })]);
  await world.switchTo(timeline(change));
  expect(entries(world)).toEqual([`${ONE} muted`]);
  expect(world.metric('Held')).toBeGreaterThan(0);
});

test('observe mode counts the entries, and writes none', async () => {
  const world = await inMemory(timeline({ mode: 'observe' }), [follow('bob'), follow('cy')]);
  await world.after(world.put(post(1)));
  expect([entries(world), world.metric('WouldWrite')]).toEqual([[], 2]);
});

test.each([
  ['each', { each: 'tags' }, 'each', /no option/],
  ["onDelete: 'keep' without once", { onDelete: 'keep' }, 'onDelete', /goes with it/],
  ['a placeholder from both sides', { ref: { ...FEED.ref, day: '{day}{@edge.x}' } }, 'ref.day', /not both/],
  ['no join', { through: { entity: 'Follow', on: {} } }, 'through.on', /1 to 4/],
  ['an unknown edge', { through: { ...FEED.through, entity: 'Folow' } }, 'through.entity', /no entity/],
  ['the edge in where', { where: { '@edge.state': 'accepted' } }, 'where', /Only ref and fields/],
  ['too long a history', latest(1001), 'history.latest', /1001/],
  ['history without through', { ...latest(1), through: undefined }, 'history', /no option/],
  ['its own entries as edges', { through: { entity: 'Entry', on: { postId: 'postId' } } }, '', /./],
])('the map refuses %s', (_what, rule, path, message) => {
  const problem = {
    path: expect.stringContaining(`views.timeline${path && `.${path}`}`),
    message: expect.stringMatching(message),
  };
  expect(() => compileMap(timeline(rule))).toThrow(
    expect.objectContaining({ problems: [expect.objectContaining(problem)] }),
  );
});

describe('check', () => {
  const findings = (map) => checkModel(compileMap(map)).findings.map(({ code }) => code);
  const posting = (max) => ({
    accessPatterns: { post: { write: 'Post', perSecond: 1, copies: { timeline: { typical: 100, max } } } },
  });

  test('warns of a key that two pairs may share', () => {
    expect(findings(timeline())).toEqual([]);
    expect(findings(timeline({}, { entities: { Entry: { key: { PK: 'FEED#{followerId}', SK: '{day}' } } } }))).toEqual([
      'feed.key',
    ]);
  });

  test('warns where the largest account takes too long', () => {
    expect(findings(timeline({}, posting(100_000)))).not.toContain('feed.large-account');
    expect(findings(timeline({}, posting(1_000_000)))).toContain('feed.large-account');
  });
});
