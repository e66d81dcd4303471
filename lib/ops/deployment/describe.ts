/** Asks AWS about the tables and queues themselves. */

import { DescribeTableCommand, type TableDescription } from '@aws-sdk/client-dynamodb';
import { GetQueueAttributesCommand } from '@aws-sdk/client-sqs';
import { request } from '../../aws/clients.js';
import { physicalName } from '../../aws/resources.js';
import type { Context } from '../../engine/contracts/context.js';
import { retry } from '../../engine/requests/retry.js';
import type { Table } from '../../map/entity.js';
import { FanoutError, quote } from '../../map/fanout-error.js';
import { keyAttributes } from '../../map/key.js';
import type { Deployment } from './open-deployment.js';

/** A request that the engine has no port for, retried as the engine's own are. */
export function sendRequest<T>(context: Context, what: string, send: () => Promise<T>): Promise<T> {
  return retry(context, context.deadline, () => request(what, send));
}

interface TableFacts {
  /** Differs between tables of one name: in two accounts, or before and after a restore. */
  readonly identity: string;
  /** DynamoDB's own figure, which may be six hours old. */
  readonly items: number;
}

/** @throws FanoutError if the table's key is not the one in the map. */
export async function describeTable({ context, clients, resources }: Deployment, table: Table): Promise<TableFacts> {
  const TableName = physicalName(resources, table);
  const { Table: found = {} } = await sendRequest(context, `Describing the table ${TableName}`, () =>
    clients.dynamodb.send(new DescribeTableCommand({ TableName })),
  );
  const [actual, declared] = [keyOf(found), keyAttributes(table).map(({ name, type }) => `${quote(name)} (${type})`)];
  if (String(actual) !== String(declared)) {
    const message = `The key of ${TableName} is ${actual.join(' and ')}, but the map says ${declared.join(' and ')}.`;
    throw new FanoutError('deployment.key-schema', message, { path: table.name && `tables.${table.name}` });
  }
  return { identity: JSON.stringify([found.TableArn, found.CreationDateTime]), items: found.ItemCount ?? 0 };
}

function keyOf({ KeySchema = [], AttributeDefinitions = [] }: TableDescription): string[] {
  return KeySchema.map(({ AttributeName: name = '' }) => {
    const type = AttributeDefinitions.find(({ AttributeName }) => AttributeName === name)?.AttributeType;
    return `${quote(name)} (${type})`;
  });
}

/** SQS's own estimates, which may be a minute old. */
export interface QueueDepth {
  readonly waiting: number;
  readonly inFlight: number;
  readonly delayed: number;
  readonly total: number;
}

const COUNTS = [
  'ApproximateNumberOfMessages',
  'ApproximateNumberOfMessagesNotVisible',
  'ApproximateNumberOfMessagesDelayed',
] as const;

export async function queueDepth({ context, clients }: Deployment, QueueUrl: string): Promise<QueueDepth> {
  const { Attributes } = await sendRequest(context, `Counting the messages in ${QueueUrl}`, () =>
    clients.sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: [...COUNTS] })),
  );
  const [waiting = 0, inFlight = 0, delayed = 0] = COUNTS.map((name) => Number(Attributes?.[name] ?? 0));
  return { waiting, inFlight, delayed, total: waiting + inFlight + delayed };
}
