import { sumBy, uniq, uniqBy } from 'es-toolkit';
import { passesOf } from '../engine/contracts/kind.js';
import { reaches } from '../engine/engine.js';
import { notice, sightingsOf } from '../engine/reconcile/hold.js';
import { segmentsFor } from '../engine/rollout/backfill.js';
import { STATE_TABLE } from '../engine/state/state-table.js';
import type { Findings } from '../engine/state/stored-shapes.js';
import type { Table } from '../map/entity.js';
import type { Prices } from '../map/fanout-map.js';
import { heldPaths } from '../map/guard.js';
import { keyId } from '../map/key.js';
import { type Rule, storeOf } from '../map/rule.js';
import { ifHolding, lossText, withEffects } from '../rules/effects.js';
import { type ReportScope, scopeOf } from './audit/examine.js';
import { rulesToBackfill } from './command.js';
import { describeTable } from './deployment/describe.js';
import type { Deployment } from './deployment/open-deployment.js';
import {
  added,
  estimatePass,
  type Figures,
  type PassEstimate,
  type Sample,
  type Sampler,
  scanUnits,
} from './estimate-pass.js';
import { type Holds, isUndecided, trialOf } from './status.js';
import { TableSamples } from './table-samples.js';

export interface Estimate extends Figures {
  /** The application's items that are scanned, each counted once. */
  readonly items: number;
  readonly dollars: number;
}

export interface RuleEstimate extends Estimate, Holds {
  /** For a rule in observe mode: the same backfill with `mode: 'write'`. */
  readonly inWriteMode?: Estimate | undefined;
}

export interface BackfillEstimate extends Estimate {
  readonly rules: Readonly<Record<string, RuleEstimate>>;
  /** DynamoDB's count of a table's items is out of date, so the figures are too low. */
  readonly atLeast: boolean;
  readonly prices: Prices;
}

/** Plans a sample of each table as the backfill would, and scales that up. Writes nothing. */
export const estimateBackfill = (deployment: Deployment, rule?: string): Promise<BackfillEstimate> =>
  estimateRules(deployment, rulesToBackfill(deployment.context.map, rule));

export async function estimateRules(deployment: Deployment, chosen: readonly Rule[]): Promise<BackfillEstimate> {
  const { map, workers } = deployment.context;
  const { prices } = map;
  const scope = await scopeOf(deployment, chosen);
  const sampler = new WeightedSamples(deployment);
  const priced = async (figures: Figures, rules: readonly Rule[]): Promise<Estimate> => ({
    ...figures,
    items: await sampler.itemsIn(rules.flatMap(passesOf).map(({ table }) => table)),
    dollars: (figures.readUnits * prices.readUnits + figures.writeUnits * prices.writeUnits) / 1e6,
  });
  const rules: [string, RuleEstimate][] = [];
  // Rules that start together share the scan of each pass. A rule's own figures are for a backfill of it alone.
  const scans = new Set<string>();
  const saved = { scanned: 0, readUnits: 0 };
  for (const rule of scope.rules) {
    if (!reaches(scope.context, rule)) {
      const advice = `To see what it would remove, pass --store ${storeOf(rule)}=URL.`;
      scope.context.telemetry.log('warn', `${rule.name} is estimated as if its store were empty. ${advice}`);
    }
    const parts: PassEstimate[] = [];
    for (const [i, pass] of passesOf(rule).entries()) {
      const { items, weight } = await sampler.sampleOf(pass.table);
      notice(scope.context, rule, pass.table, items);
      parts.push(await estimatePass(scope, rule, pass, sampler));
      const scan = `${i} ${pass.table.name}`;
      if (scans.has(scan)) {
        saved.scanned += Math.ceil(items.length * weight);
        saved.readUnits += scanUnits(items) * weight;
      }
      scans.add(scan);
    }
    const writing = await priced(added(parts.map((part) => part.writing)), [rule]);
    const observing = rule.mode === 'observe' && (await priced(added(parts.map((part) => part.observing)), [rule]));
    const estimate = observing ? { ...observing, inWriteMode: writing } : writing;
    rules.push([rule.name, { ...estimate, ...(await holdsOf(scope, rule, parts, sampler)) }]);
  }
  const all = added(rules.map(([, figures]) => figures));
  // Rules run concurrently for as long as there are workers.
  const seconds = Math.max(
    Math.ceil((all.seconds * segmentsFor(workers)) / workers),
    ...rules.map(([, one]) => one.seconds),
  );
  const shared = { scanned: all.scanned - saved.scanned, readUnits: Math.ceil(all.readUnits - saved.readUnits) };
  return {
    ...(await priced({ ...all, ...shared, seconds }, scope.rules)),
    rules: Object.fromEntries(rules),
    atLeast: sampler.atLeast,
    prices,
  };
}

