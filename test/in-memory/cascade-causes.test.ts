import { marshall } from '@aws-sdk/util-dynamodb';
import { range } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { attemptNow } from '../../lib/engine/jobs/dispatch.js';
import { setPaused } from '../../lib/engine/state/pause.js';
import { compileMap } from '../../lib/rules/index.js';
import { blog, comment, commentKey, comments, user, userKey } from '../support/blog.js';
import { inMemory } from '../support/in-memory.js';
import { ROUTES } from '../support/seeded-world.js';

const ADA = user('ada', 'Ada', { type: 'user' });
const COPIES = comments(5, 'ada', 'Ada');
const RULE = 'commentAuthor';
const left = (world) => world.all('COMMENT#').length;

function cascading(rule = {}) {
  const config = blog({ onDelete: 'delete', ...rule });
  config.entities.User.match = { type: 'user' };
  return config;
}

/** Runs a command, and lets only a second pass. */
async function command(world, config, act) {
  const [result] = await Promise.all([act(world.cloud.command(compileMap(config))), world.wait(1)]);
  return result;
}

function fixOrphans(world, config, items, rule = RULE) {
  const targets = items.map(({ PK, SK }) => ({ key: marshall({ PK, SK }) }));
  return command(world, config, (context) => attemptNow(context, { kind: 'check', rule, orphans: true, targets }));
}

describe.each(ROUTES)('by default, %s', (_, options) => {
  test('a cascade waits five minutes', async () => {
    const world = await inMemory(cascading(), [ADA, ...COPIES], options);
    world.remove(userKey('ada'));
    await world.wait(299);
    expect(left(world)).toBe(5);
    await world.wait(10);
    expect(left(world)).toBe(0);
  });

  test('a source that is put back a moment later keeps its copies', async () => {
    const world = await inMemory(cascading(), [ADA, ...COPIES], options);
    world.remove(userKey('ada'));
    await world.wait(0.25);
    await world.after(world.put(ADA));
    expect(left(world)).toBe(5);
  });

  test.each([
    ['long after the cascade', 1000],
    ["just before the walk's second pass over an index", 329],
  ])('copies that are restored 4 s before their source stay, %s', async (_, seconds) => {
    const config = cascading({ find: { index: 'byAuthor', partition: '{userId}' } });
    config.tables.app.indexes = { byAuthor: { partitionKey: 'authorId' } };
    const world = await inMemory(config, [ADA, ...COPIES], options);
    world.remove(userKey('ada'));
    await world.wait(seconds);
    expect(left(world)).toBe(0);
    world.put(...COPIES);
    await world.wait(4);
    await world.after(world.put(ADA));
    expect(left(world)).toBe(5);
  });
});

test.each(['delete', 'unlink'])(
  'a source that stops meeting match starts no %s, even for --orphans',
  async (onDelete) => {
    const config = cascading({ onDelete, graceSeconds: 0 });
    const world = await inMemory(config, [ADA, ...COPIES]);
    await world.after(world.put(user('ada', 'Ada')));
    await world.after(fixOrphans(world, config, COPIES));
    expect(world.all('COMMENT#')).toEqual(COPIES);
  },
);

test('a source that comes back without meeting match has come back', async () => {
  const world = await inMemory(cascading(), [ADA, ...COPIES]);
  world.remove(userKey('ada'));
  await world.wait(10);
  await world.after(world.put(user('ada', 'Ada')));
  expect(left(world)).toBe(5);
});

describe('with cascadeWhen', () => {
  const blocking = {
    tables: { app: { partitionKey: 'PK', sortKey: 'SK' } },
    entities: { Block: { key: { PK: 'U#{a}', SK: 'B#{a}#{b}' } }, Follow: { key: { PK: 'U#{a}', SK: 'F#{a}#{b}' } } },
    copies: { blocks: { from: 'Block', to: 'Follow', onDelete: 'delete', cascadeWhen: { at: { exists: true } } } },
  };
  const block = { PK: 'U#1', SK: 'B#1#2' };
  const follows = [2, 3].map((b) => ({ PK: 'U#1', SK: `F#1#${b}` }));

  test('a follow outlasts a block that was lifted, and --orphans takes none for want of a block', async () => {
    const world = await inMemory(blocking, follows);
    await world.after(world.put({ ...block, at: 1 }));
    expect(world.all('F#')).toEqual([follows[1]]);
    await world.after(world.remove(block));
    await world.after(world.put(follows[0]));
    await world.wait(600);
    await world.after(fixOrphans(world, blocking, follows, 'blocks'));
    expect(world.all('F#')).toEqual(follows);
  });

  test('--orphans leaves a copy whose reference makes no key', async () => {
    const config = cascading({ cascadeWhen: { banned: true } });
    const world = await inMemory(config, [{ ...ADA, banned: false }, comment(1, '')]);
    await world.after(fixOrphans(world, config, [commentKey(1)]));
    expect(left(world)).toBe(1);
  });

  test.each([
    ['delete', undefined],
    ['unlink', commentKey(0)],
  ])('two rules %s on the condition and on a deletion', async (onDelete, expected) => {
    const config = cascading({ onDelete });
    config.copies.banned = { ...config.copies[RULE], fields: undefined, cascadeWhen: { banned: true } };
    for (const act of [(world) => world.remove(userKey('ada')), (world) => world.put({ ...ADA, banned: true })]) {
      const world = await inMemory(config, [ADA, COPIES[0]]);
      await world.after(act(world));
      expect(world.get(commentKey(0))).toEqual(expected);
    }
  });
});

