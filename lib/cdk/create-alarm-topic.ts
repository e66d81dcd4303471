import { Annotations, AspectPriority, Aspects, Stack } from 'aws-cdk-lib';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { CfnSubscription, type ITopic, Topic } from 'aws-cdk-lib/aws-sns';
import type { Construct } from 'constructs';
import { addOutput } from './deployment-output.js';

export const NO_SUBSCRIBER = 'dynamo-fanout:alarms.no-subscriber';

/** It has no key: an alarm's message holds no item's data, and CloudWatch cannot publish under the key that AWS manages. */
export function createAlarmTopic(scope: Construct): ITopic {
  const topic = new Topic(scope, 'AlarmTopic', { enforceSSL: true });
  // The policy that enforces TLS replaces the default one, which let the account's alarms publish.
  topic.addToResourcePolicy(
    new PolicyStatement({
      principals: [new ServicePrincipal('cloudwatch.amazonaws.com')],
      actions: ['sns:Publish'],
      resources: [topic.topicArn],
      conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(scope).account } },
    }),
  );
  addOutput(scope, 'AlarmTopicArn', { description: 'Subscribe to it to hear of alarms', value: topic.topicArn });

  // Subscriptions are added after the construct, so this waits for synthesis.
  const visit = (node: Construct): void => {
    if (node !== scope || hasSubscriber(topic)) return;
    const remedy = 'Call fanout.alarmTopic.addSubscription(…), or give the prop alarmTopic.';
    Annotations.of(scope).addWarningV2(NO_SUBSCRIBER, `Nobody subscribes to the alarms' topic. ${remedy}`);
  };
  Aspects.of(scope).add({ visit }, { priority: AspectPriority.READONLY });
  return topic;
}

const hasSubscriber = ({ node, topicArn }: ITopic): boolean =>
  node.root.node.findAll().some((one) => CfnSubscription.isCfnSubscription(one) && one.topicArn === topicArn);
