/** The queues of the event rules that were given no destination. */

import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import { type AddToResourcePolicyResult, AnyPrincipal, Effect, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { type IQueue, Queue, QueuePolicy } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { RETENTION_DAYS } from '../aws/lambda-settings.js';
import type { Rule } from '../map/rule.js';
import { createQueue, encryptedWith } from './create-queues.js';
import { idOf } from './template-text.js';

export interface EventQueues {
  readonly created: ReadonlyMap<Rule, IQueue>;
  /** For what their consumers keep failing on. `fanout dlq` could do nothing with it. */
  readonly deadLetters: IQueue | undefined;
}

/** As Lambda advises for a consumer with a timeout of 30 seconds. */
const CONSUMER = { visibilitySeconds: 180, maxReceiveCount: 5 };

/** A policy is a resource, and a stack has room for 500. So the queues after these share one. */
const QUEUES_WITH_OWN_POLICY = 30;

export function createEventQueues(scope: Construct, rules: readonly Rule[], key: IKey | undefined): EventQueues {
  if (rules.length === 0) return { created: new Map(), deadLetters: undefined };
  const deadLetters = createQueue(scope, 'EventDeadLetterQueue', key, {
    retentionPeriod: Duration.days(RETENTION_DAYS.deadLetters),
  });
  const props = {
    retentionPeriod: Duration.days(RETENTION_DAYS.workQueue),
    visibilityTimeout: Duration.seconds(CONSUMER.visibilitySeconds),
    deadLetterQueue: { queue: deadLetters, maxReceiveCount: CONSUMER.maxReceiveCount },
  };
  const created = rules.map((rule, i): [Rule, IQueue] => {
    // By its stored name, so that a rename with `formerly` keeps the queue and what is in it.
    const id = idOf('Events', rule.storedName);
    if (i < QUEUES_WITH_OWN_POLICY) return [rule, createQueue(scope, id, key, props)];
    return [rule, new SharingQueue(scope, id, { ...props, ...encryptedWith(key) })];
  });
  arrangePolicies(
    scope,
    created.map(([, queue]) => queue),
  );
  return { created: new Map(created), deadLetters };
}

/** A second policy would overwrite the shared one, so what the application grants on this queue goes there too. */
class SharingQueue extends Queue {
  shared: QueuePolicy | undefined;

  override addToResourcePolicy(statement: PolicyStatement): AddToResourcePolicyResult {
    this.shared?.document.addStatements(statement.copy({ resources: [this.queueArn] }));
    return { statementAdded: true, policyDependable: this.shared };
  }
}

/** A queue moves between its own policy and the shared one as rules come and go, and must never be left with neither. */
function arrangePolicies(scope: Construct, queues: readonly IQueue[]): void {
  const sharing = queues.filter((queue) => queue instanceof SharingQueue);
  const shared = sharing.length > 0 ? [sharePolicy(scope, sharing)] : [];
  const own = queues.flatMap(({ node }) => node.children.filter((child) => child instanceof QueuePolicy));
  // CloudFormation clears the policy of a queue that leaves the shared one, so that must come before its own is set.
  for (const policy of own) policy.node.addDependency(...shared);
  // Deleting a policy, at the end of a deployment, would clear the one that has taken its place.
  for (const policy of [...own, ...shared]) policy.applyRemovalPolicy(RemovalPolicy.RETAIN);
}

function sharePolicy(scope: Construct, queues: SharingQueue[]): QueuePolicy {
  const policy = new QueuePolicy(scope, 'EventQueuesPolicy', { queues });
  // In a queue's policy, "*" is that queue.
  const withoutTls = { actions: ['sqs:*'], resources: ['*'], conditions: { Bool: { 'aws:SecureTransport': 'false' } } };
  policy.document.addStatements(
    new PolicyStatement({ ...withoutTls, effect: Effect.DENY, principals: [new AnyPrincipal()] }),
  );
  for (const queue of queues) queue.shared = policy;
  return policy;
}
