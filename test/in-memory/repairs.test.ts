import { describe, expect, test } from 'vitest';
import { streamHandler } from '../../lib/aws/handlers.js';
import { requestBackfill } from '../../lib/engine/rollout/backfill.js';
import { compileMap } from '../../lib/rules/index.js';
import { inMemory } from '../support/in-memory.js';

const HOUR = 3600;
const author = { from: 'User', to: 'Comment', fields: { author: 'name' } };
const CONFIG = {
  tables: { app: { partitionKey: 'PK', sortKey: 'SK' } },
  entities: {
    User: { key: { PK: 'USER#{userId}', SK: 'PROFILE' } },
    Comment: { key: { PK: 'USER#{userId}', SK: 'COMMENT#{id}' } },
    Tag: { key: { PK: 'TAG#{tag}', SK: 'TAG' } },
  },
  copies: { author },
  events: { users: { from: 'User' } },
};
const ADA = { PK: 'USER#ada', SK: 'PROFILE' };
const comments = Array.from({ length: 20 }, (_, i) => ({ PK: 'USER#ada', SK: `COMMENT#${i}` }));

async function started() {
  const world = await inMemory(CONFIG, [{ ...ADA, name: 'Ada', nick: 'countess' }, ...comments], { keepRecords: true });
  await world.wait(5);
  sent(world, 'users');
  world.logs.length = 0;
  return world;
}

const sent = (world, name) =>
  world.cloud
    .inbox({ section: 'events', name })
    .bodies.splice(0)
    .map((body) => JSON.parse(body));
const authors = (world) => [...new Set(world.all('COMMENT#').map((comment) => comment.author))];
const backfills = (world) => world.logs.filter(({ message }) => message === 'A backfill has ended').length;
const shardOf = (world) => world.cloud.database.streams.get('app').shards[0];
const tick = (world) => world.after(world.cloud.tick(world.cloud.queues.lambda.map));
const stateOf = (world, rule) => JSON.parse(world.state.get({ pk: 'rules', sk: rule }).json);

async function tickFor(world, hours) {
  for (let hour = 0; hour < hours; hour++) await world.wait(HOUR).then(() => tick(world));
}

/** The records of these writes stay in the stream, and Lambda passes over them. */
function unseen(world, write) {
  const shard = shardOf(world);
  const before = shard.records.length;
  shard.busy = true;
  write();
  Object.assign(shard, { busy: false, position: shard.trimmed + shard.records.length });
  return shard.records.slice(before);
}

/** A rename whose record is gone by the time that its pointer is read. */
function loseRename(world) {
  const [{ sequence }] = unseen(world, () => world.update(ADA, { name: 'Lovelace' }));
  shardOf(world).stream.trim(shardOf(world));
  const range = { streamArn: 'app', shardId: '0', startSequenceNumber: sequence, endSequenceNumber: sequence };
  world.cloud.queues.send('work', JSON.stringify({ DDBStreamBatchInfo: range }));
}

describe('lost records', () => {
  test('a pointer whose records are gone starts one backfill, which sends no event', async () => {
    const world = await started();
    await world.after(loseRename(world));
    expect(authors(world)).toEqual(['Lovelace']);
    await tickFor(world, 30);
    expect([backfills(world), sent(world, 'users')]).toEqual([1, []]);
    expect(world.deadLetters()).toMatchObject([{ deadLetter: 'pointer', cause: 'trimmed' }]);
  });

  test('with manual backfills, the rule needs one, and the log says why', async () => {
    const world = await started();
    world.cloud.rollout = { backfill: 'manual', quietSeconds: 0 };
    await world.switchTo(CONFIG);
    await world.after(loseRename(world));
    await tick(world);
    expect([authors(world), stateOf(world, 'author').backfill.status]).toEqual([['Ada'], 'needed']);
    expect(world.logs.filter(({ message }) => message.includes('missed'))).toMatchObject([
      { level: 'error', message: expect.stringMatching(/left the stream.*fanout backfill --rule author$/) },
    ]);
    await world.after(requestBackfill(world.cloud.command(compileMap(CONFIG)), 'author'), world.wait(1));
    await tick(world);
    expect([authors(world), stateOf(world, 'author').backfill.status]).toEqual([['Lovelace'], 'done']);
  });

  test('an outage of more than a day starts one backfill, and a shorter one none', async () => {
    const world = await started();
    await world.wait(19 * HOUR);
    await tick(world);
    expect(backfills(world)).toBe(0);
    unseen(world, () => world.update(ADA, { name: 'Lovelace' }));
    await world.wait(25 * HOUR);
    await tickFor(world, 3);
    expect([authors(world), backfills(world)]).toEqual([['Lovelace'], 1]);
  });

  test('so does a stream handler that comes back to records that were about to go', async () => {
    const world = await started();
    unseen(world, () => world.update(ADA, { name: 'Lovelace' }));
    shardOf(world).busy = true;
    world.put({ PK: 'USER#bob', SK: 'PROFILE' });
    await tickFor(world, 23);
    expect(authors(world)).toEqual(['Ada']);
    shardOf(world).busy = false;
    await world.after(world.cloud.wakeShards());
    await tickFor(world, 3);
    expect([authors(world), backfills(world)]).toEqual([['Lovelace'], 1]);
  });

  test('so does the first record of a stream that replaces another', async () => {
    const world = await started();
    unseen(world, () => world.update(ADA, { name: 'Lovelace' }));
    const engine = world.cloud.command(compileMap(CONFIG));
    const handler = streamHandler({ ...engine, streams: { tableOf: () => engine.map.tables.get('app') } });
    const Keys = { PK: { S: 'TAG#x' }, SK: { S: 'TAG' } };
    const record = {
      eventName: 'INSERT',
      eventSourceARN: 'another',
      dynamodb: { Keys, NewImage: Keys, SequenceNumber: '1' },
    };
    await Promise.all([handler({ Records: [record] }, { getRemainingTimeInMillis: () => 60_000 }), world.wait(5)]);
    await tickFor(world, 3);
    expect([authors(world), backfills(world)]).toEqual([['Lovelace'], 1]);
  });
});

