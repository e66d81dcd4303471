import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  type Message,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import { chunk } from 'es-toolkit';
import { inRequests } from '../engine/jobs/outbox.js';
import { request } from './clients.js';
import { QUEUE_SOURCE } from './lambda-settings.js';

const BATCH = 10;
const REQUEST_BYTES = 1000 * 1024;

/**
 * SQS counts a message's age from when it was sent, so an old dead letter is sent again, and only then deleted. One that
 * fails on the way is left for the next time, at worst twice. Gives how many were renewed.
 */
export async function renewDeadLetters(
  client: SQSClient,
  QueueUrl: string,
  sentBefore: number,
  deadline: number,
): Promise<number> {
  const receive = new ReceiveMessageCommand({
    QueueUrl,
    MaxNumberOfMessages: BATCH,
    // SQS shows a message only by hiding it, and none must come round again while this runs.
    VisibilityTimeout: QUEUE_SOURCE.timeoutSeconds,
    MessageSystemAttributeNames: ['SentTimestamp'],
    WaitTimeSeconds: 1,
  });
  const isOld = ({ Attributes }: Message): boolean => Number(Attributes?.SentTimestamp) < sentBefore;
  const young: Message[] = [];
  let renewed = 0;
  try {
    while (Date.now() < deadline) {
      const { Messages = [] } = await request(`Reading ${QueueUrl}`, () => client.send(receive));
      if (Messages.length === 0) break;
      young.push(...Messages.filter((message) => !isOld(message)));
      const old = Messages.filter(isOld).map((message) => ({ ...message, body: message.Body ?? '' }));
      for (const batch of inRequests(old, REQUEST_BYTES)) renewed += await renew(client, QueueUrl, batch);
    }
  } finally {
    // One that this fails for shows again by itself, when its time is up.
    for (const batch of chunk(young, BATCH)) {
      const Entries = handlesOf(batch).map((entry) => ({ ...entry, VisibilityTimeout: 0 }));
      const release = new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries });
      await request(`Changing visibility in ${QueueUrl}`, () => client.send(release));
    }
  }
  return renewed;
}

const handlesOf = (messages: readonly Message[]): { Id: string; ReceiptHandle: string | undefined }[] =>
  messages.map(({ ReceiptHandle }, i) => ({ Id: String(i), ReceiptHandle }));

async function renew(client: SQSClient, QueueUrl: string, messages: readonly Message[]): Promise<number> {
  const Entries = messages.map(({ Body }, i) => ({ Id: String(i), MessageBody: Body }));
  const { Successful: sent = [] } = await request(`Sending to ${QueueUrl}`, () =>
    client.send(new SendMessageBatchCommand({ QueueUrl, Entries })),
  );
  const copied = handlesOf(messages).filter(({ Id }) => sent.some((entry) => entry.Id === Id));
  if (copied.length === 0) return 0;
  const { Successful: deleted = [] } = await request(`Deleting from ${QueueUrl}`, () =>
    client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries: copied })),
  );
  return deleted.length;
}
