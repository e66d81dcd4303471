import { expect, test, vi } from 'vitest';
import { recordJob } from '../../lib/engine/handlers.js';
import { setPaused } from '../../lib/engine/state/pause.js';
import { replayDeadLetters } from '../../lib/ops/dlq/replay-dead-letters.js';
import { dropDeadLetters, listDeadLetters } from '../../lib/ops/dlq/with-letters.js';
import { authorNames, blog, comment, commentKey, comments, user, userKey } from '../support/blog.js';
import { itemLetter, operate, rawJob, spawnFanout } from './operate.js';
import { pointersTo } from './pointers-to.js';

const nested = { fields: { 'author.name': 'name' } };

/** Ten comments, of which the last cannot be written. */
async function oneOfTenFails() {
  const world = await operate(blog(nested));
  await world.put(...comments(9, 'ada'), comment(9, 'ada', undefined, { author: 'not a map' }));
  await world.settled();
  await world.put(user('ada', 'Ada'));
  await world.settled();
  return world;
}

/** Stale comments that only their dead letters know of. */
async function withStaleComments(count, rule = {}) {
  const world = await operate(blog(rule));
  await world.behindItsBack(() => world.put(user('ada', 'Ada'), ...comments(count, 'ada', 'old')));
  return world;
}

const lettersFor = (count) => Array.from({ length: count }, (_, i) => itemLetter(commentKey(i)));

/** One pointer to all the records of `change`. */
async function pointerTo(world, change) {
  const ranges = (await pointersTo(world, change)).map(({ DDBStreamBatchInfo }) => DDBStreamBatchInfo);
  return { DDBStreamBatchInfo: { ...ranges[0], endSequenceNumber: ranges.at(-1).endSequenceNumber } };
}

const allShow = (world, names) =>
  vi.waitFor(async () => expect(authorNames(await world.scan())).toEqual(names), { timeout: 60_000 });

test('one item of ten fails, stays as one letter until it is mended, and a late replay gives the latest value', async () => {
  const world = await oneOfTenFails();
  expect((await world.scan()).filter(({ author }) => author?.name === 'Ada')).toHaveLength(9);
  const { json: listed } = await world.fanout('dlq', 'list', '--json');
  expect(listed.messages).toMatchObject([
    { kind: 'item', rule: 'commentAuthor', cause: 'parent-not-a-map', keys: [commentKey(9)] },
  ]);

  const refused = await world.fanout('dlq', 'replay', '--limit', '1');
  expect(refused).toMatchObject({ status: 1, stdout: expect.stringContaining('Replayed 0, skipped 0, failed 1.') });
  expect(await world.deadLetters()).toHaveLength(1);

  await world.behindItsBack(() => world.update(commentKey(9), { author: {} }));
  await world.update(userKey('ada'), { name: 'Countess' });
  await world.settled();
  const replayed = await world.fanout('dlq', 'replay', '--json', '--id', listed.messages[0].id);
  expect(replayed).toMatchObject({ status: 0, json: { replayed: 1, skipped: 0, failed: 0 } });
  expect((await world.get(commentKey(9))).author).toEqual({ name: 'Countess' });
  expect(await world.deadLetters()).toEqual([]);
});

test('a list groups everything that can be in the DLQ, and leaves it to a replay straight after', async () => {
  const world = await withStaleComments(31);
  const deployment = await world.open();
  await recordJob(deployment.context, { key: 'used' });
  const padded = rawJob(commentKey(30));
  padded.work.targets = Array(30).fill(padded.work.targets[0]);
  await world.sendToDlq(...lettersFor(30), padded, rawJob(commentKey(0), 'never'), { v: 1, tick: 'x' }, { v: 99 });

  const { stdout } = await world.fanout('dlq', 'list');
  expect(stdout).toContain('34 dead letters');
  expect(stdout).toMatch(/30 +30 +commentAuthor +item +too-large +\d+ s ago/);
  expect(stdout).toMatch(/1 +0 +- +schedule +crashed/);
  expect(stdout).toContain('too-large: The item would be larger than 400 KB.');

  const { kept, ...counts } = await replayDeadLetters(deployment);
  expect(counts).toEqual({ replayed: 32, skipped: 0, failed: 2, unselected: 0, unread: 0 });
  expect(kept.map(({ cause }) => cause).sort()).toEqual(['unknown-rule', 'unreadable']);
  await allShow(world, { Ada: 31 });
  expect(await world.deadLetters()).toHaveLength(2);
});

