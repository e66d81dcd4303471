import { compact } from 'es-toolkit';
import { queueAfresh } from '../engine/jobs/outbox.js';
import { keepsLedger, relationsOf } from '../engine/kind.js';
import { contributionKey } from '../engine/ledger.js';
import { readPause } from '../engine/state/pause.js';
import { readRuleStates } from '../engine/state/rule-state.js';
import { STATE_TABLE } from '../engine/state/state-table.js';
import type { ItemTask } from '../engine/task.js';
import { pagesOfDependents, type Relation } from '../engine/walk.js';
import type { Key } from '../map/attribute-value.js';
import type { Table } from '../map/fanout-map.js';
import { keyId, keyOf, type ShownKey, showKey } from '../map/key.js';
import { matchEntity, matchKey } from '../map/match-key.js';
import { entitiesOf, type Rule } from '../map/rule.js';
import { isWrong, type Question, type Standing } from '../rules/audit.js';
import { auditOf } from '../rules/kind.js';
import type { ReportScope } from './audit/examine.js';
import { examine, judged, parentsOf, scopeOf, standingOf } from './audit/examine.js';
import { fix } from './audit/fix.js';
import { type Difference, toDifference } from './audit/totals.js';
import { type Skipped, withinReach } from './audit/unscanned.js';
import { type Deployment, requireCurrentMap } from './deployment/open-deployment.js';
import { Families } from './families.js';
import { type RuleStatus, ruleStatus } from './status.js';
import { TableSamples } from './table-samples.js';

export const COPIES_EXPLAINED = 1000;

const NO_LINKS =
  'Its copies were not checked: only a deployment has links, and the table is too large to search. "fanout audit" finds them.';
const NO_TALLIES =
  'It was not checked: there are no tallies yet, and the table is too large to add up the children. "fanout audit" does that.';

export interface ExplainOptions {
  readonly fix?: boolean | undefined;
  /** The most copies to look at for each rule. */
  readonly limit?: number | undefined;
}

export interface RuleExplanation extends RuleStatus {
  /** How the item itself stands, as a copy, a view, a child or a parent. */
  readonly own: readonly Difference[];
  /** The copies and the view that are made from it. */
  readonly copies: readonly Difference[];
  /** It has more copies than were looked at. A fix leaves those to the workers. */
  readonly more: boolean;
  /** The item is outside the rule's `while`. */
  readonly frozen: boolean;
  /** False where the item, or what depends on it, could not be compared. `notes` says why. */
  readonly checked: boolean;
  /** For a rule that no trial has judged: signs that it does not say what its author meant. */
  readonly doubts: readonly string[];
  readonly notes?: readonly string[] | undefined;
}

export interface Explanation {
  readonly table: string;
  readonly key: ShownKey;
  readonly exists: boolean;
  readonly entity: string | null;
  /** There was no deployment to ask. */
  readonly dryRun?: boolean | undefined;
  /** Counts of standings. */
  readonly stale: number;
  readonly fixed: number;
  readonly unfixed: number;
  readonly rules: Readonly<Record<string, RuleExplanation>>;
  readonly skipped: readonly Skipped[];
}

/** For one item, which need not exist: what it copies and what copies it, and whether those are right. */
export async function explain(
  deployment: Deployment,
  { table, key }: { table: Table; key: Key },
  options: ExplainOptions = {},
): Promise<Explanation> {
  if (options.fix) requireCurrentMap(deployment);
  const { context, dryRun } = deployment;
  const item = await context.store.get(table, key);
  const entities = [...context.map.entities.values()].filter(
    (entity) => entity.table === table && (item ? matchEntity(entity, item) : matchKey(entity, key)),
  );
  const rules = [...context.map.rules.values()].filter((rule) =>
    entitiesOf(rule).some((entity) => entities.includes(entity)),
  );
  const [reached, skipped] = withinReach(context, rules);
  const scope = await scopeOf(deployment, reached);
  const [states, pause] = [await readRuleStates(context), await readPause(context)];
  const question = { table, key, item, entities, limit: options.limit ?? COPIES_EXPLAINED };
  const isOwn = (standing: Standing): boolean => isAbout(question, standing);
  const tables = new TableSamples(context);

  const all: Standing[] = [];
  const explained: [string, RuleExplanation][] = [];
  for (const rule of scope.rules) {
    const narrowed = { ...scope, rules: [rule] };
    const { standings: seen, more, rest, notes, unchecked } = await lookAt(narrowed, rule, question, tables);
    // A dry run has no links to miss.
    const found = dryRun ? seen.map((standing) => ({ ...standing, unlinked: false })) : seen;
    const standings: Standing[] = options.fix ? (await fix(narrowed, [found])).flat() : found;
    if (options.fix)
      await queueAfresh(
        context,
        rest.map((task) => ({ task })),
      );
    all.push(...standings);
    const isUntried = scope.rollouts.get(rule)?.trial === 'pending' || rule.mode === 'observe';
    explained.push([
      rule.name,
      {
        ...(await ruleStatus(context, rule, states.get(rule.name), pause)),
        own: standings.filter(isOwn).map(toDifference),
        copies: standings.filter((standing) => !isOwn(standing)).map(toDifference),
        more,
        frozen: item !== undefined && auditOf(rule).isFrozen?.(rule, item) === true,
        doubts: isUntried && !rule.transient ? await tables.doubtsAbout(rule) : [],
        checked: unchecked.length === 0,
        notes: dryRun || unchecked.length > 0 ? [...(notes ?? []), ...unchecked] : notes,
      },
    ]);
  }
  const fixed = all.filter((standing) => standing.fixed).length;
  return {
    table: table.name,
    key: showKey(key),
    exists: item !== undefined,
    dryRun,
    entity:
      (entities.find((entity) => rules.some((rule) => entitiesOf(rule).includes(entity))) ?? entities[0])?.name ?? null,
    stale: all.filter(({ stale }) => stale.length > 0).length,
    fixed,
    unfixed: all.filter(isWrong).length - fixed,
    rules: Object.fromEntries(explained),
    skipped,
  };
}

