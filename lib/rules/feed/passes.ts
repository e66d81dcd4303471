/** A feed is seen whole from its edges, which lead to the entries that should be, and from the entries that are. */

import { compact } from 'es-toolkit';
import { type Context, outOfTime } from '../../engine/engine.js';
import type { Pass } from '../../engine/kind.js';
import type { Observation, Plan } from '../../engine/plan.js';
import { observe, plan } from '../../engine/reconcile.js';
import { sideBySide } from '../../engine/retry.js';
import { keyAt, STATE_TABLE, textAt } from '../../engine/state/state-table.js';
import { keyId, keyOf } from '../../map/key.js';
import type { FeedRule } from './compile.js';
import { entryPlanner } from './entries.js';
import { type EntryTarget, pairId, targetOfEntry } from './plan.js';
import { halfOf, isLinked, rankOf, type Side } from './side.js';
import type { SideTarget } from './tasks.js';
import { type EntryPage, horizonKey, type Pager, pageOfSources, type Walker } from './walks.js';

export function passes(rule: FeedRule): Pass[] {
  const edges: Pass<SideTarget> = {
    ...sidePass(rule.edges),
    leadsTo: entriesPass(rule),
    inspect: (context, scanned) =>
      sideBySide(scanned, context.tuning.concurrency, async (observation) => ({
        ...asItIs(observation),
        ...(await missingEntries(context, rule, observation)),
      })),
  };
  // The sources are linked first, since the edges are to find them.
  return compact([isLinked(rule.sources) && sidePass(rule.sources), edges, entriesPass(rule)]);
}

const asItIs = (observation: Observation): Plan => ({ observation, stale: [], sources: [] });

function sidePass(side: Side): Pass<SideTarget> {
  const { role, entity, relation } = side;
  return {
    name: `${role}s`,
    role,
    task: role,
    entity,
    table: entity.table,
    target(item) {
      const half = halfOf(side, item);
      const link = isLinked(side) ? relation.sourcesOf(item) : undefined;
      // An edge that has gone since the scan loses its link, and its half then leads to its entries.
      return half && { key: keyOf(entity.table, item), link, halves: [half], scanned: true };
    },
    inspect: async (_context, scanned) => scanned.map(asItIs),
  };
}

export function entriesPass(rule: FeedRule): Pass<EntryTarget> {
  return {
    name: 'entries',
    role: 'entry',
    task: 'entry',
    entity: rule.to,
    table: rule.to.table,
    target: (item) => targetOfEntry(rule, item),
    inspect: (context, scanned) => plan(context, rule, entryPlanner(context, rule), scanned),
  };
}

export type EntryPlan = Plan & { readonly observation: Observation<EntryTarget> };

/** A whole walk in one go, for whoever only looks: the plan of each entry, page by page. It gives whether it got to the end. */
export async function* plansAlong(
  context: Context,
  rule: FeedRule,
  pager: Pager,
  start: Walker,
): AsyncGenerator<EntryPlan[], boolean> {
  let walker: Walker | undefined = start;
  while (walker && !outOfTime(context)) {
    const { entries, next }: EntryPage = await pager(context, rule, walker, context.tuning.batch);
    const observations = await observe(context, rule.to.table, entries);
    yield (await entriesPass(rule).inspect(context, observations)) as EntryPlan[];
    walker = next;
  }
  return !walker;
}

/** Whether what is stored under the pair's key names that pair. */
export function isInPlace(rule: FeedRule, { observation: { target, item } }: EntryPlan): boolean {
  const named = targetOfEntry(rule, item);
  return named !== undefined && pairId(named) === pairId(target);
}

/** Whether an entry is missing only because its source is older than the edge's history went. */
export async function isBeforeHistory(context: Context, rule: FeedRule, { observation }: EntryPlan): Promise<boolean> {
  const { store } = context;
  const { target, item } = observation;
  if (rule.latest === undefined || item) return false;
  const source = await store.get(rule.from.table, target.source);
  const half = halfOf(rule.sources, source);
  const horizon = half && (await store.get(STATE_TABLE, horizonKey(rule, { key: target.edge, ...half })));
  const [last, rank] = [keyAt(horizon, 'source'), textAt(horizon, 'rank')];
  // A source that ties with the last one taken may have been left out.
  return !!last && !!rank && keyId(last) !== keyId(target.source) && rankOf(rule.sources, source) >= rank;
}

/** Those that the scan of the entries will not meet. */
async function missingEntries(
  context: Context,
  rule: FeedRule,
  { target: { key }, item }: Observation,
): Promise<Pick<Plan, 'dependents' | 'partial'>> {
  const half = halfOf(rule.edges, item);
  const dependents: Plan[] = [];
  if (!half) return { dependents };
  const pages = plansAlong(context, rule, pageOfSources, { key, ...half });
  let page = await pages.next();
  for (; !page.done; page = await pages.next()) {
    for (const one of page.value) {
      if (one.stale.length > 0 && !isInPlace(rule, one) && !(await isBeforeHistory(context, rule, one)))
        dependents.push(one);
    }
  }
  if (!page.value)
    context.telemetry.log('warn', "Time ran out before all an edge's entries were looked at", { rule: rule.name, key });
  return { dependents, partial: !page.value };
}
