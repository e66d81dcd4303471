/** A map at the limit of 200 rules, whose addresses reach the worker through a secret. */

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateSecretCommand, PutSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { createClients } from '../../lib/aws/clients.js';
import { folderWith } from '../files/scratch.js';
import { blog, user } from '../support/blog.js';
import { connection, readStack } from './deploy.js';
import { aws, fanout } from './run.js';
import { startGuard } from './start-guard.js';
import { startLambda } from './start-lambda.js';
import { tableOf } from './table-of.js';

const moto = process.env.FANOUT_TEST_ENDPOINT;

test('200 event rules deploy, and each tells its own queue of a change', async () => {
  const rules = Array.from({ length: 200 }, (_, i) => `changed${i}`);
  const map = { ...blog(), copies: {}, events: Object.fromEntries(rules.map((name) => [name, { from: 'User' }])) };
  const folder = folderWith({
    'map.json': JSON.stringify(map),
    'fanout.package.yaml': 'createTables: [app]\nworkers: 2',
  });
  const [file, packaged] = ['template.yaml', 'packaged.yaml'].map((name) => join(folder, name));
  await fanout(moto, 'nobody', 'package', '--config', join(folder, 'map.json'), '--out', folder);
  const clients = createClients(connection(moto, 'application'));
  const secrets = new SecretsManagerClient(connection(moto, 'test'));
  onTestFinished(() => [clients, secrets].forEach((client) => void client.destroy()));

  // Moto's CloudFormation makes no secret, so it is made here, and later filled with what the template says.
  const { ARN } = await secrets.send(new CreateSecretCommand({ Name: 'addresses', SecretString: '{}' }));
  const written = parse(readFileSync(file, 'utf8'));
  const secretId = Object.keys(written.Resources).find((id) => id.includes('Addresses'));
  writeFileSync(file, JSON.stringify(written).replaceAll(`{"Ref":"${secretId}"}`, `"${ARN}"`));
  await aws(moto, 's3', 'mb', 's3://large');
  await aws(
    moto,
    'cloudformation',
    'package',
    '--template-file',
    file,
    '--s3-bucket',
    'large',
    '--output-template-file',
    packaged,
  );
  await aws(moto, 's3', 'cp', packaged, 's3://large/template.yaml');
  // Moto reads this URL from its own S3.
  const source = ['--template-url', 'https://large.s3.amazonaws.com/template.yaml', '--capabilities', 'CAPABILITY_IAM'];
  await aws(moto, 'cloudformation', 'create-stack', '--stack-name', 'Large', ...source, '--cli-read-timeout', '0');
  const template = await readStack(moto, 'Large', written, { [secretId]: ARN });
  const { SecretString } = template.one('SecretsManager::Secret');
  await secrets.send(new PutSecretValueCommand({ SecretId: ARN, SecretString }));

  const policies = Object.fromEntries(template.all('IAM::Role').map(({ id }) => [id, template.allowed(id)]));
  const guard = await startGuard(moto, template.stack.StackId, policies);
  const lambda = startLambda({ ...template, codeOf: ({ Code }) => join(folder, Code) }, guard, clients.sqs);
  onTestFinished(() => lambda.stop().finally(guard.stop));
  // An event rule sends what happens after the tick that adopts it.
  lambda.clock.offset = -10_000;
  await lambda.fire('Tick');
  lambda.clock.offset = 0;
  const { tables, events } = JSON.parse(SecretString);
  await tableOf(clients.dynamodb, tables.app).put(user('ada', 'Ada'));
  await lambda.settled();

  const told = [];
  for (const rule of rules) {
    const { Messages = [] } = await clients.sqs.send(new ReceiveMessageCommand({ QueueUrl: events[rule] }));
    told.push(...Messages.map(({ Body }) => JSON.parse(Body).rule));
  }
  expect(told).toEqual(rules);
  expect([guard.denied, lambda.errors]).toEqual([[], []]);
});
