import { expect, test } from 'vitest';
import { toChange } from '../../lib/aws/handlers.js';
import { authorNames, blog, comment, comments, user, userKey } from '../support/blog.js';
import { byHand, record } from '../support/by-hand.js';
import { seededWorld } from '../support/seeded-world.js';
import { intercept, send, THROTTLED } from '../support/staging.js';

const NO_FAILURES = { batchItemFailures: [] };
const rename = () => record(user('ada', 'A'), user('ada', 'B'));
const without = (one, ...images) => ({
  ...one,
  dynamodb: Object.fromEntries(Object.entries(one.dynamodb).filter(([name]) => !images.includes(name))),
});

/** Ada has been renamed from A to B, and no handler has heard of it. */
async function startRenamed({ rule, count = 3, tuning } = {}) {
  const world = await seededWorld(blog(rule), [user('ada', 'A'), ...comments(count, 'ada', 'A')]);
  const hand = await byHand(world, { tuning: { attempts: 2, ...tuning } });
  await world.put(user('ada', 'B'));
  return { world, hand };
}

test('while DynamoDB is down, the stream handler queues its work and reports no failure', async () => {
  const { world, hand } = await startRenamed();
  intercept(
    world,
    ({ service }) => service === 'dynamodb',
    () => THROTTLED,
  );
  expect(await hand.records(rename())).toEqual(NO_FAILURES);
  world.emulator.intercept = undefined;
  await hand.drain();
  expect(authorNames(await world.scan())).toEqual({ B: 3 });
});

test('while SQS is down, a small change still goes through', async () => {
  const { world, hand } = await startRenamed();
  intercept(world, send, () => THROTTLED);
  expect(await hand.records(rename())).toEqual(NO_FAILURES);
  expect(authorNames(await world.scan())).toEqual({ B: 3 });
});

test.each([
  ['refuses the request', THROTTLED],
  ['accepts no entry', { partial: 0 }],
])('where SQS %s, the stream handler fails the batch from its first record', async (_, answer) => {
  const { world, hand } = await startRenamed({ count: 30, tuning: { inlineWalkPage: 25 } });
  intercept(world, send, () => answer);
  const records = [record(undefined, user('bob', 'Bob')), rename()];
  const itemIdentifier = records[0].dynamodb.SequenceNumber;
  expect(await hand.records(...records)).toEqual({ batchItemFailures: [{ itemIdentifier }] });
});

test('the stream handler writes a bounded number of copies, and queues the rest', async () => {
  const { world, hand } = await startRenamed({ count: 20, tuning: { inlineWrites: 5 } });
  await hand.records(rename());
  expect(authorNames(await world.scan())).toEqual({ A: 15, B: 5 });
  await hand.drain();
  expect(authorNames(await world.scan())).toEqual({ B: 20 });
});

test.each([[['OldImage']], [['NewImage']], [['OldImage', 'NewImage']]])(
  'records without %s wipe nothing, are acted on by their keys, and are reported',
  async (images) => {
    const { world, hand } = await startRenamed({ rule: { onDelete: 'clear' } });
    await world.put(comment('new', 'ada', 'stale'));
    const records = [rename(), record(undefined, comment('new', 'ada', 'stale'))];
    await hand.records(...records.map((one) => without(one, ...images)));
    expect([authorNames(await world.scan()), await world.links()]).toEqual([{ B: 4 }, 4]);
    const report = { level: 'error', message: expect.stringContaining('NEW_AND_OLD_IMAGES') };
    expect(world.logs).toContainEqual(expect.objectContaining(report));
  },
);

test('a REMOVE without its old image still runs the delete policy', async () => {
  const { world, hand } = await startRenamed({ rule: { onDelete: { set: { authorName: 'gone' } } } });
  await world.remove(userKey('ada'));
  await hand.records(without(record(user('ada', 'B'), undefined), 'OldImage'));
  expect(authorNames(await world.scan())).toEqual({ gone: 3 });
});

test('the worker reports only the messages that failed', async () => {
  const { world, hand } = await startRenamed({ tuning: { inlineItems: 0 } });
  await hand.records(rename());
  const [job] = await hand.queued();
  expect(await hand.messages('not JSON', job)).toEqual({ batchItemFailures: [{ itemIdentifier: 'm0' }] });
  expect(authorNames(await world.scan())).toEqual({ B: 3 });
});

test('a job whose dead letter cannot be sent is delivered again', async () => {
  const { world, hand } = await startRenamed({
    rule: { fields: { 'authorId.name': 'name' }, ref: { userId: 'by' } },
    tuning: { inlineItems: 0 },
  });
  const unwritable = comment(0, 'ada', undefined, { by: 'ada' });
  await world.put(unwritable);
  await hand.records(record(undefined, unwritable));
  const [job] = await hand.queued();
  intercept(world, send, () => THROTTLED, 2);
  expect((await hand.messages(job)).batchItemFailures).toHaveLength(1);
  expect(await hand.messages(job)).toEqual(NO_FAILURES);
  expect(await world.deadLetters()).toMatchObject([{ cause: 'parent-not-a-map' }]);
});

const deletedAt = (time) => {
  const removal = record(user('ada', 'B'), undefined);
  return { ...removal, dynamodb: { ...removal.dynamodb, ApproximateCreationDateTime: time } };
};

test.each([
  ['missing', () => undefined],
  ['ISO text', () => new Date().toISOString()],
  ['a date', () => new Date()],
])('a deletion whose time is %s still cascades', async (kind, time) => {
  const { world, hand } = await startRenamed({ rule: { onDelete: 'delete', graceSeconds: 0 } });
  await world.remove(userKey('ada'));
  await hand.records(deletedAt(time()));
  await hand.drain();
  expect(await world.scan()).toEqual([]);
  expect(world.logs.some(({ message }) => message.includes('lack a time'))).toBe(kind === 'missing');
});

test.each(['yesterday', '', '2026-01-01T10:00:00', 1_800_000_000_000, -1, Number.NaN])(
  'a record whose time is %j is refused',
  (time) => expect(() => toChange(deletedAt(time))).toThrow('no usable ApproximateCreationDateTime'),
);
