import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Vpc } from 'aws-cdk-lib/aws-ec2';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Domain } from 'aws-cdk-lib/aws-opensearchservice';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { beforeAll, expect, test } from 'vitest';
import config from '../../examples/market/fanout.config.js';
import { synthesize } from './synthesize.js';

const secretIn = (stack, id) => ({ secret: new Secret(stack, id) });
const KEY = 'arn:aws:kms:us-east-1:123456789012:key/1';
const DOMAIN = { domainArn: 'arn:aws:es:us-east-1:123456789012:domain/d', domainEndpoint: 'd.example' };

let [template, assembly] = [];
beforeAll(() => {
  const stores = (stack) => ({
    search: { domain: Domain.fromDomainAttributes(stack, 'Domain', DOMAIN) },
    cache: {
      secret: Secret.fromSecretAttributes(stack, 'Cache', {
        secretCompleteArn: 'arn:aws:secretsmanager:us-east-1:123456789012:secret:cache-AbCdEf',
        encryptionKey: Key.fromKeyArn(stack, 'Key', KEY),
      }),
      vpc: Vpc.fromVpcAttributes(stack, 'Vpc', { vpcId: 'v', availabilityZones: ['a'], privateSubnetIds: ['s'] }),
    },
    docs: secretIn(stack, 'Docs'),
  });
  template = synthesize(
    (stack) => ({ config, stores: stores(stack) }),
    (fanout, stack) => {
      fanout.grantOperator(new Role(stack, 'Operator', { assumedBy: new AccountRootPrincipal() }));
      assembly = stack.node.root.outdir;
    },
  );
});

const codeOf = (name) =>
  join(assembly, `asset.${template.one('Lambda::Function', name).Code.S3Key.replace('.zip', '')}`);
const allowed = (name) => template.allowed(template.one('IAM::Role', name).id);

test("only a store's own function has its VPC and its driver, which loads from there", () => {
  const inVpc = template.all('Lambda::Function').filter(({ VpcConfig }) => VpcConfig);
  expect(inVpc).toEqual([template.one('Lambda::Function', 'Storecache')]);
  expect(readdirSync(codeOf('Worker'))).not.toContain('node_modules');
  expect(readdirSync(join(codeOf('Storecache'), 'node_modules'))).toEqual(['iovalkey']);
  const drivers = { Storecache: 'iovalkey', Storedocs: 'mongodb', Storesearch: '@opensearch-project/opensearch/aws' };
  const script = Object.entries(drivers).map(
    ([name, driver]) =>
      `require('module').createRequire(${JSON.stringify(join(codeOf(name), 'index.js'))})('${driver}');`,
  );
  expect(
    execFileSync(process.execPath, ['-e', `${script.join('')}console.log('loaded')`], { encoding: 'utf8', env: {} }),
  ).toBe('loaded\n');
});

test("it reads its own queue, secret or index, and writes to no table of the application's", () => {
  const send = ['sqs:SendMessage'];
  expect(allowed('Storedocs')).toEqual({
    'StoredocsLogs.Arn': ['logs:CreateLogStream', 'logs:PutLogEvents'],
    Docs: ['secretsmanager:GetSecretValue'],
    'Tableapp.Arn': ['dynamodb:BatchGetItem', 'dynamodb:Scan'],
    'JournalTable.Arn': ['dynamodb:PutItem'],
    'StateTable.Arn': ['dynamodb:BatchGetItem', 'dynamodb:BatchWriteItem', 'dynamodb:PutItem', 'dynamodb:Query'],
    'StoreQueuedocs.Arn': [
      'sqs:ChangeMessageVisibility',
      'sqs:DeleteMessage',
      'sqs:GetQueueAttributes',
      'sqs:ReceiveMessage',
      ...send,
    ],
    'StoreQueuecache.Arn': send,
    'StoreQueuesearch.Arn': send,
    'WorkQueue.Arn': send,
    'DeadLetterQueue.Arn': send,
  });
  const paths = Object.keys(allowed('Storesearch')).filter((arn) => arn.startsWith(DOMAIN.domainArn));
  expect(paths.map((arn) => arn.slice(DOMAIN.domainArn.length)).sort()).toEqual([
    '/products',
    '/products/_bulk',
    '/products/_count',
    '/products/_mapping',
    '/products/_mget',
    '/products/_settings',
  ]);
  expect(allowed('Worker')['StoreQueuedocs.Arn']).toEqual(send);
  expect(allowed('Worker').Docs).toBeUndefined();
});

test('a bulk request is granted as the PUT that the driver sends, and an operator may list an index', () => {
  const on = (role, path) => allowed(role)[DOMAIN.domainArn + path];
  for (const role of ['Storesearch', 'Operator']) expect(on(role, '/products/_bulk')).toEqual(['es:ESHttpPut']);
  expect(on('Operator', '/products/_search')).toEqual(['es:ESHttpGet']);
  expect(on('Operator', '/_search/scroll')).toEqual(['es:ESHttpDelete', 'es:ESHttpPost']);
});

test("a secret under an imported key can be decrypted by its store's function alone", () => {
  expect([allowed('Storecache')[KEY], allowed('Worker')[KEY]]).toEqual([['kms:Decrypt'], undefined]);
});

test('its queue and its failures have alarms', () => {
  expect(JSON.stringify(template.one('CloudWatch::Alarm', 'QueueAgecache'))).toContain('StoreQueuecache.QueueName');
  expect(template.one('CloudWatch::Alarm', 'StoreFailures').MetricName).toBe('StoreFailures');
});

test.each([
  [() => ({}), 'stores.search: Give a secret that holds its URL, or else a domain.'],
  [() => ({ search: { secret: 'https://ann:hunter2@host' } }), /^(?!.*hunter2)stores.search: Give a secret/s],
  [(stack) => ({ serach: secretIn(stack, 'S') }), 'stores: The map has no store "serach".'],
  [(stack) => ({ search: { ...secretIn(stack, 'S'), securityGroups: [] } }), 'need a vpc'],
])('wrong stores are refused: %#', (stores, message) => {
  expect(() => synthesize((stack) => ({ config, stores: stores(stack) }))).toThrow(message);
});