test('a pointer is applied whole, though the first pages of its stream are empty', async () => {
  const world = await operate(blog());
  await world.put(user('ada', 'Ada'), comment(1, 'ada', 'Ada'));
  await world.sendToDlq(
    await pointerTo(world, async () => {
      await world.update(userKey('ada'), { name: 'Countess' });
      await world.put(comment(2, 'ada', 'Ada'));
    }),
  );
  world.emulator.stream(world.name).serveEmptyPages(3);
  expect(await replayDeadLetters(await world.open(), { kind: 'pointer', limit: 1 })).toMatchObject({ replayed: 1 });
  await allShow(world, { Countess: 2 });
});

test('a trimmed pointer is kept, and names the backfill that restores the copies', async () => {
  const world = await operate(blog());
  await world.put(user('ada', 'Ada'), comment(1, 'ada', 'Ada'));
  await world.sendToDlq(await pointerTo(world, () => world.update(userKey('ada'), { name: 'Countess' })));
  world.emulator.stream(world.name).trim();
  const { status, stdout } = await world.fanout('dlq', 'replay', '--limit', '1');
  expect(status).toBe(1);
  expect(stdout).toContain('trimmed: The records are no longer in the stream.');
  expect(await world.deadLetters()).toHaveLength(1);

  const [command] = stdout.match(/backfill --rule commentAuthor --restart --wait/);
  expect((await world.fanout(...command.split(' '))).status).toBe(0);
  expect(authorNames(await world.scan())).toEqual({ Countess: 1 });
});

test.each([
  ['paused', {}],
  ['observe-mode', { mode: 'observe' }],
])('a letter is skipped and kept where its rule cannot write: %s', async (cause, rule) => {
  const world = await withStaleComments(1, rule);
  const deployment = await world.open();
  await setPaused(deployment.context, cause === 'paused');
  await world.sendToDlq(...lettersFor(1));
  const replay = await replayDeadLetters(deployment, { limit: 1 });
  expect(replay).toMatchObject({ replayed: 0, skipped: 1, failed: 0, kept: [{ cause }] });
  expect(await world.deadLetters()).toHaveLength(1);
});

test('filters choose letters, a dry run changes nothing, and a drop needs a yes', async () => {
  const world = await withStaleComments(3);
  const mixed = { ...itemLetter(commentKey(1)), causes: ['too-large', 'too-deep'] };
  await world.sendToDlq(itemLetter(commentKey(0)), mixed, rawJob(commentKey(2), 'other'));
  const dlq = async (...args) => (await world.fanout('dlq', ...args, '--json')).json;

  expect(await dlq('replay', '--dry-run')).toMatchObject({ replayed: 0, wouldReplay: 2 });
  expect(await dlq('drop', '--dry-run', '--limit', '2')).toMatchObject({ dropped: 0, wouldDrop: 2 });
  expect(await dlq('drop', '--limit', '1')).toMatchObject({ error: { code: 'command.unconfirmed' } });
  expect(authorNames(await world.scan())).toEqual({ old: 3 });
  expect(await world.deadLetters()).toHaveLength(3);

  expect(await dlq('drop', '--rule', 'other', '--yes')).toMatchObject({ dropped: 1, unselected: 2 });
  expect(await dlq('replay', '--cause', 'too-deep', '--rate', '50')).toMatchObject({ replayed: 1, unselected: 1 });
  expect(await world.deadLetters()).toMatchObject([{ work: { targets: [{ key: { SK: { S: 'COMMENT#0' } } }] } }]);
});

