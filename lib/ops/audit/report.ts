/** What an audit's counts come to. */

import { compact } from 'es-toolkit';
import { sightingsOf } from '../../engine/hold.js';
import { pauses, readPause } from '../../engine/state/pause.js';
import { type HeldPath, heldPaths } from '../../map/guard.js';
import { isWriting, type Rule } from '../../map/rule.js';
import type { Scope } from '../../rules/audit.js';
import { auditOf } from '../../rules/kind.js';
import type { Oddity } from '../../rules/oddities.js';
import type { Journal } from './journal.js';
import type { Counts, RuleTotals, Strays } from './totals.js';
import type { Skipped } from './unscanned.js';

export interface AuditReport extends Counts {
  /** Those of the state table too, which an aggregate is compared with. */
  readonly scanned: number;
  /** How many of the application's items were scanned. */
  readonly items: number;
  readonly rules: Readonly<Record<string, RuleReport>>;
  readonly skipped: readonly Skipped[];
  readonly strays: readonly Strays[];
  /** Those of all the rules, each after its rule's name. */
  readonly warnings: readonly string[];
  /** Items that the map passes over, or reads oddly. They are not drift. */
  readonly oddities: readonly Oddity[];
  /** Something is stale, stray or skipped, `onDelete` is still to be applied, or a dry run found a rule that leads nowhere. */
  readonly wrong: boolean;
  readonly dryRun: boolean;
  readonly resumed: boolean;
  /** False after an interruption. */
  readonly complete: boolean;
}

export interface RuleReport extends RuleTotals {
  readonly held: readonly HeldPath[];
  readonly warnings: readonly Warning[];
  /** Nothing keeps the rule from writing, and nothing suggests that it is mistaken. */
  readonly fixable: boolean;
}

/** What the counts alone do not say, such as a sign of a wrong `ref`. */
export interface Warning {
  readonly code: 'no-match' | 'no-source' | 'unlinked' | 'not-compared' | 'not-counted' | 'observing' | 'paused';
  readonly message: string;
}

interface Run {
  readonly complete: boolean;
  readonly sampled: boolean;
  readonly fix: boolean;
  readonly skipped: readonly Skipped[];
}

export async function auditReport(scope: Scope, { totals, resumed }: Journal, run: Run): Promise<AuditReport> {
  const { context, dryRun } = scope;
  const { complete, skipped } = run;
  const pause = await readPause(context);
  const rules = scope.rules.flatMap((rule, i): [string, RuleReport][] => {
    const counts = totals.rules[i];
    if (!counts) return [];
    const held = heldPaths(rule.guarded, totals.held, sightingsOf(context, rule));
    const obstacles = obstaclesTo(scope, rule, counts, pauses(pause, rule.name));
    const fixable = obstacles.length === 0 && held.length === 0;
    const warnings = complete ? [...obstacles, ...hintsFor(scope, rule, counts, run, fixable)] : [];
    return [[rule.name, { ...counts, held, warnings, fixable }]];
  });
  return {
    scanned: totals.scanned,
    items: totals.scanned - (totals.ofState ?? 0),
    ...totals.all,
    rules: Object.fromEntries(rules),
    skipped,
    strays: totals.strays,
    warnings: rules.flatMap(([name, { warnings }]) => warnings.map(({ message }) => `${name}: ${message}`)),
    oddities: totals.oddities ?? [],
    wrong:
      totals.all.unfixed + totals.strays.length + skipped.length > 0 ||
      (dryRun && rules.some(([, counts]) => leadsNowhere(counts))),
    dryRun,
    resumed,
    complete,
  };
}

export const leadsNowhere = ({ withSource, orphans, noReference }: RuleTotals): boolean =>
  withSource === 0 && orphans + noReference > 0;

const endsOf = (rule: Rule): readonly string[] =>
  (auditOf(rule).ends?.(rule) ?? [rule.from, isWriting(rule) ? rule.to : rule.from]).map(({ name }) => name);

/** Why a fix or a deployment would not make the rule's items right, or should not be tried. */
function obstaclesTo({ uncounted, dryRun }: Scope, rule: Rule, counts: RuleTotals, paused: boolean): Warning[] {
  const [, referred] = endsOf(rule);
  const hasWork = counts.unfixed + counts.unlinked > 0;
  return compact([
    leadsNowhere(counts) && {
      code: 'no-source',
      message: `No reference led to any ${referred}. Check ref, and the key templates of ${referred}.`,
    },
    uncounted.has(rule) &&
      !dryRun && {
        code: 'not-counted',
        message: 'No parent is written until its first backfill has counted the children.',
      },
    hasWork && rule.mode === 'observe' && { code: 'observing', message: "In mode 'observe' it writes nothing." },
    hasWork && paused && { code: 'paused', message: 'It is paused, and writes nothing until "fanout resume".' },
  ]);
}

function hintsFor({ uncounted }: Scope, rule: Rule, counts: RuleTotals, run: Run, fixable: boolean): Warning[] {
  const [scanned] = endsOf(rule);
  return compact([
    counts.checked === 0 && {
      code: 'no-match',
      message: `No item matched. Check the key templates and the match of ${scanned}.`,
    },
    counts.unlinked > 0 &&
      !run.fix && {
        code: 'unlinked',
        message: `Some copies have no link, so a change would not reach them.${fixable ? ' Backfill, or use --fix.' : ''}`,
      },
    uncounted.has(rule) &&
      run.sampled && { code: 'not-compared', message: 'A sample cannot recount children, so no parent was compared.' },
  ]);
}
