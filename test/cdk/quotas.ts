import { expect } from 'vitest';
import { readTemplate } from './read-template.js';

const PSEUDO = { Partition: 'aws', Region: 'ap-southeast-2', AccountId: '123456789012', URLSuffix: 'amazonaws.com' };

/** The longest that CloudFormation would make each name and ARN, under a stack name of 30 characters. */
function longest({ Resources }, id, attribute) {
  if (id.startsWith('AWS::')) return PSEUDO[id.slice(5)] ?? 'x'.repeat(attribute ? 0 : 30);
  const name = 30 + id.length + 15;
  const lengths = {
    'AWS::SQS::Queue': { Ref: 54 + Math.min(name, 80), Arn: 40 + Math.min(name, 80) },
    'AWS::DynamoDB::Table': { Ref: name, Arn: 51 + name, StreamArn: 82 + name },
  };
  return id.padEnd(lengths[Resources[id]?.Type]?.[attribute ?? 'Ref'] ?? 120, '.');
}

/** Holds a template against the default quotas of CloudFormation, Lambda, IAM, CloudWatch and Secrets Manager. */
export function expectWithinQuotas(template, text) {
  const lookUp = (id, attribute) => longest(template, id, attribute);
  const { all } = readTemplate(template, lookUp);
  const atMost = (quota, what, amount) => expect.soft(amount, what).toBeLessThanOrEqual(quota);
  const size = (value) => JSON.stringify(value).length;

  atMost(1_000_000, "the template's bytes", Buffer.byteLength(text));
  // The CDK command adds a resource of its own.
  atMost(499, 'resources', Object.keys(template.Resources).length);
  for (const section of ['Parameters', 'Outputs']) atMost(200, section, Object.keys(template[section] ?? {}).length);
  for (const { id, Environment } of all('Lambda::Function')) atMost(4096, id, size(Environment.Variables));
  for (const { id, SecretString } of all('SecretsManager::Secret')) atMost(65_536, id, SecretString.length);
  for (const { id, PolicyDocument } of all('IAM::ManagedPolicy')) atMost(6144, id, size(PolicyDocument));
  for (const { id, PolicyDocument } of all('SQS::QueuePolicy')) atMost(8192, id, size(PolicyDocument));
  for (const { id, KeyPolicy } of all('KMS::Key')) atMost(32_768, id, size(KeyPolicy));
  for (const { id } of all('IAM::Role')) {
    const attached = (type) => all(type).filter(({ Roles }) => Roles?.includes(lookUp(id)));
    atMost(10, `the managed policies of ${id}`, attached('IAM::ManagedPolicy').length);
    atMost(10_240, `the inline policies of ${id}`, size(attached('IAM::Policy').map((one) => one.PolicyDocument)));
  }
  for (const { id, FilterCriteria: { Filters = [] } = {} } of all('Lambda::EventSourceMapping')) {
    atMost(5, id, Filters.length);
    for (const { Pattern } of Filters) atMost(4096, id, Pattern.length);
  }
  for (const { id, Metrics = [], AlarmDescription } of all('CloudWatch::Alarm')) {
    atMost(10, id, Metrics.filter(({ MetricStat }) => MetricStat).length);
    atMost(1024, id, AlarmDescription.length);
  }
  const [{ DashboardBody }] = all('CloudWatch::Dashboard');
  for (const { properties } of JSON.parse(DashboardBody).widgets) {
    atMost(100, `the alarms of "${properties.title}"`, properties.alarms?.length ?? 0);
    atMost(500, `the metrics of "${properties.title}"`, properties.metrics?.length ?? 0);
  }
}
