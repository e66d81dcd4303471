import { readFileSync } from 'node:fs';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import { Domain } from 'aws-cdk-lib/aws-opensearchservice';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { expect, test } from 'vitest';
import { Fanout } from '../../lib/cdk/index.js';
import { blog } from '../support/blog.js';
import { newStack, templateOf } from './synthesize.js';

/** Runs the example of the manual that holds `words`, with the stack as `this`. */
function runExample(words, stack, given) {
  const blocks = ['deploying', 'mirrors']
    .map((page) => readFileSync(`docs/${page}.md`, 'utf8'))
    .join('')
    .match(/(?<=```ts\n)[^`]*/g);
  const { GatewayVpcEndpointAwsService, InterfaceVpcEndpointAwsService, Port } = ec2;
  const names = { Fanout, GatewayVpcEndpointAwsService, InterfaceVpcEndpointAwsService, Port, ...given };
  new Function(
    ...Object.keys(names),
    blocks.find((code) => code.includes(words)),
  ).apply(stack, Object.values(names));
  return templateOf(stack);
}

const isolatedVpc = (stack) =>
  new ec2.Vpc(stack, 'Vpc', {
    availabilityZones: ['a'],
    subnetConfiguration: [{ name: 'inner', subnetType: ec2.SubnetType.PRIVATE_ISOLATED }],
  });

test("the manual's VPC without NAT has the three endpoints, and the worker knows that of the streams", () => {
  const stack = newStack();
  const { all, one } = runExample('streamsEndpoint', stack, { config: blog(), vpc: isolatedVpc(stack) });
  const services = all('EC2::VPCEndpoint').map(({ ServiceName }) => ServiceName.split('.').at(-1));
  expect(services).toEqual(['dynamodb', 'sqs', 'dynamodb-streams']);
  const { Variables } = one('Lambda::Function', 'Worker').Environment;
  expect(Variables.AWS_ENDPOINT_URL_DYNAMODB_STREAMS).toBe('https://regional.vpce.example');
});

test("the manual lets a store's function in on both ports of ElastiCache Serverless", () => {
  const stack = newStack();
  const vpc = isolatedVpc(stack);
  const mirrors = { profile: { from: 'User', store: 'cache', key: 'user:{userId}', fields: { name: 'name' } } };
  const people = { from: 'User', store: 'search', collection: 'people', key: '{userId}', fields: { name: 'name' } };
  const config = {
    ...blog(),
    stores: { cache: { type: 'valkey' }, search: { type: 'opensearch' } },
    mirrors: { ...mirrors, people },
  };
  const domain = Domain.fromDomainAttributes(stack, 'Domain', {
    domainArn: 'arn:aws:es:us-east-1:123456789012:domain/search',
    domainEndpoint: 'search.example',
  });
  const cacheUrl = new Secret(stack, 'Url');
  const cacheSecurityGroup = new ec2.SecurityGroup(stack, 'Cache', { vpc });
  const { one } = runExample('tcpRange', stack, { stack, config, cacheUrl, vpc, domain, cacheSecurityGroup });
  expect(one('EC2::SecurityGroupIngress')).toMatchObject({ GroupId: 'Cache.GroupId', FromPort: 6379, ToPort: 6380 });
});
