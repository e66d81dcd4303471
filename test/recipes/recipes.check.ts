import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import everySetting from '../cdk/every-setting.config.js';
import { LARGE_MAPS } from '../cdk/large-maps.js';
import { blog } from '../support/blog.js';
import { moto, packagedProject, recipe } from './project.js';

const { events, tables } = everySetting;
const ofTheManual = {
  ...everySetting,
  tables: { ...tables, search: { partitionKey: 'id' } },
  events: { ...events, orderPlaced: events.userChanged },
};

test.each([
  ['the defaults', blog(), undefined],
  ['every setting', everySetting, readFileSync(join(import.meta.dirname, '../cdk/every-setting.yaml'), 'utf8')],
  ["the manual's settings", ofTheManual, recipe('Settings', 'yaml') + recipe('Stores and destinations', 'yaml')],
  ['200 event rules', LARGE_MAPS.events, 'operatorPolicy: true'],
])('cfn-lint finds nothing in the template with %s', async (_, map, settings) => {
  const { sh } = await packagedProject(map, settings && { 'fanout.package.yaml': settings });
  // W3002 says that a folder of code needs uploading. W3005 is for a DependsOn that a reference already implies.
  expect(await sh('cfn-lint --ignore-checks W3002 W3005 --template fanout/template.yaml')).toBe('');
});

const eventSourceOf = (sh, streamArn) =>
  sh(
    `aws lambda list-event-source-mappings --event-source-arn ${streamArn} --query 'EventSourceMappings[].FunctionArn' --output text`,
  );
const statusOf = (sh) =>
  sh("aws cloudformation describe-stacks --stack-name shop-fanout --query 'Stacks[0].StackStatus' --output text");

/** The recipes all name one stack and one bucket. */
async function inEmptyAccount(map, files) {
  await fetch(`${moto}/moto-api/reset`, { method: 'POST' });
  const project = await packagedProject(map, files);
  await project.sh('aws s3 mb s3://my-artifacts');
  return project;
}

test('the recipe for the AWS CLI deploys beside an existing table', async () => {
  const { sh } = await inEmptyAccount(blog());
  const STREAM_ARN = await sh(`aws dynamodb create-table --table-name shop --billing-mode PAY_PER_REQUEST \
    --key-schema AttributeName=PK,KeyType=HASH AttributeName=SK,KeyType=RANGE \
    --attribute-definitions AttributeName=PK,AttributeType=S AttributeName=SK,AttributeType=S \
    --stream-specification StreamEnabled=true,StreamViewType=NEW_AND_OLD_IMAGES \
    --query TableDescription.LatestStreamArn --output text`);
  // Moto finds a template's bucket in its URL only under this name.
  const AWS_ENDPOINT_URL_S3 = moto.replace('127.0.0.1', 'localhost');
  await sh(recipe('Recipes', 'sh') + recipe('AWS CLI', 'sh'), { STREAM_ARN, AWS_ENDPOINT_URL_S3 });
  expect(await statusOf(sh)).toBe('CREATE_COMPLETE');
  expect(await eventSourceOf(sh, STREAM_ARN)).toContain('StreamHandler');
});

const SAM_TEMPLATE = `Transform: AWS::Serverless-2016-10-31
Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      KeySchema: [{ AttributeName: PK, KeyType: HASH }, { AttributeName: SK, KeyType: RANGE }]
      AttributeDefinitions: [{ AttributeName: PK, AttributeType: S }, { AttributeName: SK, AttributeType: S }]
      StreamSpecification: { StreamViewType: NEW_AND_OLD_IMAGES }
${recipe('SAM', 'yaml').replace(/^(?=.)/gm, '  ')}`;

test('the recipe for SAM is valid, and SAM uploads the handlers as they are', async () => {
  const { sh, read } = await inEmptyAccount(blog(), { 'template.yaml': SAM_TEMPLATE });
  expect(await sh('sam validate')).toContain('is a valid SAM Template');
  await sh('sam build && sam package --s3-bucket my-artifacts --output-template-file packaged.yaml');
  const { TemplateURL, Parameters } = parse(read('packaged.yaml')).Resources.Fanout.Properties;
  const nested = parse(await sh(`aws s3 cp s3://my-artifacts/${TemplateURL.split('/').at(-1)} -`));
  expect(Object.keys(Parameters)).toEqual(Object.keys(nested.Parameters));
  const functions = Object.values(nested.Resources).filter(({ Type }) => Type === 'AWS::Lambda::Function');
  expect(functions).toHaveLength(2);
  for (const { Properties } of functions) {
    const listing = await sh(
      `aws s3 cp --quiet s3://my-artifacts/${Properties.Code.S3Key} code.zip; python3 -m zipfile -l code.zip`,
    );
    expect(listing).toMatch(/(?=.*^index\.js)(?=.*^map\.json)/ms);
  }
});

const TERRAFORM_PROJECT = `
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}
resource "aws_dynamodb_table" "app" {
  name             = "shop"
  billing_mode     = "PAY_PER_REQUEST"
  hash_key         = "PK"
  range_key        = "SK"
  stream_enabled   = true
  stream_view_type = "NEW_AND_OLD_IMAGES"
  dynamic "attribute" {
    for_each = ["PK", "SK"]
    content {
      name = attribute.value
      type = "S"
    }
  }
}
output "stream" { value = aws_dynamodb_table.app.stream_arn }
output "fanout" { value = aws_cloudformation_stack.fanout.outputs }
`;

test("the recipe for Terraform applies, and gives an event queue's ARN", async () => {
  const map = { ...blog(), events: { userChanged: { from: 'User' } } };
  const { sh } = await inEmptyAccount(map, { 'main.tf': TERRAFORM_PROJECT, 'fanout.tf': recipe('Terraform', 'hcl') });
  await sh(recipe('Recipes', 'sh'));
  // With a folder of plugins, it asks no registry.
  await sh(`tofu init -plugin-dir "${join(process.env.FANOUT_TOFU, 'plugins')}" && tofu apply -auto-approve -no-color`);
  const { stream, fanout } = JSON.parse(await sh('tofu output -json'));
  expect(await statusOf(sh)).toBe('CREATE_COMPLETE');
  expect(await eventSourceOf(sh, stream.value)).toContain('StreamHandler');
  expect(fanout.value.UserChangedQueueArn).toMatch(/^arn:aws:sqs:us-east-1:\d+:.*userChanged/);
});
