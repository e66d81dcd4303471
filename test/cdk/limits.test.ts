import { readFileSync } from 'node:fs';
import { EventBus } from 'aws-cdk-lib/aws-events';
import { AccountPrincipal, AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Domain } from 'aws-cdk-lib/aws-opensearchservice';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import { mapValues } from 'es-toolkit';
import { beforeAll, describe, expect, test } from 'vitest';
import { Fanout } from '../../lib/cdk/index.js';
import { LARGE_MAPS } from './large-maps.js';
import { expectWithinQuotas } from './quotas.js';
import { newStack, standIn, synthesize } from './synthesize.js';

function storeIn(stack, name, { type }) {
  if (type !== 'opensearch') return { secret: Secret.fromSecretNameV2(stack, name, name) };
  const domainArn = `arn:aws:es:ap-southeast-2:123456789012:domain/${name.slice(0, 28)}`;
  return { domain: Domain.fromDomainAttributes(stack, name, { domainArn, domainEndpoint: 'd.example' }) };
}

function deployed(config, more = () => ({})) {
  const stack = newStack();
  const stores = mapValues(config.stores ?? {}, (store, name) => storeIn(stack, name, store));
  const fanout = new Fanout(stack, 'Fanout', { config, stores, encryptionKey: new Key(stack, 'Key'), ...more(stack) });
  // The operator's role is the application's, and the manual asks for this where the tables' names are long.
  const people = new Construct(stack, 'People');
  people.node.setContext('@aws-cdk/aws-iam.arnSizeEstimate', 175);
  fanout.grantOperator(new Role(people, 'Operator', { assumedBy: new AccountRootPrincipal() }));
  const { templateFullPath } = stack.node.root.synth().getStackArtifact(stack.artifactId);
  return readFileSync(templateFullPath, 'utf8');
}

test.each(Object.keys(LARGE_MAPS))("the largest map of %s stays within AWS's quotas", { timeout: 120_000 }, (kind) => {
  const text = deployed(LARGE_MAPS[kind]);
  expectWithinQuotas(JSON.parse(text), text);
});

test("200 event rules, each with a bus of its own, stay within AWS's quotas", { timeout: 120_000 }, () => {
  const config = LARGE_MAPS.events;
  const busesIn = (stack) => mapValues(config.events, (_, name) => EventBus.fromEventBusName(stack, name, name));
  const text = deployed(config, (stack) => ({ destinations: busesIn(stack) }));
  expectWithinQuotas(JSON.parse(text), text);
});

describe('with 200 event rules', () => {
  const config = LARGE_MAPS.events;
  const names = Object.keys(config.events);
  let [template, queues] = [];
  beforeAll(() => {
    template = synthesize({ config }, ({ events }) =>
      events[names[199]].grantConsumeMessages(new AccountPrincipal('222222222222')),
    );
    queues = template.all('SQS::Queue').flatMap(({ id }) => (id.startsWith('FanoutEvents') ? standIn(id) : []));
  }, 120_000);

  test('the worker is told every queue through a secret, and may send to each', () => {
    const allowed = template.allowed(template.one('IAM::Role', 'Worker').id);
    const { FANOUT_SETTINGS } = template.one('Lambda::Function', 'Worker').Environment.Variables;
    expect(JSON.parse(FANOUT_SETTINGS).resourcesSecret).toBe('Addresses');
    expect(allowed.Addresses).toContain('secretsmanager:GetSecretValue');
    const { events } = JSON.parse(template.one('SecretsManager::Secret').SecretString);
    expect(events).toEqual(Object.fromEntries(names.map((name) => [name, `Events${name}`])));
    expect(queues.map((queue) => allowed[`${queue}.Arn`])).toEqual(Array(200).fill(['sqs:SendMessage']));
  });

  test('every queue has one policy, which refuses requests without TLS and takes what the application grants', () => {
    const policiesOf = (queue) => template.all('SQS::QueuePolicy').filter(({ Queues }) => Queues.includes(queue));
    for (const queue of queues) {
      expect(policiesOf(queue)).toMatchObject([{ DeletionPolicy: 'Retain' }]);
      expect(policiesOf(queue)[0].PolicyDocument.Statement[0]).toMatchObject({ Effect: 'Deny' });
    }
    const granted = policiesOf(queues[199])[0].PolicyDocument.Statement[1];
    expect(granted).toMatchObject({ Effect: 'Allow', Resource: `${queues[199]}.Arn` });
  });

  test('an alarm watches every queue', () => {
    const alarms = template.all('CloudWatch::Alarm').filter(({ id }) => id.includes('EventsUnread'));
    const watched = alarms.flatMap(({ Metrics }) =>
      Metrics.flatMap(({ MetricStat }) => MetricStat?.Metric.Dimensions[0].Value ?? []),
    );
    expect(watched).toEqual(queues.map((queue) => `${queue}.QueueName`));
  });

  test('a queue has the logical id that it has among few', () => {
    const alone = synthesize({ config: { ...config, events: { [names[199]]: config.events[names[199]] } } });
    expect(template.one('SQS::Queue', names[199]).id).toBe(alone.one('SQS::Queue', names[199]).id);
  });
});

test('a map whose addresses fit in the environment needs no secret', () => {
  expect(synthesize().all('SecretsManager::Secret')).toEqual([]);
});
