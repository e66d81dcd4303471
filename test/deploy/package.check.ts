/** The way in for a project with no CDK app: a table that exists, `fanout package`, and the AWS CLI. */

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateTableCommand } from '@aws-sdk/client-dynamodb';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { createClients } from '../../lib/aws/clients.js';
import { QUIET_SECONDS } from '../../lib/aws/lambda-settings.js';
import { folderWith } from '../files/scratch.js';
import { definitions, schema } from '../local/emulator/use-emulator.js';
import { authorNames, blog, comment, user } from '../support/blog.js';
import { connection, readStack } from './deploy.js';
import { detach } from './detach.js';
import { aws, fanout } from './run.js';
import { startGuard } from './start-guard.js';
import { startLambda } from './start-lambda.js';
import { tableOf } from './table-of.js';

const moto = process.env.FANOUT_TEST_ENDPOINT;

test('a package deploys beside an existing table, mends its stale copies and follows a rename', async () => {
  const clients = createClients(connection(moto, 'application'));
  onTestFinished(() => clients.destroy());
  const { TableDescription: existing } = await clients.dynamodb.send(
    new CreateTableCommand({
      TableName: 'blog',
      BillingMode: 'PAY_PER_REQUEST',
      KeySchema: schema('PK', 'SK'),
      AttributeDefinitions: definitions({ PK: 'S', SK: 'S' }),
      StreamSpecification: { StreamEnabled: true, StreamViewType: 'NEW_AND_OLD_IMAGES' },
    }),
  );

  const folder = folderWith({ 'map.json': JSON.stringify(blog()) });
  const [map, out, packaged] = ['map.json', 'fanout', 'packaged.yaml'].map((name) => join(folder, name));
  const written = await fanout(moto, 'nobody', 'package', '--config', map, '--out', out, '--batch-window', '0');
  expect(written).toMatchObject({ status: 0, stderr: expect.stringMatching(/^Nobody subscribes.*\n$/) });
  const file = join(out, 'template.yaml');
  await aws(moto, 's3', 'mb', 's3://artifacts');
  const upload = ['--template-file', file, '--s3-bucket', 'artifacts', '--output-template-file', packaged];
  await aws(moto, 'cloudformation', 'package', ...upload);
  // Not `deploy`, since moto leaves out the outputs of a stack that a change set made.
  await aws(
    moto,
    ...['cloudformation', 'create-stack', '--stack-name', 'Blog', '--template-body', `file://${packaged}`],
    ...['--capabilities', 'CAPABILITY_IAM', '--parameters', 'ParameterKey=AppTableName,ParameterValue=blog'],
    `ParameterKey=AppStreamArn,ParameterValue=${existing.LatestStreamArn}`,
  );

  const { StreamArn } = await detach(clients, { ResourceType: 'AWS::DynamoDB::Table', PhysicalResourceId: 'blog' });
  const template = await readStack(moto, 'Blog', parse(readFileSync(file, 'utf8')), {
    AppTableName: 'blog',
    AppStreamArn: StreamArn,
  });
  expect(template.stack.StackStatus).toBe('CREATE_COMPLETE');
  const app = tableOf(clients.dynamodb, 'blog');
  await app.put(user('ada', 'Ada'), comment(1, 'ada', 'stale'), comment(2, 'ada', 'Ada'));

  const policies = Object.fromEntries(template.all('IAM::Role').map(({ id }) => [id, template.allowed(id)]));
  const guard = await startGuard(moto, template.stack.StackId, policies);
  const lambda = startLambda({ ...template, codeOf: ({ Code }) => join(out, Code) }, guard, clients.sqs);
  onTestFinished(() => lambda.stop().finally(guard.stop));
  lambda.clock.offset = -QUIET_SECONDS * 1000;
  await lambda.fire('Tick');
  lambda.clock.offset = 0;
  await lambda.fire('Tick');
  expect(authorNames(await app.scan())).toEqual({ Ada: 2 });

  await app.put(user('ada', 'Countess'));
  await lambda.settled();
  expect(authorNames(await app.scan())).toEqual({ Countess: 2 });
  expect([guard.denied, lambda.errors]).toEqual([[], []]);
  expect(await fanout(moto, 'operator', 'audit', '--stack', 'Blog', '--checkpoints', folder)).toMatchObject({
    status: 0,
  });
});
