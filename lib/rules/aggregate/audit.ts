/** What audit, explain and cleanup say of aggregates. */

import { compact } from 'es-toolkit';
import type { Context } from '../../engine/contracts/context.js';
import type { Pass } from '../../engine/contracts/kind.js';
import type { Failure, ItemTask, Target } from '../../engine/contracts/task.js';
import { attemptNow } from '../../engine/jobs/dispatch.js';
import { doubtsOf } from '../../engine/reconcile/hold.js';
import { planOf } from '../../engine/reconcile/plan-write.js';
import { readSources } from '../../engine/reconcile/reconcile.js';
import { concurrently } from '../../engine/requests/retry.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import { attributeOf, canonicalNumber, type Item, type Key } from '../../map/attribute-value.js';
import type { Table } from '../../map/entity.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import type { Subject } from '../../map/input.js';
import { distinctKeys, keyId, keyOf } from '../../map/key.js';
import { matchEntity, matchLive } from '../../map/match-key.js';
import { holds } from '../../map/predicate.js';
import { followRef } from '../../map/render-key.js';
import { evaluate } from '../../map/value.js';
import type { Anomaly, Batch, Recounting, Spot, Verdict } from '../audit.js';
import { type AggregateRule, targetsOf } from './compile.js';
import { FUNCTIONS } from './functions.js';
import { contributionKey, storedContribution } from './ledger.js';
import { EXPIRY_REMEDY, fallsWithExpiry } from './model.js';
import { contributionOf, Recount } from './plan.js';

export function extraTarget({ from }: AggregateRule, { name, table }: Pass, item: Item): Target | undefined {
  return name === 'children' && matchEntity(from, item) ? { key: keyOf(table, item) } : undefined;
}

export async function annotate(rule: AggregateRule, batch: Batch): Promise<Partial<Verdict>[]> {
  const { name, entity, revisits } = batch.pass;
  if (name === 'children') return onChildren(rule, batch);
  return batch.planned.map(({ plan }) => ({
    countedElsewhere: revisits === true && !!matchEntity(entity, plan.observation.item),
  }));
}

/** It is chosen but leads nowhere, so the `ref` may be wrong. */
function lacksReference(rule: AggregateRule, item: Item): boolean {
  const subject = matchLive(rule.from, item);
  return subject !== undefined && holds(rule.where, subject) && followRef(rule.to, rule.ref, subject) === 'missing';
}

async function onChildren(rule: AggregateRule, { scope: { context }, planned }: Batch): Promise<Partial<Verdict>[]> {
  const contributions = planned.map(({ item }) => contributionOf(rule, item));
  const keys = compact(contributions).map(({ parent }) => parent);
  const parents = await context.store.getAll(rule.to.table, keys);
  return planned.map(({ item }, i): Partial<Verdict> => {
    const contribution = contributions[i];
    if (!contribution) return lacksReference(rule, item) ? { sources: [{ state: 'no-reference' }] } : {};
    const key = contribution.parent;
    if (matchEntity(rule.to, parents(key))) return { contribution, sources: [{ key, state: 'present' }] };
    const toBeCreated = rule.constants && !parents(key);
    return { contribution, sources: [{ key, state: 'absent' }], orphan: toBeCreated ? undefined : 'kept' };
  });
}

/** The tallies' stream would bring the parents up to date too, but "fixed" must be true when the command ends. */
export async function fix(
  context: Context,
  rule: AggregateRule,
  task: ItemTask,
  children: readonly Verdict[],
): Promise<Failure[]> {
  if (task.kind !== 'count') return attemptNow(context, task);
  const storedKey = ({ key }: Target): Key => contributionKey(rule, key);
  const stored = await context.store.getAll(STATE_TABLE, task.targets.map(storedKey));
  const parentsOf = ({ target, contribution }: Verdict): Key[] =>
    compact([storedContribution(stored(storedKey(target))), contribution]).map(({ parent }) => parent);
  const uncounted = await attemptNow(context, task);
  const targets = distinctKeys(children.flatMap(parentsOf)).map((key) => ({ key }));
  const unwritten = await attemptNow(context, { kind: 'parent', rule: rule.name, targets });
  const causes = new Map(unwritten.map(({ target, cause }) => [keyId(target.key), cause]));
  const behind = children.flatMap((child) =>
    parentsOf(child).flatMap((parent) => {
      const cause = causes.get(keyId(parent));
      return cause ? { target: child.target, cause } : [];
    }),
  );
  return [...behind, ...uncounted];
}

export function recount(context: Context, rule: AggregateRule): Recounting {
  const sums = new Map<string, Recount>();
  const sumOf = (id: string): Recount => sums.get(id) ?? new Recount(rule);
  return {
    add(id, share, child) {
      sums.set(id, sumOf(id));
      sumOf(id).add(share, child);
    },
    async plan(parents) {
      const doubts = await doubtsOf(context, rule);
      return concurrently(parents, context.tuning.concurrency, async ([id, parent]) => {
        const sum = sumOf(id);
        const found = await readSources(context, rule, rule.from, sum.candidates);
        return planOf(rule, parent, sum.plan(parent.target.key, parent.item, sum.candidates.map(found)), doubts);
      });
    },
  };
}

/** Amounts with no more digits than this on either side of the point leave each other room in DynamoDB's 38. */
const SAFE_DIGITS = 19;

export function anomalies(rule: AggregateRule, table: Table, item: Item): Anomaly[] {
  const child = rule.from.table === table ? matchLive(rule.from, item) : undefined;
  return child && holds(rule.where, child) ? [...expiring(rule, item), ...imprecise(rule, child)] : [];
}

function expiring(rule: AggregateRule, child: Item): Anomaly[] {
  const { ttl } = rule.from.table;
  const expiry = ttl === undefined ? undefined : attributeOf(child, ttl);
  if (!expiry || !('N' in expiry) || !fallsWithExpiry(rule)) return [];
  const what = `The ${rule.function} loses a child when it expires, and ${ttl} is set`;
  return [{ code: 'data.expiring', path: rule.place, what, remedy: EXPIRY_REMEDY }];
}

function imprecise(rule: AggregateRule, child: Subject): Anomaly[] {
  const amount = FUNCTIONS[rule.function].takes === 'number' ? evaluate(rule.value, child) : undefined;
  if (!amount || !('N' in amount)) return [];
  const [whole = '', fraction = ''] = canonicalNumber(amount.N).replace('-', '').split('.');
  if (Math.max(whole.length, fraction.length) <= SAFE_DIGITS) return [];
  return [
    {
      code: 'data.precision',
      path: `${rule.place}.${rule.function}`,
      what: `The amount has over ${SAFE_DIGITS} digits on one side of the point, so others may not fit in the sum's 38,`,
      remedy: 'Round it: such a number is often left by floating-point arithmetic. Then replay any dead letters.',
    },
  ];
}

export const leftOn = (_map: FanoutMap, rule: AggregateRule, item: Item): Spot[] =>
  matchEntity(rule.to, item) ? targetsOf(rule).map((path) => ({ path, declared: path })) : [];
