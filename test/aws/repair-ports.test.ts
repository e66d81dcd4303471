import { expect, test, vi } from 'vitest';
import { dynamoStreams } from '../../lib/aws/aws-ports.js';
import { renewDeadLetters } from '../../lib/aws/renew-dead-letters.js';
import { range, useEmulator } from '../local/emulator/use-emulator.js';

test('old dead letters are sent anew as they are, and young ones are left in sight', async () => {
  const { sqs, queue } = await useEmulator();
  const QueueUrl = await queue('letters');
  // Three of these do not fit in one request.
  const old = range(12).map((i) => `${i}`.padEnd(i < 3 ? 400_000 : 5, '.'));
  for (const MessageBody of old) await sqs.sendMessage({ QueueUrl, MessageBody });
  const sentBefore = Date.now() + 1;
  await vi.waitUntil(() => Date.now() > sentBefore);
  const { MessageId: young } = await sqs.sendMessage({ QueueUrl, MessageBody: 'young' });

  expect(await renewDeadLetters(sqs, QueueUrl, sentBefore, Number.POSITIVE_INFINITY)).toBe(12);

  const receive = { QueueUrl, MaxNumberOfMessages: 10, MessageSystemAttributeNames: ['SentTimestamp'] };
  const left = [];
  for (const _ of range(4)) left.push(...((await sqs.receiveMessage(receive)).Messages ?? []));
  expect(left.map(({ Body }) => Body).sort()).toEqual([...old, 'young'].sort());
  expect(left.filter(({ Attributes }) => Number(Attributes.SentTimestamp) < sentBefore)).toEqual([]);
  expect(left.find(({ Body }) => Body === 'young').MessageId).toBe(young);
});

test("a stream's shards are listed, and one is read from its oldest record", async () => {
  const { streams, StreamArn, put } = await useEmulator();
  await put('a');
  await put('b');
  const port = dynamoStreams(streams, undefined, undefined);
  const [{ id }] = await port.shards(StreamArn);
  const { changes } = await port.read(await port.open(StreamArn, id, undefined));
  expect(changes.map(({ key }) => key.pk.S)).toEqual(['a', 'b']);
});
