/** What a sample or a single item cannot show, but one read of a small table can: a parent's children, a source's copies. */

import { compact, sumBy } from 'es-toolkit';
import type { Context } from '../engine/engine.js';
import { doubtsOf, notice } from '../engine/hold.js';
import { passesOf, scannedBy } from '../engine/kind.js';
import { type Plan, planOf } from '../engine/plan.js';
import { observe } from '../engine/reconcile.js';
import { sideBySide } from '../engine/retry.js';
import { type Item, itemSize, type Key } from '../map/attribute-value.js';
import type { Table } from '../map/fanout-map.js';
import { distinctKeys, keyId } from '../map/key.js';
import { isWriting, type Rule } from '../map/rule.js';
import type { Recounting, Scope } from '../rules/audit.js';
import { auditOf } from '../rules/kind.js';
import { examine } from './audit/examine.js';

/** At most 5,000 read units, and a few hundred megabytes of memory. */
const SMALL = { items: 50_000, bytes: 20 * 2 ** 20 };

/** Reads each table once, for all the rules of one command. */
export class SmallTables {
  private readonly read = new Map<Table, readonly Item[] | undefined>();

  constructor(private readonly context: Context) {}

  /** Spares the read where a sample was the whole table, or DynamoDB's count shows that the table is large. */
  learn(table: Table, count: number, whole: readonly Item[] | undefined): void {
    if (whole || count > SMALL.items) this.read.set(table, whole);
  }

  /** All its items, or nothing if it is too large. */
  async itemsOf(table: Table): Promise<readonly Item[] | undefined> {
    if (!this.read.has(table)) this.read.set(table, await this.scan(table));
    return this.read.get(table);
  }

  private async scan(table: Table): Promise<Item[] | undefined> {
    const { store, tuning } = this.context;
    const items: Item[] = [];
    let [bytes, cursor]: [number, Key | undefined] = [0, undefined];
    do {
      const page = await store.scan({ table, segment: 0, segments: 1, cursor, limit: tuning.scanPage });
      bytes += sumBy(page.items, itemSize);
      if (items.push(...page.items) > SMALL.items || bytes > SMALL.bytes) return undefined;
      cursor = page.cursor;
    } while (cursor);
    return items;
  }
}

/** Adds up children for a rule that has no tallies yet, and plans their parents from that. */
export class Families {
  private readonly families = new Map<string, { readonly key: Key; readonly siblings: Recounting | undefined }>();

  private constructor(
    private readonly context: Context,
    private readonly rule: Rule,
  ) {}

  /** `items` are of the children's table. */
  static async among(scope: Scope, rule: Rule, items: readonly Item[]): Promise<Families> {
    const counted = new Families(scope.context, rule);
    const { table } = rule.from;
    notice(scope.context, rule, table, items);
    const passes = passesOf(rule).filter((pass) => pass.ledger === 'counts' && pass.table === table);
    const children = passes.flatMap((pass) => scannedBy(pass, items)).map(({ item }) => item);
    for (const { contribution, target } of (await examine({ ...scope, rules: [rule] }, table, children)).flat())
      if (contribution) counted.siblingsUnder(contribution.parent)?.add(contribution, target.key);
    return counted;
  }

  /** Those that have a child, whether they exist or not. */
  get parents(): Key[] {
    return Array.from(this.families.values(), ({ key }) => key);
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

  private siblingsUnder(key: Key): Recounting | undefined {
    const { families, context, rule } = this;
    if (!families.has(keyId(key))) families.set(keyId(key), { key, siblings: auditOf(rule).recount?.(context, rule) });
    return families.get(keyId(key))?.siblings;
  }
}
