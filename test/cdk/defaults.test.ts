import { RemovalPolicy } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { Table } from 'aws-cdk-lib/aws-dynamodb';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import { beforeAll, expect, test } from 'vitest';
import { Fanout } from '../../lib/cdk/index.js';
import { parseMessage } from '../../lib/engine/jobs/message.js';
import { compileMap } from '../../lib/rules/index.js';
import { blog } from '../support/blog.js';
import { newStack, synthesize } from './synthesize.js';

let plain: ReturnType<typeof synthesize>;
beforeAll(() => {
  plain = synthesize();
});

test('every alarm tells a topic that is made and output, and that lets CloudWatch publish', () => {
  const actions = plain.all('CloudWatch::Alarm').map(({ AlarmActions, OKActions }) => [AlarmActions, OKActions].join());
  expect(new Set(actions)).toEqual(new Set(['AlarmTopic,AlarmTopic']));
  expect(plain.outputs.map(({ Value }) => Value)).toContain('AlarmTopic');
  expect(plain.one('SNS::TopicPolicy', 'AlarmTopic').PolicyDocument.Statement).toContainEqual(
    expect.objectContaining({ Effect: 'Allow', Principal: { Service: 'cloudwatch.amazonaws.com' } }),
  );
});

test.each([
  ['nobody subscribes', 1, () => ({}), () => {}],
  ['someone subscribes', 0, () => ({}), (topic) => topic.addSubscription(new EmailSubscription('ops@example.com'))],
  ['a topic is passed in', 0, (stack) => ({ alarmTopic: new Topic(stack, 'OnCall') }), () => {}],
])('where %s, the warnings about the alarms number %i', (_, count, props, later) => {
  const stack = newStack();
  later(new Fanout(stack, 'Fanout', { config: blog(), ...props(stack) }).alarmTopic);
  expect(Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('no-subscriber'))).toHaveLength(count);
});

test('the alarm on held rules says how to release one that its trial holds', () => {
  expect(plain.one('CloudWatch::Alarm', 'Held').AlarmDescription).toContain('fanout approve');
});

test('a small audit runs daily and feeds an alarm, unless it is turned off', () => {
  const { ScheduleExpression, Targets } = plain.one('Events::Rule', 'Audit');
  expect([ScheduleExpression, parseMessage(compileMap(blog()), Targets[0].Input).sample]).toEqual([
    'rate(1 day)',
    1000,
  ]);
  expect(plain.one('CloudWatch::Alarm', 'Drift').MetricName).toBe('Drift');
  const ids = ['Events::Rule', 'CloudWatch::Alarm']
    .flatMap(synthesize({ auditSchedule: false }).all)
    .map(({ id }) => id);
  expect(ids.join()).not.toMatch(/Audit|Drift/);
});

test.each([
  [{}, true],
  [{ deletionProtection: false }, false],
  // Protection would fail the rollback of a first deployment, which this policy exists to allow.
  [{ removalPolicy: RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE }, false],
])('with %o, the protection of every table is %s', (props, expected) => {
  const tables = synthesize(props).all('DynamoDB::Table');
  expect(tables.map((table) => table.DeletionProtectionEnabled)).toEqual([expected, expected, expected]);
});

test("the journal's entries expire, and no stream or backup keeps them", () => {
  const journal = plain.one('DynamoDB::Table', 'JournalTable');
  expect(journal).toMatchObject({
    TimeToLiveSpecification: { AttributeName: 'expiresAt', Enabled: true },
    PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: false },
    SSESpecification: { SSEEnabled: true },
  });
  expect(journal).not.toHaveProperty('StreamSpecification');
  for (const { Environment } of plain.all('Lambda::Function'))
    expect(JSON.parse(Environment.Variables.FANOUT_SETTINGS).resources.journalTable).toBe('JournalTable');
});

test("the journal takes the customer's key of the application's table", () => {
  const { one } = synthesize((stack) => {
    const attributes = { tableName: 'app', tableStreamArn: 'arn:aws:dynamodb:r:1:table/app/stream/1' };
    return {
      tables: { app: Table.fromTableAttributes(stack, 'App', { ...attributes, encryptionKey: new Key(stack, 'Key') }) },
    };
  });
  expect(one('DynamoDB::Table', 'JournalTable').SSESpecification.KMSMasterKeyId).toBe('Key.Arn');
});
