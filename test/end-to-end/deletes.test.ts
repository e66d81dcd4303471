import { describe, expect, test } from 'vitest';
import { authorNames, blog, comment, commentKey, comments, postKey, user, userKey } from '../support/blog.js';
import { byHand, record } from '../support/by-hand.js';
import { ALL_QUEUED, seededWorld } from '../support/seeded-world.js';
import { justBefore, writeTo } from '../support/staging.js';

const MINUTE = 60_000;
const fields = { authorName: 'name', 'author.plan': 'plan' };
const ada = user('ada', 'A', { plan: 'pro', type: 'user', expiresAt: 4e9 });
const filled = comment(0, 'ada', 'A', { author: { plan: 'pro' } });
const first = (world) => world.get(commentKey(0));

function withUser(entity, rule) {
  const config = blog({ fields, ...rule });
  Object.assign(config.entities.User, entity);
  return config;
}

const expire = (world) => world.emulator.expireItems(4.1e12);
const unmatch = (world) => world.update(userKey('ada'), { type: 'bot' });

test.each([
  ['expires', 'delete', expire, undefined],
  ['stops meeting match', 'clear', unmatch, comment(0, 'ada', undefined, { author: {} })],
  ['stops meeting match', 'delete', unmatch, filled],
])('a source that %s, under onDelete %j', async (_, onDelete, remove, expected) => {
  const world = await seededWorld(withUser({ match: { type: 'user' } }, { onDelete }), [ada, filled]);
  await world.after(remove(world));
  expect(await first(world)).toEqual(expected);
});

describe('a cascade', () => {
  const cascade = blog({ onDelete: 'delete', graceSeconds: 0 });
  const copy = comment(0, 'ada', 'A');

  test.each([
    ['its source comes back', (world) => world.put(ada), copy],
    ['it is re-pointed', (world) => world.update(commentKey(0), { authorId: 'eve' }), comment(0, 'eve')],
  ])('spares a copy if %s just before the delete lands', async (_, meanwhile, expected) => {
    const world = await seededWorld(cascade, [ada, copy]);
    const deletes = justBefore(world, writeTo(world), () => meanwhile(world));
    await world.after(world.remove(userKey('ada')));
    expect([deletes.length, await first(world)]).toEqual([1, expected]);
  });

  test('spares the copies of a source that came back before its job ran', async () => {
    const world = await seededWorld(cascade, [ada, copy]);
    const hand = await byHand(world, { tuning: ALL_QUEUED });
    await world.remove(userKey('ada'));
    await hand.records(record(ada, undefined));
    await world.put(ada);
    await hand.drain();
    expect(await first(world)).toEqual(copy);
  });

  test.each([
    [59, undefined],
    [61, copy],
  ])('takes a copy that is written within an hour of the deletion: %i minutes', async (minutes, expected) => {
    const world = await seededWorld(cascade);
    const hand = await byHand(world);
    await hand.records(record(ada, undefined));
    await world.put(copy);
    await hand.records(record(undefined, copy, Date.now() + minutes * MINUTE));
    expect(await first(world)).toEqual(expected);
  });

  test('ignores a deletion that is older than the rule, though the stream still holds it', async () => {
    const world = await seededWorld(cascade, [comment(0, 'ada', 'A')]);
    const hand = await byHand(world);
    await hand.records(record(ada, undefined, Date.now() - 10 * MINUTE), record(undefined, copy));
    await hand.records(record(undefined, copy));
    expect(await first(world)).toEqual(copy);
  });

  test('acts in its own walk, however late: after its tombstone has expired too', async () => {
    const world = await seededWorld(cascade, comments(3, 'ada', 'A'));
    const hand = await byHand(world, { tuning: { inlineWalkPage: 1 } });
    await hand.records(record(ada, undefined));
    expect(authorNames(await world.scan())).toEqual({ A: 2 });
    world.emulator.expireItems(Date.now() + 365 * 24 * 60 * MINUTE);
    expect((await world.state.scan()).filter(({ pk }) => pk.startsWith('tombstone#'))).toEqual([]);
    await hand.drain();
    expect(await world.scan()).toEqual([]);
  });

  test('runs down a chain and a tree, and leaves the rest', async () => {
    const config = blog();
    const follow = (from, to, ref) => ({ from, to, ref, fields: {}, onDelete: 'delete' });
    config.copies = {
      posts: follow('User', 'Post', { userId: 'authorId' }),
      comments: follow('Post', 'Comment'),
      reposts: follow('Post', 'Post', { postId: 'repostOf' }),
    };
    const doomed = [{ ...postKey(1), authorId: 'ada' }, { ...postKey(2), repostOf: '1' }, commentKey(1), commentKey(2)];
    const world = await seededWorld(config, [ada, ...doomed, commentKey(3), postKey(3)]);
    await world.after(world.remove(userKey('ada')));
    expect([await world.all(''), await world.links()]).toEqual([[commentKey(3), postKey(3)], 0]);
  });
});