test.each([
  ['had stopped meeting match', {}, (world) => world.put(user('ada', 'Ada'))],
  ['was deleted under cascadeWhen', { cascadeWhen: { banned: true } }, (world) => world.remove(userKey('ada'))],
])("an earlier release's job and tombstone for a source that %s take nothing", async (_, rule, write) => {
  const world = await inMemory(cascading(rule), [{ ...ADA, banned: false }, ...COPIES]);
  await world.after(write(world));
  const [source, goneAt] = [marshall(userKey('ada')), world.cloud.clock.now()];
  const copies = COPIES.map(({ PK, SK }) => ({ key: marshall({ PK, SK }) }));
  for (const work of [
    { kind: 'walk', rule: RULE, targets: [{ key: source, goneAt }] },
    { kind: 'check', rule: RULE, via: { source, goneAt }, targets: copies },
  ])
    await world.after(world.cloud.queues.send('work', JSON.stringify({ v: 1, key: work.kind, work })));
  expect(world.state.scan().filter(({ pk }) => pk.startsWith('tombstone#'))).toHaveLength(1);
  await world.after(world.put(comment(9, 'ada', 'Ada')));
  expect([left(world), world.deadLetters()]).toEqual([6, []]);
});

describe('a source that comes back and goes again has a second grace', () => {
  async function expectGrace(world, seconds) {
    await world.wait(seconds);
    expect(left(world)).toBe(5);
    await world.after();
    expect(left(world)).toBe(0);
  }

  const NO_TIME = ['where the stream handler has no time even for tombstones', { tuning: { inlineMilliseconds: -1 } }];

  test.each([...ROUTES, NO_TIME])('in a pause, %s', async (_, options) => {
    const config = cascading();
    const world = await inMemory(config, [ADA, ...COPIES], options);
    await command(world, config, (context) => setPaused(context, true));
    await world.wait(20);
    world.remove(userKey('ada'));
    await world.wait(3000);
    world.put(ADA);
    await world.wait(1);
    world.remove(userKey('ada'));
    await world.wait(1);
    await command(world, config, (context) => setPaused(context, false));
    await expectGrace(world, 295);
  });

  test('while the walks of its later records lie in the queue', async () => {
    const world = await inMemory(cascading(), [ADA, ...COPIES], ROUTES[1][1]);
    world.remove(userKey('ada'));
    await world.wait(280);
    const { queues } = world.cloud;
    const { send } = queues;
    queues.send = (queue, body) => send.call(queues, queue, body, 900);
    world.put(ADA);
    await world.wait(1);
    world.remove(userKey('ada'));
    await world.wait(5);
    queues.send = send;
    await expectGrace(world, 290);
  });

  test('while the stream handler is behind', async () => {
    const world = await inMemory(cascading(), [ADA, ...COPIES], { batchSize: 1 });
    // The handler takes 20 s over each record, so the return is read three minutes after the first grace has ended.
    const { clock, streamPoller } = world.cloud;
    const invoke = streamPoller.lambda.invoke.bind(streamPoller.lambda);
    streamPoller.lambda.invoke = (...batch) => clock.after(20_000, () => invoke(...batch));
    world.remove(userKey('ada'));
    await world.wait(20);
    for (const n of range(23)) world.update(commentKey(0), { text: `Edit ${n}` });
    await world.wait(260);
    world.put(ADA);
    world.remove(userKey('ada'));
    await expectGrace(world, 295);
  });
});

describe('a change of the map', () => {
  test.each([{ fields: { byline: 'name' } }, { graceSeconds: 400 }, { maxDeletes: 10 }])(
    'to %j keeps a cascade that is in its grace',
    async (rule) => {
      const world = await inMemory(cascading(), [ADA, ...COPIES]);
      world.remove(userKey('ada'));
      await world.wait(100);
      await world.switchTo(cascading(rule));
      expect(left(world)).toBe(0);
    },
  );

  /** The rule is adopted, its source deleted and its walk over, before any backfill has given the copies their links. */
  async function deletedBeforeBackfill() {
    const world = await inMemory(blog({}, { copies: { own: { from: 'Post', to: 'Post', fields: { a: 'b' } } } }), [
      ADA,
      ...COPIES,
    ]);
    const map = compileMap(cascading());
    world.cloud.rollout = { ...world.cloud.rollout, backfill: 'automatic', quietSeconds: 10_000 };
    world.cloud.deploy(map);
    await world.after(world.cloud.tick(map));
    await world.wait(5);
    await world.after(world.remove(userKey('ada')));
    expect(left(world)).toBe(5);
    return world;
  }

  test("a new rule's backfill takes the copies that had no link when their source was deleted", async () => {
    const world = await deletedBeforeBackfill();
    await world.wait(10_000);
    await world.switchTo(cascading());
    expect(left(world)).toBe(0);
  });

  test('but none where a copy was written over an hour after the deletion', async () => {
    const world = await deletedBeforeBackfill();
    await world.wait(4000);
    await world.after(world.put(comment(9, 'ada', 'Ada')));
    await world.wait(6000);
    await world.switchTo(cascading());
    expect([left(world), world.links()]).toEqual([6, 6]);
  });
});
