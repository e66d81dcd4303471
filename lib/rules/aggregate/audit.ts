/** What audit, explain and cleanup say of aggregates. */

import { compact } from 'es-toolkit';
import type { Context } from '../../engine/engine.js';
import { attemptNow } from '../../engine/jobs/dispatch.js';
import type { Pass } from '../../engine/kind.js';
import { contributionKey, storedContribution } from '../../engine/ledger.js';
import { readSources } from '../../engine/reconcile.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import type { Failure, ItemTask, Target } from '../../engine/task.js';
import { attributeOf, canonicalNumber, type Item, type Key } from '../../map/attribute-value.js';
import type { FanoutMap, Table } from '../../map/fanout-map.js';
import { distinctKeys, keyId, keyOf } from '../../map/key.js';
import { matchEntity, matchLive } from '../../map/match-key.js';
import { holds } from '../../map/predicate.js';
import { evaluate, type Subject } from '../../map/value.js';
import { lacksReference, type Planned, type Recounting, type Scope, type Spot, type Standing } from '../audit.js';
import type { Remark } from '../oddities.js';
import { type AggregateRule, targetsOf } from './compile.js';
import { FUNCTIONS } from './functions.js';
import { EXPIRY_REMEDY, fallsWithExpiry } from './model.js';
import { contributionOf, Recount } from './plan.js';

export function alsoShown({ from }: AggregateRule, { name, table }: Pass, item: Item): Target | undefined {
  return name === 'children' && matchEntity(from, item) ? { key: keyOf(table, item) } : undefined;
}

export async function remarksOn(
  scope: Scope,
  rule: AggregateRule,
  { name, entity, revisits }: Pass,
  planned: readonly Planned[],
): Promise<Partial<Standing>[]> {
  if (name === 'children') return onChildren(scope, rule, planned);
  return planned.map(({ plan }) => ({
    countedElsewhere: revisits === true && !!matchEntity(entity, plan.observation.item),
  }));
}

async function onChildren(
  { context }: Scope,
  rule: AggregateRule,
  planned: readonly Planned[],
): Promise<Partial<Standing>[]> {
  const contributions = planned.map(({ item }) => contributionOf(rule, item));
  const keys = compact(contributions).map(({ parent }) => parent);
  const parents = await context.store.getAll(rule.to.table, keys);
  return planned.map(({ item }, i): Partial<Standing> => {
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
  children: readonly Standing[],
): Promise<Failure[]> {
  if (task.kind !== 'count') return attemptNow(context, task);
  const storedKey = ({ key }: Target): Key => contributionKey(rule, key);
  const stored = await context.store.getAll(STATE_TABLE, task.targets.map(storedKey));
  const parentsOf = ({ target, contribution }: Standing): Key[] =>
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
  const siblings = new Recount(rule);
  return {
    add: (share, child) => siblings.add(share, child),
    async plan(key, parent) {
      const found = await readSources(context, rule, rule.from, siblings.candidates);
      return siblings.plan(key, parent, siblings.candidates.map(found));
    },
  };
}

/** Amounts with no more digits than this on either side of the point leave each other room in DynamoDB's 38. */
const SAFE_DIGITS = 19;

export function oddities(rule: AggregateRule, table: Table, item: Item): Remark[] {
  const child = rule.from.table === table ? matchLive(rule.from, item) : undefined;
  return child && holds(rule.where, child) ? [...expiring(rule, item), ...imprecise(rule, child)] : [];
}

function expiring(rule: AggregateRule, child: Item): Remark[] {
  const { ttl } = rule.from.table;
  const expiry = ttl === undefined ? undefined : attributeOf(child, ttl);
  if (!expiry || !('N' in expiry) || !fallsWithExpiry(rule)) return [];
  const what = `The ${rule.function} loses a child when it expires, and ${ttl} is set`;
  return [{ code: 'data.expiring', path: rule.place, what, remedy: EXPIRY_REMEDY }];
}

function imprecise(rule: AggregateRule, child: Subject): Remark[] {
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
