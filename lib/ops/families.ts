import { compact } from 'es-toolkit';
import type { Context } from '../engine/engine.js';
import { doubtsOf, notice } from '../engine/hold.js';
import { passesOf, scannedBy } from '../engine/kind.js';
import { type Plan, planOf } from '../engine/plan.js';
import { observe } from '../engine/reconcile.js';
import { sideBySide } from '../engine/retry.js';
import type { Contribution } from '../engine/tally.js';
import type { Item, Key } from '../map/attribute-value.js';
import { distinctKeys, keyId } from '../map/key.js';
import { isWriting, type Rule } from '../map/rule.js';
import type { Recounting } from '../rules/audit.js';
import { auditOf } from '../rules/kind.js';
import type { ReportScope } from './audit/examine.js';
import { examine } from './audit/examine.js';

interface Family {
  readonly key: Key;
  readonly siblings: Recounting | undefined;
  children: number;
}

/** Adds up children for a rule that has no tallies yet, and plans their parents from that. */
export class Families {
  private readonly families = new Map<string, Family>();

  private constructor(
    private readonly context: Context,
    private readonly rule: Rule,
  ) {}

  /** `items` are of the children's table. */
  static async among(scope: ReportScope, rule: Rule, items: readonly Item[]): Promise<Families> {
    const counted = new Families(scope.context, rule);
    const { table } = rule.from;
    notice(scope.context, rule, table, items);
    const passes = passesOf(rule).filter((pass) => pass.ledger === 'counts' && pass.table === table);
    const children = passes.flatMap((pass) => scannedBy(pass, items)).map(({ item }) => item);
    for (const { contribution, target } of (await examine({ ...scope, rules: [rule] }, table, children)).flat())
      if (contribution) counted.add(contribution, target.key);
    return counted;
  }

  /** Those that have a child, whether they exist or not. */
  get parents(): Key[] {
    return Array.from(this.families.values(), ({ key }) => key);
  }

  childrenOf(parent: Key): number {
    return this.families.get(keyId(parent))?.children ?? 0;
  }

  async plan(parents: readonly Key[]): Promise<Plan[]> {
    const { context, rule } = this;
    if (!isWriting(rule)) return [];
    const targets = distinctKeys(parents).map((key) => ({ key }));
    const observations = await observe(context, rule.to.table, targets);
    notice(
      context,
      rule,
      rule.to.table,
      observations.map(({ item }) => item),
    );
    const doubts = await doubtsOf(context, rule);
    const plans = await sideBySide(observations, context.tuning.concurrency, async (observation) => {
      const { target, item } = observation;
      const siblings = this.families.get(keyId(target.key))?.siblings ?? auditOf(rule).recount?.(context, rule);
      const wanted = await siblings?.plan(target.key, item);
      return wanted && planOf(rule, observation, wanted, doubts);
    });
    return compact(plans);
  }

  private add(contribution: Contribution, child: Key): void {
    const { families, context, rule } = this;
    const key = contribution.parent;
    const family = families.get(keyId(key)) ?? { key, siblings: auditOf(rule).recount?.(context, rule), children: 0 };
    families.set(keyId(key), family);
    family.siblings?.add(contribution, child);
    family.children++;
  }
}
