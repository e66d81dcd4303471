/** Checks rules that have no tallies yet, by adding up their children. The sums go through files, to keep memory flat. */

import { appendFileSync, createReadStream, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { chunk, groupBy, union, zip } from 'es-toolkit';
import { doubtsOf } from '../../engine/hold.js';
import { type Plan, planOf } from '../../engine/plan.js';
import type { Found } from '../../engine/store.js';
import type { Contribution } from '../../engine/tally.js';
import type { Key } from '../../map/attribute-value.js';
import type { Entity } from '../../map/fanout-map.js';
import { shardOf } from '../../map/filter.js';
import { keyId } from '../../map/key.js';
import { matchKey } from '../../map/match-key.js';
import { isWriting, type Rule } from '../../map/rule.js';
import { isStale, isWrong, type Recounting, type Standing } from '../../rules/audit.js';
import { auditOf } from '../../rules/kind.js';
import type { ReportScope } from './examine.js';
import { judged, parentsOf, standingOf } from './examine.js';
import type { LineFile } from './journal.js';
import type { Counts } from './totals.js';

/** What a child adds under a rule. The keys are there only where they are needed. */
interface Child extends Omit<Contribution, 'parent'> {
  readonly id: string;
  readonly rule: string;
  readonly child?: Key | undefined;
  readonly parent?: Key | undefined;
}

/** A child, or a parent with its rules and what the scan has counted it as. */
export type Entry =
  Child | { readonly id: string; readonly key: Key; readonly rules: string[]; readonly counted: (keyof Counts)[] };

type Parent = Extract<Entry, { key: Key }>;

const LINES_BUFFERED = 10_000;

/** Takes the standings about one scanned item. */
export function entriesOf({ uncounted }: ReportScope, standings: readonly Standing[]): Entry[] {
  const open = standings.filter(({ rule }) => uncounted.has(rule));
  const idOf = ({ rule }: Standing, parent: Key): string => (parentsOf(rule)?.table.name ?? '') + keyId(parent);
  const amounts = open.flatMap((child): Entry[] => {
    const { contribution, rule, target } = child;
    if (!contribution) return [];
    const { parent, amount, group, position } = contribution;
    const keys = {
      child: position ? target.key : undefined,
      parent: rule.outputs.some(({ creates }) => creates) ? parent : undefined,
    };
    return [{ id: idOf(child, parent), rule: rule.name, amount, group, position, ...keys }];
  });
  const asParent = open.filter(({ pass }) => pass.ledger === 'reads');
  const [parent] = asParent;
  if (!parent) return amounts;
  const { key } = parent.target;
  const own = standings.filter(({ table, target }) => table === parent.table && keyId(target.key) === keyId(key));
  const counted: Parent['counted'] = ['checked'];
  if (own.some(isStale)) counted.push('stale');
  if (own.some((standing) => isWrong(standing) && !standing.fixed)) counted.push('unfixed');
  return [...amounts, { id: idOf(parent, key), key, rules: asParent.map(({ rule }) => rule.name), counted }];
}

/** Gives, a batch at a time, the standings about each parent whose children add up to something else. */
export async function* recount(
  scope: ReportScope,
  entries: LineFile,
  bucketBytes = 1024 * 1024,
): AsyncGenerator<{ standings: Standing[]; counted: Parent['counted'] }[]> {
  for (const bucket of await split(entries, bucketBytes)) {
    const sums = new Map<string, Recounting | undefined>();
    const sumOf = (id: string, rule: Rule): Recounting | undefined => {
      if (!sums.has(id + rule.name)) sums.set(id + rule.name, auditOf(rule).recount?.(scope.context, rule));
      return sums.get(id + rule.name);
    };
    const parents = new Map<string, Parent>();
    for await (const line of linesOf(bucket)) {
      const entry: Entry = JSON.parse(line);
      const { id } = entry;
      if ('key' in entry) parents.set(id, entry);
      else {
        sumOf(id, scope.rules.find(({ name }) => name === entry.rule) as Rule)?.add(entry, entry.child ?? {});
        if (!entry.parent) continue;
        // The scan cannot meet a parent that is yet to be created.
        const parent = parents.get(id) ?? { id, key: entry.parent, rules: [], counted: [] };
        parents.set(id, { ...parent, rules: union(parent.rules, [entry.rule]) });
      }
    }
    for (const batch of chunk([...parents.values()], scope.context.tuning.scanPage))
      yield await compare(scope, batch, sumOf);
  }
}

/** Reads the parents afresh: one that the scan passed early may since have caught up with its children. */
async function compare(
  scope: ReportScope,
  parents: readonly Parent[],
  sumOf: (id: string, rule: Rule) => Recounting | undefined,
): Promise<{ standings: Standing[]; counted: Parent['counted'] }[]> {
  const { context, rules } = scope;
  const results = parents.map(({ counted }) => ({ standings: [] as Standing[], counted }));
  const read = new Map<Entity, Found>();
  for (const rule of rules.filter(isWriting)) {
    const pass = parentsOf(rule);
    if (!pass || !parents.some((parent) => parent.rules.includes(rule.name))) continue;
    const keys = parents.filter(({ key }) => matchKey(rule.to, key)).map(({ key }) => key);
    const found = read.get(rule.to) ?? (await context.store.getAll(pass.table, keys));
    read.set(rule.to, found);
    const doubts = await doubtsOf(context, rule);
    const stale: [position: number, plan: Plan][] = [];
    for (const [i, { id, key, rules: names }] of parents.entries()) {
      const wanted = names.includes(rule.name) && (await sumOf(id, rule)?.plan(key, found(key)));
      const plan = wanted && planOf(rule, { target: { key }, item: found(key), basis: 'read' }, wanted, doubts);
      if (plan && plan.stale.length > 0) stale.push([i, plan]);
    }
    const [positions, plans] = [stale.map(([i]) => i), stale.map(([, plan]) => plan)];
    for (const [i, plan] of zip(positions, await judged(scope, rule, plans)))
      results[i]?.standings.push(standingOf(rule, pass, plan));
  }
  return results;
}

/** Into files that each fit in memory, with all the entries of one parent in the same file. */
async function split({ path, bytes }: LineFile, bucketBytes: number): Promise<string[]> {
  if (bytes <= bucketBytes) return [path];
  const count = Math.ceil(bytes / bucketBytes);
  const buckets = Array.from({ length: count }, (_, i) => `${path}.${i}`);
  for (const bucket of buckets) writeFileSync(bucket, '');
  const bucketOf = (line: string): string => `${path}.${shardOf((JSON.parse(line) as Entry).id, count)}`;
  const buffered: string[] = [];
  const flush = (): void => {
    for (const [bucket, lines] of Object.entries(groupBy(buffered.splice(0), bucketOf)))
      appendFileSync(bucket, `${lines.join('\n')}\n`);
  };
  for await (const line of linesOf(path)) if (buffered.push(line) >= Math.max(LINES_BUFFERED, 10 * count)) flush();
  flush();
  return buckets;
}

const linesOf = (path: string): AsyncIterable<string> => createInterface({ input: createReadStream(path) });