describe('a deployment that is rolled back before any tick', () => {
  async function rolledBack(copies, write) {
    const world = await started();
    world.cloud.deploy(compileMap({ ...CONFIG, copies }));
    write(world);
    await world.wait(30);
    const meanwhile = authors(world);
    await world.switchTo(CONFIG);
    await tickFor(world, 2);
    expect(world.deadLetters()).toEqual([]);
    return { world, meanwhile };
  }

  test('is made up for where it lacked a rule', async () => {
    const { world, meanwhile } = await rolledBack({}, (one) => one.update(ADA, { name: 'Lovelace' }));
    expect([meanwhile, authors(world), backfills(world)]).toEqual([['Ada'], ['Lovelace'], 1]);
  });

  test('has what its own definition wrote put right, with no hold', async () => {
    const copies = { author: { ...author, fields: { author: 'nick' } } };
    const { world, meanwhile } = await rolledBack(copies, (one) => one.put(...comments));
    expect([meanwhile, authors(world), backfills(world)]).toEqual([['countess'], ['Ada'], 1]);
    expect([world.metric('Held'), stateOf(world, 'author').rollout]).toEqual([0, undefined]);
  });

  test('leaves the rule that it added as a removed one, and the others alone', async () => {
    const copies = { author, nick: { ...author, fields: { nick: 'nick' } } };
    const { world } = await rolledBack(copies, (one) => one.update(ADA, { nick: 'enchantress' }));
    expect(stateOf(world, 'nick')).toMatchObject({ removed: true, definition: { copies: { nick: copies.nick } } });
    expect(backfills(world)).toBe(0);
  });

  test('costs nothing more where it is adopted after all', async () => {
    const world = await started();
    const next = { ...CONFIG, copies: { author, nick: { ...author, fields: { nick: 'nick' } } } };
    world.cloud.deploy(compileMap(next));
    await world.after(world.update(ADA, { nick: 'enchantress' }));
    await tickFor(world, 3);
    expect(backfills(world)).toBe(1);
  });
});

describe("a rule on a further entity, while Lambda's filters change", () => {
  const tag = (name) => ({ PK: `TAG#${name}`, SK: 'TAG' });

  async function widened() {
    const world = await started();
    const deploy = (config, fingerprint) => {
      world.cloud.rollout = { backfill: 'automatic', quietSeconds: 0, filters: { fingerprint, seconds: 600 } };
      return world.switchTo(config);
    };
    await deploy(CONFIG, 'narrow');
    await deploy({ ...CONFIG, events: { ...CONFIG.events, tags: { from: 'Tag' } } }, 'wide');
    return world;
  }
  const told = (world) => [...new Set(sent(world, 'tags').map(({ params }) => params.tag))];

  test('is told of what the earlier filters dropped, however long they held', async () => {
    const world = await widened();
    unseen(world, () => world.put(tag('early')));
    await world.after(world.update(ADA, { name: 'Lovelace' }));
    await tickFor(world, 1);
    expect(told(world)).toEqual(['early']);
    await tickFor(world, 2);
    unseen(world, () => world.put(tag('late')));
    await world.wait(120);
    await world.after(world.put(tag('through')));
    expect(told(world)).toEqual(['through']);
    await tickFor(world, 1);
    expect(told(world)).toContain('late');
    // No other rule is told of anything twice, and the reading has ended.
    expect(sent(world, 'users')).toHaveLength(1);
    unseen(world, () => world.put(tag('never')));
    await tickFor(world, 22);
    expect([told(world), world.deadLetters()]).toEqual([[], []]);
  });
});
