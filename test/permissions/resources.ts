/** Does CloudFormation's part: creates a template's tables, queues and buses in the emulator, under their logical ids. */

import { CreateTableCommand } from '@aws-sdk/client-dynamodb';
import { CreateQueueCommand } from '@aws-sdk/client-sqs';
import { pick } from 'es-toolkit';
import { ACCOUNT, REGION } from '../../lib/local/emulator/request.js';
import { readTemplate } from '../cdk/read-template.js';

const arn = (service, resource) => `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;

export const STACK_ID = arn('cloudformation', 'stack/Shop/1');

export const secretArn = (name) => arn('secretsmanager', `secret:${name}-AbCdEf`);

const PSEUDO_PARAMETERS = {
  'AWS::Partition': 'aws',
  'AWS::Region': REGION,
  'AWS::AccountId': ACCOUNT,
  'AWS::StackId': STACK_ID,
  'AWS::StackName': 'Shop',
};

/** For each type, what `Ref` and `Fn::GetAtt` give. Whatever is not listed is its logical id. */
const CREATORS = {
  async 'AWS::DynamoDB::Table'(TableName, properties, { clients }) {
    const { StreamSpecification: stream } = properties;
    const command = new CreateTableCommand({
      TableName,
      ...pick(properties, ['KeySchema', 'AttributeDefinitions', 'BillingMode', 'GlobalSecondaryIndexes']),
      StreamSpecification: stream && { ...stream, StreamEnabled: true },
    });
    const { TableArn, LatestStreamArn } = (await clients.dynamodb.send(command)).TableDescription;
    return { Arn: TableArn, StreamArn: LatestStreamArn };
  },
  async 'AWS::SQS::Queue'(QueueName, _, { clients }) {
    // The clock jumps, and a job that is being handled must not come round again for that.
    const command = new CreateQueueCommand({ QueueName, Attributes: { VisibilityTimeout: '43200' } });
    return { Ref: (await clients.sqs.send(command)).QueueUrl, Arn: arn('sqs', QueueName) };
  },
  'AWS::Events::EventBus'(id, _, { emulator }) {
    emulator.buses.set(id, []);
    return { Arn: arn('events', `event-bus/${id}`) };
  },
  'AWS::SecretsManager::Secret': (id) => ({ Ref: secretArn(id) }),
  'AWS::SNS::Topic': (id) => ({ Ref: arn('sns', id) }),
  'AWS::KMS::Key': (id) => ({ Arn: arn('kms', `key/${id}`) }),
  'AWS::Logs::LogGroup': (id) => ({ Arn: arn('logs', `log-group:${id}:*`) }),
};

/** Gives the template as `readTemplate` does. `created` holds what earlier deployments made, and gains the rest. */
export async function createResources(json, created, cloud) {
  for (const [id, { Type, Properties }] of Object.entries(json.Resources))
    created[id] ??= await CREATORS[Type]?.(id, Properties, cloud);
  const lookUp = (id, attribute = 'Ref') => PSEUDO_PARAMETERS[id] ?? created[id]?.[attribute] ?? id;
  return { ...readTemplate(json, lookUp), lookUp };
}
