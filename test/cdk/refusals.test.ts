import { Duration } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { AttributeType, StreamViewType, Table, TableV2 } from 'aws-cdk-lib/aws-dynamodb';
import { expect, test } from 'vitest';
import { Fanout } from '../../lib/cdk/index.js';
import { FanoutError } from '../../lib/index.js';
import { blog } from '../support/blog.js';
import config from './every-rule.config.js';
import { newStack, synthesize } from './synthesize.js';

const text = (name) => ({ name, type: AttributeType.STRING });
const keys = { partitionKey: text('PK'), sortKey: text('SK') };
const both = StreamViewType.NEW_AND_OLD_IMAGES;
const arn = (region) => `arn:aws:dynamodb:${region}:111111111111:table/app`;
const v1 = (props) => (stack) => new Table(stack, 'Own', { ...keys, ...props });
const v2 = (props) => (stack) => new TableV2(stack, 'Own', { ...keys, ...props });
const imported = (attributes) => (stack) => Table.fromTableAttributes(stack, 'Own', attributes);

function refusal(props) {
  const stack = newStack({ env: { account: '111111111111', region: 'eu-west-1' } });
  try {
    new Fanout(stack, 'Fanout', { config: blog(), ...props(stack) });
  } catch (error) {
    expect(error).toBeInstanceOf(FanoutError);
    return error.message;
  }
}

test.each([
  ['a Table without a stream', v1({}), 'has no stream. It needs a NEW_AND_OLD_IMAGES stream'],
  ['a TableV2 without a stream', v2({}), 'has no stream.'],
  ['a Table with keys only', v1({ stream: StreamViewType.KEYS_ONLY }), 'has a KEYS_ONLY stream'],
  ['a TableV2 with new images only', v2({ dynamoStream: StreamViewType.NEW_IMAGE }), 'has a NEW_IMAGE stream'],
  ['an import without a stream', imported({ tableName: 'app' }), 'has no stream ARN'],
  [
    "an import with another table's stream",
    imported({ tableName: 'app', tableStreamArn: `${arn('eu-west-1')}2/stream/1` }),
    'not a stream of app',
  ],
  ['a table in another region', (stack) => Table.fromTableArn(stack, 'Own', arn('us-east-1')), 'is in us-east-1'],
  [
    'a table in another account',
    (stack) => Table.fromTableArn(stack, 'Own', arn('eu-west-1').replace('111111111111', '222222222222')),
    "is in 222222222222, and this stack in 111111111111. Deploy the construct in the table's account.",
  ],
  [
    'a Table with other keys',
    v1({ stream: both, sortKey: undefined }),
    'keyed by "PK" (S), but the map says "PK" (S) and',
  ],
  [
    'a TableV2 with another key type',
    v2({ dynamoStream: both, sortKey: { name: 'SK', type: AttributeType.NUMBER } }),
    'keyed by "PK" (S) and "SK" (N)',
  ],
])('%s is refused by name', (_, create, cause) => {
  const message = refusal((stack) => ({ tables: { app: create(stack) } }));
  expect(message).toContain('The table "app" (Shop/Own)');
  expect(message).toContain(cause);
});

test.each([
  ['Table', v1({ stream: both })],
  ['TableV2', v2({ dynamoStream: both })],
])('a %s is taken as it is, and may get its index later, but must have it by synthesis', (_, create) => {
  const withIndex = (partitionKey) =>
    synthesize(
      (stack) => ({ config, tables: { likes: create(stack) } }),
      ({ tables }) => partitionKey && tables.likes.addGlobalSecondaryIndex({ indexName: 'ByUser', partitionKey }),
    );
  expect(withIndex(text('userRef')).one('Lambda::EventSourceMapping', 'likes').EventSourceArn).toBe('Own.StreamArn');
  expect(() => withIndex(undefined)).toThrow('has no index "ByUser"');
  expect(() => withIndex(text('other'))).toThrow('has an index "ByUser" that is keyed by "other" (S)');
});

test('a table that no rule uses needs no stream', () => {
  expect(refusal((stack) => ({ config: blog({}, { copies: {} }), tables: { app: v1({})(stack) } }))).toBeUndefined();
});

const shortIndex = { app: { partitionKey: 'id', indexes: { i: { partitionKey: 'x' } } } };

test.each([
  [{ workers: 1 }, 'workers: Give a whole number from 2 to 1000'],
  [{ workers: 2.5 }, 'workers: Give a whole number'],
  [{ backfill: false }, "backfill: Give 'automatic' or 'manual'"],
  [{ auditSample: 0 }, 'auditSample: Give a whole number'],
  [{ auditSample: 10, auditSchedule: false }, 'auditSample: The audit is turned off'],
  [{ auditSchedule: 'rate(1 day)' }, 'auditSchedule: Give a Schedule, or false'],
  [{ workerMemorySize: 1 }, 'workerMemorySize: Give a whole number from 256 to 10240'],
  [{ streamHandlerReservedConcurrency: 0 }, 'streamHandlerReservedConcurrency: Give a whole number from 1'],
  [{ workerReservedConcurrency: 3 }, 'workerReservedConcurrency: Give at least 4, the number of workers'],
  [{ securityGroups: [] }, 'securityGroups: It needs a vpc'],
  [{ batchWindow: 5 }, 'batchWindow: Give a Duration of whole seconds'],
  [{ batchWindow: Duration.millis(500) }, 'batchWindow: Give a Duration of whole seconds'],
  [{ batchWindow: Duration.minutes(6) }, 'from 0 to 300'],
  [{ tables: { ap: undefined } }, 'The map has no table "ap". It has "app".'],
  [{ tables: { app: 'my-table' } }, '"app" is not an ITable'],
  [{ config: blog({ from: 'Usr' }) }, 'copies.commentAuthor.from'],
  [{ config: { tables: shortIndex, entities: {} } }, 'DynamoDB would refuse the index "i"'],
  [{ streamsEndpoint: 'vpce-1.example' }, 'streamsEndpoint: It needs a vpc'],
])('bad props are refused with their place and cause (%#)', (props, message) => {
  expect(refusal(() => props)).toContain(message);
});

test('one table cannot stand for two of the map', () => {
  const twice = (table) => ({ config, tables: { app: table, views: table } });
  expect(refusal((stack) => twice(v1({ stream: both })(stack)))).toContain('"app" and "views" are the same table');
});

test('an error in the model stops synthesis, and a warning shows there', () => {
  const accessPatterns = { byAuthor: { read: 'Comment', given: ['authorId'] } };
  expect(refusal(() => ({ config: blog({}, { accessPatterns }) }))).toMatch(/accessPatterns\.byAuthor.*\[read\.scan\]/);

  const stack = newStack();
  const entities = { ...blog().entities, Event: { key: { PK: 'EVENTS', SK: '{eventId}' } } };
  new Fanout(stack, 'Fanout', { config: blog({}, { entities }) });
  const warnings = Annotations.fromStack(stack).findWarning('/Shop/Fanout', Match.anyValue());
  expect(warnings.map(({ entry }) => entry.data)).toContainEqual(
    expect.stringMatching(/entities\.Event.*partition\.constant/),
  );
});
