import {
  CreateTableCommand,
  DeleteTableCommand,
  DescribeTableCommand,
  UpdateTableCommand,
} from '@aws-sdk/client-dynamodb';
import { CreateQueueCommand, DeleteQueueCommand, GetQueueAttributesCommand } from '@aws-sdk/client-sqs';

/**
 * Moto tries to run a mapped function in Docker during every write, and goes on even once the mapping is deleted. So a
 * deployed table or queue is made again from its own description. Gives what a template can ask about it.
 */
export async function detach({ dynamodb, sqs }, { ResourceType, PhysicalResourceId: Ref }) {
  if (ResourceType === 'AWS::DynamoDB::Table') {
    const { Table } = await dynamodb.send(new DescribeTableCommand({ TableName: Ref }));
    const { TableName, KeySchema, AttributeDefinitions, StreamSpecification } = Table;
    const indexes = Table.GlobalSecondaryIndexes.map(({ IndexName, KeySchema, Projection }) => ({
      IndexName,
      KeySchema,
      Projection,
    }));
    await dynamodb.send(new UpdateTableCommand({ TableName, DeletionProtectionEnabled: false }));
    await dynamodb.send(new DeleteTableCommand({ TableName }));
    const { TableDescription } = await dynamodb.send(
      new CreateTableCommand({
        ...{ TableName, KeySchema, AttributeDefinitions, StreamSpecification },
        GlobalSecondaryIndexes: indexes.length > 0 ? indexes : undefined,
        BillingMode: 'PAY_PER_REQUEST',
      }),
    );
    return { Ref, Arn: TableDescription.TableArn, StreamArn: TableDescription.LatestStreamArn };
  }
  if (ResourceType !== 'AWS::SQS::Queue') return {};
  const AttributeNames = ['QueueArn', 'VisibilityTimeout', 'MessageRetentionPeriod', 'RedrivePolicy'];
  const described = await sqs.send(new GetQueueAttributesCommand({ QueueUrl: Ref, AttributeNames }));
  const { QueueArn, ...Attributes } = described.Attributes;
  await sqs.send(new DeleteQueueCommand({ QueueUrl: Ref }));
  await sqs.send(new CreateQueueCommand({ QueueName: QueueArn.split(':').at(-1), Attributes }));
  return { Ref, Arn: QueueArn };
}