interface Asked extends Question {
  readonly table: Table;
}

/** What one rule makes of the item, and of what depends on it. */
interface Seen {
  readonly standings: Standing[];
  readonly more: boolean;
  /** What a fix leaves to the workers. */
  readonly rest: ItemTask[];
  readonly notes: readonly string[] | undefined;
  /** A sentence for each part that could not be compared. */
  readonly unchecked: string[];
}

const isAbout = ({ table, key }: Asked, standing: Standing): boolean =>
  standing.table === table && keyId(standing.target.key) === keyId(key);

async function lookAt(scope: ReportScope, rule: Rule, asked: Asked, tables: TableSamples): Promise<Seen> {
  const { key, item, entities, limit } = asked;
  const account = await auditOf(rule).accountFor?.(scope, rule, asked);
  if (account) {
    const standings = (await judged(scope, rule, account.plans)).map((plan) => standingOf(rule, account.pass, plan));
    return { ...account, standings, rest: compact([account.rest]), unchecked: [] };
  }
  const relations = relationsOf(rule).filter(({ from }) => entities.includes(from));
  const walked = await Promise.all(relations.map((relation) => dependentsOf(scope, relation, key, limit, tables)));
  const copies = walked.flatMap((found) => found?.standings ?? []).filter((copy) => !isAbout(asked, copy));
  const unfinished = relations.filter((_, i) => walked[i]?.more);
  const own = await (scope.uncounted.has(rule) ? recounted : ownStandings)(scope, rule, asked, tables);
  return {
    standings: [...(own ?? []), ...copies],
    more: unfinished.length > 0,
    rest: unfinished.map(({ walk }) => ({ kind: walk, rule: rule.name, targets: [{ key }] })),
    notes: auditOf(rule).notesOn?.(rule, item),
    unchecked: compact([!own && NO_TALLIES, walked.includes(undefined) && NO_LINKS]),
  };
}

async function ownStandings(scope: ReportScope, rule: Rule, { table, key, item }: Asked): Promise<Standing[]> {
  if (rule.transient) return [];
  if (item) return (await examine(scope, table, [item])).flat();
  const { unscanned } = auditOf(rule);
  if (unscanned) return unscanned.standings(scope, rule, compact([unscanned.targetOfAbsent(rule, key)]));
  // A child that is gone may still be counted.
  const stored = keepsLedger(rule) && (await scope.context.store.get(STATE_TABLE, contributionKey(rule, key)));
  return stored ? (await examine(scope, STATE_TABLE, [stored])).flat() : [];
}

/** Without tallies, the item or its parent is compared with a count of the children, if their table is small. */
async function recounted(
  scope: ReportScope,
  rule: Rule,
  asked: Asked,
  tables: TableSamples,
): Promise<Standing[] | undefined> {
  const [pass, items] = [parentsOf(rule), await tables.allOf(rule.from.table)];
  if (!pass || !items) return undefined;
  const asChild = (await ownStandings(scope, rule, asked)).filter((standing) => standing.pass.ledger === 'counts');
  const parents = compact([
    asked.entities.includes(pass.entity) && asked.key,
    ...asChild.map(({ contribution }) => contribution?.parent),
  ]);
  const plans = await (await Families.among(scope, rule, items)).plan(parents);
  const existing = plans.filter(({ observation, stale }) => observation.item || stale.length > 0);
  return [...asChild, ...(await judged(scope, rule, existing)).map((plan) => standingOf(rule, pass, plan))];
}

/** How the first dependents of a source stand. Gives nothing where they cannot be found. */
async function dependentsOf(
  scope: ReportScope,
  relation: Relation,
  source: Key,
  limit: number,
  tables: TableSamples,
): Promise<{ standings: Standing[]; more: boolean } | undefined> {
  const { context, dryRun } = scope;
  const { table } = relation.to;
  const isSource = (key: Key | undefined): boolean => key !== undefined && keyId(key) === keyId(source);
  const found: Key[] = [];
  if (dryRun && relation.find.by === 'links') {
    const items = await tables.allOf(table);
    if (!items) return undefined;
    for (const item of items) if (relation.sourcesOf(item).some(isSource)) found.push(keyOf(table, item));
  } else {
    for await (const page of pagesOfDependents(context, relation, source, Math.min(limit + 1, context.tuning.walkPage)))
      if (found.push(...page) > limit) break;
  }
  const keys = found.slice(0, limit);
  const standings = await examine(scope, table, compact(keys.map(await context.store.getAll(table, keys))));
  const refers = ({ sources }: Standing): boolean => sources.some(({ key }) => isSource(key));
  return { standings: standings.flat().filter(refers), more: found.length > limit };
}
