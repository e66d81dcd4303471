/** What the rules make of some items. */

import { pick, zip } from 'es-toolkit';
import { notice } from '../../engine/hold.js';
import { keepsLedger, type Pass, passesOf, scannedBy } from '../../engine/kind.js';
import { type Plan, shouldGo } from '../../engine/plan.js';
import { readRuleStates } from '../../engine/state/rule-state.js';
import type { Item } from '../../map/attribute-value.js';
import type { Table } from '../../map/fanout-map.js';
import { type Rule, storeOf } from '../../map/rule.js';
import type { Planned, Scope, Standing } from '../../rules/audit.js';
import { auditOf } from '../../rules/kind.js';
import type { Deployment } from '../deployment/open-deployment.js';

export async function scopeOf({ context, dryRun = false }: Deployment, rules: readonly Rule[]): Promise<Scope> {
  const states = await readRuleStates(context);
  const uncounted = rules.filter((rule) => {
    const state = states.get(rule.name);
    return keepsLedger(rule) && !(state?.counted && state.fingerprint === rule.fingerprint);
  });
  return { context, rules, dryRun, uncounted: new Set(uncounted) };
}

/** For each item of a table, what every rule makes of it. Writes nothing. */
export async function examine(scope: Scope, table: Table, items: readonly Item[]): Promise<Standing[][]> {
  const standings = new Map(items.map((item): [Item, Standing[]] => [item, []]));
  for (const rule of scope.rules) {
    notice(scope.context, rule, table, items);
    for (const pass of passesOf(rule).filter((one) => one.table === table)) {
      const planned = await planPass(scope, rule, pass, items);
      const remarks = await auditOf(rule).remarksOn?.(scope, rule, pass, planned);
      for (const [i, { item, plan }] of planned.entries()) {
        const own = { ...standingOf(rule, pass, plan), ...remarks?.[i] };
        const dependents = (plan.dependents ?? []).map((one) => standingOf(rule, pass.leadsTo ?? pass, one));
        standings.set(item, [...(standings.get(item) ?? []), own, ...dependents]);
      }
    }
  }
  return [...standings.values()];
}

export function standingOf(rule: Rule, pass: Pass, plan: Plan): Standing {
  const { observation, problem: cause } = plan;
  const isMissing = plan.stale.length > 0 && !observation.item && pass.ledger !== 'counts';
  return {
    rule,
    pass,
    table: pass.entity.table,
    target: observation.target,
    ...pick(plan, ['stale', 'sources', 'held', 'removes']),
    item: storeOf(rule) ? undefined : isMissing ? 'missing' : shouldGo(plan) ? 'extra' : undefined,
    cause,
    unwritable: cause !== undefined,
  };
}

/** The pass over the parents of a rule that keeps a ledger. */
export const parentsOf = (rule: Rule): Pass | undefined => passesOf(rule).find(({ ledger }) => ledger === 'reads');

async function planPass(
  { context, uncounted }: Scope,
  rule: Rule,
  pass: Pass,
  items: readonly Item[],
): Promise<Planned[]> {
  const concerned = items.flatMap((item) => {
    const scanned = scannedBy(pass, [item]);
    const target = scanned.length === 0 && auditOf(rule).alsoShown?.(rule, pass, item);
    return target ? { target, item, basis: 'read' as const } : scanned;
  });
  const plans = uncounted.has(rule)
    ? concerned.map((observation) => ({ observation, stale: [], sources: [] }))
    : await pass.inspect(context, concerned);
  return zip(concerned, plans).map(([{ item }, plan]) => ({ item, plan }));
}
