/** Where the event rules send. */

import { Stack, Token } from 'aws-cdk-lib';
import type { IEventBus } from 'aws-cdk-lib/aws-events';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { quote, suggest } from '../map/fanout-error.js';
import type { FanoutMap } from '../map/fanout-map.js';
import type { Rule } from '../map/rule.js';
import { propError } from './check-props.js';
import { createEventQueues, type EventQueues } from './event-queues.js';
import type { FanoutProps } from './fanout-props.js';

export interface EventDestinations extends EventQueues {
  readonly all: ReadonlyMap<Rule, IQueue | IEventBus>;
}

export const isQueue = (destination: IQueue | IEventBus): destination is IQueue => 'queueUrl' in destination;

export const addressOf = (to: IQueue | IEventBus): string => (isQueue(to) ? to.queueUrl : to.eventBusArn);

export function createDestinations(scope: Construct, map: FanoutMap, props: FanoutProps): EventDestinations {
  const rules = [...map.rules.values()].filter(({ destination }) => destination?.section === 'events');
  const all = new Map<Rule, IQueue | IEventBus>();
  for (const [name, destination] of Object.entries(props.destinations ?? {})) {
    const rule = rules.find((one) => one.name === name);
    const names = rules.map((one) => one.name);
    if (!rule) throw propError('destinations', `The map has no event rule ${quote(name)}. ${suggest(name, names)}`);
    if (destination !== undefined) all.set(rule, checked(scope, name, destination));
  }

  const rest = rules.filter((rule) => !all.has(rule));
  const queues = createEventQueues(scope, rest, props.encryptionKey);
  return { ...queues, all: new Map([...all, ...queues.created]) };
}

function checked(scope: Construct, name: string, to: IQueue | IEventBus): IQueue | IEventBus {
  const refusal = (message: string): Error => propError('destinations', `${quote(name)} ${message}`);
  if (typeof to !== 'object' || !to || typeof addressOf(to) !== 'string')
    throw refusal('is not an IQueue or an IEventBus. Import one with Queue.fromQueueArn or EventBus.fromEventBusArn.');
  if (isQueue(to) && to.fifo) throw refusal('is a FIFO queue, and events come in no order. Give a standard queue.');
  const regions = [to.env.region, Stack.of(scope).region];
  if (!regions.some(Token.isUnresolved) && regions[0] !== regions[1])
    throw refusal(`is in ${regions[0]}, and the worker sends only within ${regions[1]}.`);
  return to;
}