async function holdsOf(
  scope: ReportScope,
  rule: Rule,
  parts: readonly PassEstimate[],
  samples: TableSamples,
): Promise<Holds> {
  const rollout = scope.rollouts.get(rule);
  const weighted = parts.flatMap(({ planned }) =>
    planned.flatMap(({ plans, weight }) => plans.map((plan) => ({ plan, weight }))),
  );
  const distinct = (some: typeof weighted): typeof weighted =>
    uniqBy(some, ({ plan }) => keyId(plan.observation.target.key));
  const [matched, lost] = [distinct(weighted), distinct(weighted.filter(({ plan }) => plan.loss?.counts))];
  const total = Math.round(sumBy(matched, ({ weight }) => weight));
  const findings = async (): Promise<Findings> => ({
    matched: matched.length,
    losses: lost.length,
    effects: withEffects(
      [],
      lost.map(({ plan }) => lossText(rule, plan)),
    ),
    doubts: await samples.doubtsAbout(rule),
    total,
    sampled: total > matched.length,
  });
  const paths = weighted.flatMap(({ plan }) => plan.held ?? []).map(({ id }) => id);
  return {
    held: heldPaths(rule.guarded, paths, sightingsOf(scope.context, rule)),
    trial: scope.adopted.has(rule) ? trialOf(rollout) : undefined,
    wouldBeHeld: isUndecided(rollout) ? ifHolding(await findings()) : undefined,
  };
}

/** Scales each sample by DynamoDB's count of its table's items. */
class WeightedSamples extends TableSamples implements Sampler {
  /** A count was lower than what was read. */
  atLeast = false;
  private readonly counts = new Map<Table, number>();

  constructor(private readonly deployment: Deployment) {
    super(deployment.context);
  }

  override async sampleOf(table: Table): Promise<Sample & { whole: boolean }> {
    const count = await this.countOf(table);
    const { items, whole } = await super.sampleOf(table);
    this.atLeast ||= !whole && count <= items.length;
    return { items, whole, weight: whole ? 1 : Math.max(1, count / (items.length || 1)) };
  }

  async mostOf(table: Table): Promise<Sample & { whole: boolean }> {
    const sample = await this.sampleOf(table);
    const items = await this.allOf(table, await this.countOf(table));
    return items ? { items, weight: 1, whole: true } : sample;
  }

  async itemsIn(tables: readonly Table[]): Promise<number> {
    const samples = await Promise.all(
      uniq(tables).flatMap((table) => (table === STATE_TABLE ? [] : this.sampleOf(table))),
    );
    return sumBy(samples, ({ items, weight }) => Math.round(items.length * weight));
  }

  private async countOf(table: Table): Promise<number> {
    // A dry run has no state table to describe.
    if (table === STATE_TABLE && this.deployment.dryRun) return 0;
    const count = this.counts.get(table) ?? (await describeTable(this.deployment, table)).items;
    this.counts.set(table, count);
    return count;
  }
}
