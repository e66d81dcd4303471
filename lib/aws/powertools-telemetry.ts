import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import type { Context } from 'aws-lambda';
import type { Metric, Telemetry } from '../engine/contracts/ports.js';
import { dimensionValue, METRIC_NAMESPACE } from './metric-dimensions.js';

/** Structured logs, and metrics in CloudWatch's embedded format: one datum per metric, rule and invocation. */
export class PowertoolsTelemetry implements Telemetry {
  private readonly logger: Logger;
  private readonly metrics: Metrics;
  /** By rule. The totals are under `undefined`. */
  private readonly recorded = new Map<string | undefined, Map<Metric, number>>();

  constructor(service: string) {
    this.logger = new Logger({ serviceName: service });
    this.metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName: service });
  }

  log(level: 'info' | 'warn' | 'error', message: string, fields: Record<string, unknown> = {}): void {
    this.logger[level](message, fields);
  }

  record(metric: Metric, value: number, rule?: string): void {
    for (const scope of new Set([undefined, rule])) {
      const values = this.recorded.get(scope) ?? new Map<Metric, number>();
      const soFar = values.get(metric) ?? 0;
      this.recorded.set(scope, values.set(metric, metric === 'Lag' ? Math.max(soFar, value) : soFar + value));
    }
  }

  /** Runs one invocation, and publishes what it recorded, even if it fails. */
  async during<Result>(invocation: Context, run: () => Promise<Result>): Promise<Result> {
    this.logger.addContext(invocation);
    try {
      return await run();
    } finally {
      this.publish();
    }
  }

  private publish(): void {
    for (const [rule, values] of this.recorded) {
      if (rule !== undefined) this.metrics.addDimension('rule', dimensionValue(rule));
      for (const [metric, value] of values) {
        this.metrics.addMetric(metric, metric === 'Lag' ? MetricUnit.Milliseconds : MetricUnit.Count, value);
      }
      this.metrics.publishStoredMetrics();
    }
    this.recorded.clear();
  }
}