test("a job that rules share is found under each one's present name, and one rule's drop leaves it", async () => {
  const { commentAuthor } = blog().copies;
  const second = { ...commentAuthor, fields: { signature: 'name' }, formerly: 'earlier' };
  const world = await operate({ ...blog(), copies: { commentAuthor, second } });
  await world.behindItsBack(() => world.put(user('ada', 'Ada'), comment(0, 'ada', 'old')));
  const tasks = ['commentAuthor', 'earlier'].map((rule) => rawJob(commentKey(0), rule).work);
  await world.sendToDlq({ v: 1, key: 'used', work: { kind: 'joint', tasks } });
  const dlq = async (...args) => (await world.fanout('dlq', ...args, '--json')).json;

  expect(await dlq('list', '--rule', 'other')).toMatchObject({ messages: [], unselected: 1 });
  expect((await dlq('list', '--rule', 'second')).messages).toMatchObject([
    { kind: 'job', rule: null, rules: ['commentAuthor', 'second'], keys: [commentKey(0)] },
  ]);
  expect(await dlq('drop', '--rule', 'second', '--yes')).toMatchObject({ dropped: 0, unselected: 1 });
  expect(await dlq('replay', '--rule', 'commentAuthor')).toMatchObject({ replayed: 1 });
  await world.settled();
  expect(await world.get(commentKey(0))).toMatchObject({ authorName: 'Ada', signature: 'Ada' });
});

test('a replay and a drop go on in rounds past what can be held, and a list says what it did not reach', async () => {
  const world = await withStaleComments(45);
  const deployment = await world.open();
  await world.sendToDlq({ v: 99 }, ...lettersFor(45));
  const few = { mostHeld: 10 };
  const { messages, unread } = await listDeadLetters(deployment, few);
  expect([messages.length + unread, unread > 0]).toEqual([46, true]);
  expect(await replayDeadLetters(deployment, few)).toMatchObject({ replayed: 45, failed: 1, unread: 0 });
  await allShow(world, { Ada: 45 });

  await world.sendToDlq(...lettersFor(45));
  const confirm = vi.fn();
  const drop = await dropDeadLetters(deployment, { ...few, kind: 'item', confirm });
  expect(drop).toMatchObject({ dropped: 45, unselected: 1, unread: 0 });
  expect(confirm.mock.calls.length).toBeGreaterThan(1);
});

test('empty polls, repeated messages and deletes that fail in part neither lose nor double a letter', async () => {
  const world = await withStaleComments(25);
  await world.sendToDlq(...lettersFor(25));
  const deployment = await world.open();
  let polls = 0;
  deployment.clients.sqs.middlewareStack.add(
    (next, { commandName }) =>
      async (args) => {
        if (commandName !== 'ReceiveMessageCommand') return next(args);
        if (++polls <= 2) return { output: { $metadata: {} }, response: {} };
        // The third poll hides nothing, so its messages come again.
        return next(polls === 3 ? { ...args, input: { ...args.input, VisibilityTimeout: 0 } } : args);
      },
    { step: 'initialize' },
  );
  expect((await listDeadLetters(deployment)).messages).toHaveLength(25);

  world.emulator.intercept = ({ operation }) => (operation === 'DeleteMessageBatch' ? { partial: 3 } : undefined);
  expect(await replayDeadLetters(deployment)).toMatchObject({ replayed: 23, failed: 2 });
  expect(await world.deadLetters()).toHaveLength(2);
});

test('letters stay held for as long as a slow replay takes', async () => {
  const world = await withStaleComments(2);
  await world.sendToDlq(...lettersFor(2));
  let seenMeanwhile: unknown;
  world.emulator.intercept = async ({ caller, operation }) => {
    if (caller !== 'command' || operation !== 'DeleteMessageBatch') return;
    await new Promise((resolve) => setTimeout(resolve, 2500));
    seenMeanwhile = await world.deadLetters();
  };
  expect(await replayDeadLetters(await world.open(), { holdSeconds: 2, limit: 2 })).toMatchObject({ replayed: 2 });
  expect(seenMeanwhile).toEqual([]);
});

test('the real command needs no AWS settings for a local stack, and releases its letters on Ctrl-C', async () => {
  const world = await withStaleComments(30);
  await world.sendToDlq(...lettersFor(30));
  const { child, ended } = spawnFanout(['dlq', 'replay', '--rate', '1', '--json', '--deployment', world.file]);
  world.emulator.intercept = ({ caller, operation }) => {
    if (caller === 'command' && operation === 'UpdateItem' && !child.killed) child.kill('SIGINT');
  };
  const { status, stdout } = await ended;
  const { replayed, skipped } = JSON.parse(stdout);
  expect([status, replayed + skipped, skipped > 0]).toEqual([2, 30, true]);
  expect(await world.deadLetters()).toHaveLength(skipped);
  expect(authorNames(await world.scan())).toEqual({ Ada: replayed, old: skipped });
});
