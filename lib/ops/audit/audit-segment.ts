import { chunk, compact } from 'es-toolkit';
import { retry, sideBySide } from '../../engine/retry.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import type { Item, Key } from '../../map/attribute-value.js';
import type { Table } from '../../map/fanout-map.js';
import { keyOf, showKey } from '../../map/key.js';
import { entitiesOf } from '../../map/rule.js';
import { isStale, isWrong, needsWork, type Standing, type StrayFinder } from '../../rules/audit.js';
import { oddityFinder } from '../../rules/oddities.js';
import type { SampleKeeper } from '../../rules/sample-keeper.js';
import type { RateLimit } from '../command.js';
import type { ReportScope } from './examine.js';
import { examine } from './examine.js';
import { fix } from './fix.js';
import type { Position, Yield } from './journal.js';
import { entriesOf } from './recount.js';
import { addStrays, count, countOddities, type Difference, noTotals, toDifference } from './totals.js';

/** What the segments of one table's scan share. */
export interface TableScan {
  readonly scope: ReportScope;
  readonly table: Table;
  readonly strayOf: StrayFinder;
  readonly sample: SampleKeeper;
  readonly segments: number;
  readonly pageSize: number;
  readonly turn: RateLimit;
  readonly graceMilliseconds: number;
  readonly fix?: { readonly orphans: boolean } | undefined;
  /** How many more items a sample may check, and may scan in search of them. */
  readonly budget: { checks: number; scans: number };
  stopped(): boolean;
  onScanned(items: number): void;
  willFix(differences: readonly Difference[]): void;
}

/** Some pages of a segment. What looked wrong in them is not counted yet. */
interface Stretch extends Yield {
  readonly suspects: Key[];
  place: Position;
  /** When live work has had its time with the last suspect. */
  ripeAt: number;
}

const LEAST_STRETCH_MILLISECONDS = 1000;
const MOST_REMEMBERED = 2000;

/** Scans one segment from `place` on. While one stretch waits for its second look, the next is being read. */
export async function auditSegment(
  scan: TableScan,
  segment: number,
  from: Position,
  commit: (place: Position, found: Yield) => void,
): Promise<void> {
  let waiting: Stretch | undefined;
  while (waiting || hasMore(scan, from)) {
    const earlier = waiting;
    const steps = [
      async (): Promise<void> => {
        waiting = hasMore(scan, from) ? await readStretch(scan, segment, from) : undefined;
      },
      async (): Promise<void> => earlier && commit(earlier.place, await lookAgain(scan, earlier)),
    ];
    await sideBySide(steps, steps.length, (step) => step());
    from = waiting?.place ?? from;
  }
}

const hasMore = ({ budget, stopped }: TableScan, { done }: Position): boolean =>
  !done && !stopped() && budget.checks > 0 && budget.scans > 0;

async function readStretch(scan: TableScan, segment: number, place: Position): Promise<Stretch> {
  const { scope, table, segments, budget, graceMilliseconds } = scan;
  const { clock, store } = scope.context;
  const nothing: Yield = { totals: noTotals(scope.rules), differences: [], entries: [] };
  const stretch: Stretch = { ...nothing, suspects: [], place, ripeAt: 0 };
  const ends = scope.rules.flatMap(entitiesOf);
  const odditiesOf = oddityFinder(scope.context.map, table, scope.rules, ends);
  const until = clock.now() + Math.max(LEAST_STRETCH_MILLISECONDS, graceMilliseconds);
  const isFull = (): boolean =>
    clock.now() > until ||
    stretch.suspects.length + stretch.differences.length + stretch.entries.length >= MOST_REMEMBERED;

  while (hasMore(scan, stretch.place) && !isFull()) {
    const request = { table, segment, segments, cursor: stretch.place.cursor, limit: scan.pageSize };
    const { items, cursor } = await patiently(scan, () => store.scan(request));
    await scan.turn(items.length);
    for (const [i, standings] of (await look(scan, items)).entries()) {
      if (standings.length > 0 && budget.checks-- <= 0) break;
      stretch.totals.scanned++;
      scan.sample.add(table, items[i] ?? {});
      countOddities(stretch.totals, odditiesOf(items[i] ?? {}));
      noteStray(scan, stretch, items[i] ?? {});
      if (!standings.some(needsWork) || !(graceMilliseconds > 0 || scan.fix)) note(scope, stretch, standings);
      else {
        stretch.suspects.push(keyOf(table, items[i] ?? {}));
        stretch.ripeAt = clock.now() + graceMilliseconds;
      }
    }
    budget.scans -= items.length;
    scan.onScanned(items.length);
    stretch.place = { cursor, done: !cursor };
  }
  if (table === STATE_TABLE) stretch.totals.ofState = stretch.totals.scanned;
  return stretch;
}

/** A difference that live work has cleared by now was no drift. */
async function lookAgain(scan: TableScan, stretch: Stretch): Promise<Yield> {
  const { scope, table } = scan;
  const { context } = scope;
  await context.clock.sleep(Math.max(0, stretch.ripeAt - context.clock.now()));
  for (const keys of chunk(stretch.suspects, context.tuning.batch)) {
    const found = await patiently(scan, () => context.store.getAll(table, keys));
    const seen = await look(scan, compact(keys.map(found)));
    if (scan.fix) {
      const due = seen.flat().filter(scan.fix.orphans ? isWrong : isStale);
      scan.willFix(due.map(toDifference));
    }
    for (const standings of scan.fix ? await fix(scope, seen, scan.fix.orphans) : seen) note(scope, stretch, standings);
  }
  return stretch;
}

async function look(scan: TableScan, items: readonly Item[]): Promise<Standing[][]> {
  const standings = await patiently(scan, () => examine(scan.scope, scan.table, items));
  return standings.map((ofItem) => ofItem.filter(({ countedElsewhere }) => !countedElsewhere));
}

function note(scope: ReportScope, { totals, differences, entries }: Yield, standings: readonly Standing[]): void {
  count(totals, scope.rules, standings);
  differences.push(...standings.filter((standing) => isStale(standing) || standing.orphan).map(toDifference));
  entries.push(...entriesOf(scope, standings));
}

function noteStray({ strayOf, table }: TableScan, { totals, differences }: Yield, item: Item): void {
  const stray = strayOf(table, item);
  if (!stray) return;
  const key = showKey(keyOf(table, item));
  differences.push({ ...stray, table: table.name, key, paths: [], sources: [] });
  addStrays(totals.strays, [{ status: stray.status, rule: stray.rule, table: table.name, count: 1, samples: [key] }]);
}

/** A second round of retries: hours of scanning should outlast a few seconds of throttling. */
function patiently<T>({ scope: { context } }: TableScan, read: () => Promise<T>): Promise<T> {
  return retry(context, context.deadline, read);
}
