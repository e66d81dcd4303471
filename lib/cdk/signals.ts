import { Duration } from 'aws-cdk-lib';
import { type IMetric, MathExpression, Metric } from 'aws-cdk-lib/aws-cloudwatch';
import type { EventSourceMapping, IFunction } from 'aws-cdk-lib/aws-lambda';
import { dimensionValue, METRIC_NAMESPACE } from '../aws/metric-dimensions.js';
import type { Metric as MetricName } from '../engine/contracts/ports.js';
import { STATE_TABLE } from '../engine/state/state-table.js';
import type { Table } from '../map/entity.js';
import type { Rule } from '../map/rule.js';
import type { EventDestinations } from './create-destinations.js';
import type { Queues } from './create-queues.js';
import type { StoreParts } from './stores.js';

interface Watched extends Queues {
  readonly service: string;
  readonly destinations: EventDestinations;
  readonly streamHandler: IFunction;
  readonly worker: IFunction;
  readonly streams: ReadonlyMap<Table, EventSourceMapping>;
  readonly stores: Readonly<Record<string, StoreParts>>;
}

/** The metrics that the alarms and the dashboard share, each by the minute. */
export interface Signals {
  /** One that the handlers publish, in all or for one rule. */
  own(name: MetricName, rule?: string): Metric;
  readonly iteratorAge: Metric;
  readonly queueAge: Metric;
  readonly queued: Metric;
  readonly deadLetters: Metric;
  readonly functionThrottles: IMetric;
  readonly functionErrors: IMetric;
  /** Pointers that were lost, on their way to the relay or from it. */
  readonly deliveryFailures: IMetric;
  readonly workerInvocations: Metric;
  readonly stores: readonly { readonly store: string; readonly queueAge: Metric }[];
  /** Of the queues that the construct made for event rules. */
  readonly eventAges: readonly { readonly rule: Rule; readonly age: Metric }[];
  readonly eventDeadLetters: Metric | undefined;
  readonly streams: readonly ({ readonly table: Table } & Readonly<Record<'polled' | 'dropped' | 'failed', Metric>>)[];
}

const period = Duration.minutes(1);
const sum = { period, statistic: 'Sum' };
const maximum = { period, statistic: 'Maximum' };

export function signalsOf(watched: Watched): Signals {
  const { service, streamHandler, worker, workQueue, deadLetterQueue, pointerRelay, streams } = watched;
  const ofBoth = (name: string): IMetric =>
    new MathExpression({
      expression: `stream${name} + worker${name}`,
      usingMetrics: {
        [`stream${name}`]: streamHandler.metric(name, sum),
        [`worker${name}`]: worker.metric(name, sum),
      },
      label: `Lambda ${name}`,
      period,
    });
  const ofStream = (metricName: string, table: Table, { eventSourceMappingId }: EventSourceMapping): Metric =>
    new Metric({
      ...sum,
      namespace: 'AWS/Lambda',
      metricName,
      dimensionsMap: { EventSourceMappingUUID: eventSourceMappingId },
      label: `${metricName} (${table === STATE_TABLE ? 'state table' : dimensionValue(table.name)})`,
    });
  return {
    own: (metricName, rule) =>
      new Metric({
        ...(metricName === 'Lag' ? maximum : sum),
        namespace: METRIC_NAMESPACE,
        metricName,
        dimensionsMap: rule === undefined ? { service } : { service, rule: dimensionValue(rule) },
      }),
    iteratorAge: streamHandler.metric('IteratorAge', maximum),
    queueAge: workQueue.metricApproximateAgeOfOldestMessage(maximum),
    queued: workQueue.metricApproximateNumberOfMessagesVisible(maximum),
    deadLetters: deadLetterQueue.metricApproximateNumberOfMessagesVisible(maximum),
    functionThrottles: ofBoth('Throttles'),
    functionErrors: ofBoth('Errors'),
    deliveryFailures: new MathExpression({
      expression: 'unpublished + undelivered',
      usingMetrics: {
        unpublished: streamHandler.metric('DestinationDeliveryFailures', sum),
        undelivered: pointerRelay.metricNumberOfNotificationsFailed(sum),
      },
      label: 'Pointers lost',
      period,
    }),
    workerInvocations: worker.metric('Invocations', sum),
    stores: Object.entries(watched.stores).map(([store, { queue }]) => ({
      store,
      queueAge: queue.metricApproximateAgeOfOldestMessage({ ...maximum, label: dimensionValue(store) }),
    })),
    eventAges: Array.from(watched.destinations.created, ([rule, queue]) => ({
      rule,
      age: queue.metricApproximateAgeOfOldestMessage(maximum),
    })),
    eventDeadLetters: watched.destinations.deadLetters?.metricApproximateNumberOfMessagesVisible(maximum),
    streams: Array.from(streams, ([table, mapping]) => ({
      table,
      polled: ofStream('PolledEventCount', table, mapping),
      dropped: ofStream('DroppedEventCount', table, mapping),
      failed: ofStream('FailedInvokeEventCount', table, mapping),
    })),
  };
}
