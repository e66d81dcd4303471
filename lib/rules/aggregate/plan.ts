/** What a child should add, and what a parent should hold. */

import Big from 'big.js';
import { compact, isEqual, sortBy } from 'es-toolkit';
import type { Context } from '../../engine/contracts/context.js';
import type { Shape, Wanted, WantedEdit } from '../../engine/contracts/plan.js';
import type { Planner } from '../../engine/reconcile/reconcile.js';
import { concurrently } from '../../engine/requests/retry.js';
import { rolloutOf } from '../../engine/rollout/rollout-state.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import { type AttributeValue, canonicalNumber, type Item, type Key } from '../../map/attribute-value.js';
import type { Field } from '../../map/entity.js';
import { readInput, type Subject } from '../../map/input.js';
import { LIMITS } from '../../map/limits.js';
import { matchEntity, matchLive } from '../../map/match-key.js';
import { edited, itemFrom, readPath } from '../../map/path.js';
import { holds } from '../../map/predicate.js';
import { followRef } from '../../map/render-key.js';
import { evaluate, filteredText, inputsOf } from '../../map/value.js';
import type { Contribution } from '../contribution.js';
import type { AggregateRule } from './compile.js';
import { FUNCTIONS } from './functions.js';
import { leadersAmong, mayTie, positionOf, readLeaders } from './ranking.js';
import { type Figures, figuresOf, highestOf, readGroups, tallyKey } from './tally.js';

/** What a child should add, and to which parent: nothing if it is deleted, outside `where`, or lacks a value. */
export function contributionOf(rule: AggregateRule, child: Item | undefined): Contribution | undefined {
  const subject = matchLive(rule.from, child);
  if (!subject || !holds(rule.where, subject)) return undefined;
  const parent = followRef(rule.to, rule.ref, subject);
  const value = evaluate(rule.value, subject);
  const share = value && FUNCTIONS[rule.function].share(value);
  if (typeof parent === 'string' || !share) return undefined;
  const contribution = { parent, series: rule.series, ...share };
  if (rule.order) {
    const position = positionOf(rule, subject);
    return position ? { ...contribution, position } : undefined;
  }
  if (!rule.groupBy) return contribution;
  const group = filteredText(evaluate(rule.groupBy, subject), []);
  return group ? { ...contribution, group } : undefined;
}

/** What a parent's children come to. */
interface Summary {
  readonly figures: Figures;
  readonly groups?: ReadonlyMap<string, Figures> | undefined;
  readonly leaders?: readonly Subject[] | undefined;
  /** Whatever figure the parent holds is the rule's own, so even a lifetime count may lower it. */
  readonly ownsFigure?: boolean;
}

/** Whether the rule wrote the same field with another function, just before this rollout. */
async function followsAnotherFunction(context: Context, rule: AggregateRule): Promise<boolean> {
  const { earlier = [] } = (await rolloutOf(context, rule)) ?? {};
  return (earlier as readonly Partial<AggregateRule>[]).some(
    ({ ever, to, field }) => ever === false && to?.name === rule.to.name && isEqual(field, rule.field),
  );
}

export function parentPlanner(context: Context, rule: AggregateRule): Planner {
  const { series } = rule;
  return async (observations) => {
    const open = observations.filter(({ item }) => (item ? matchEntity(rule.to, item) : rule.constants));
    const keys = rule.order ? [] : open.map(({ target }) => tallyKey(rule, { parent: target.key, series }));
    const tallies = await context.store.getAll(STATE_TABLE, keys);
    const ownsFigure = rule.ever && (await followsAnotherFunction(context, rule));
    return concurrently(observations, context.tuning.concurrency, async (observation) => {
      if (!open.includes(observation)) return {};
      const parent = observation.target.key;
      const figures = figuresOf(tallies(tallyKey(rule, { parent, series })));
      const groups =
        rule.groupBy && figures.groups > 0 ? await readGroups(context, rule, { parent, series }) : undefined;
      const leaders = rule.order ? await readLeaders(context, rule, parent, (one) => contributionOf(rule, one)) : [];
      return leaders ? planParent(rule, parent, observation.item, { figures, groups, leaders, ownsFigure }) : {};
    });
  };
}

function planParent(rule: AggregateRule, key: Key, item: Item | undefined, summary: Summary): Wanted {
  if (item) return { shape: matchEntity(rule.to, item) && editParent(rule, item, summary) };
  if (!rule.constants || !(summary.figures.children || summary.leaders?.length)) return {};
  // An item that `match` would not take could never be brought up to date.
  if (!matchEntity(rule.to, edited(key, rule.constants))) return {};
  return { shape: { is: 'whole', edits: [...rule.constants, ...editsOf(rule, {}, summary)] } };
}

function editParent(rule: AggregateRule, item: Item, summary: Summary): Shape {
  const { field: at = [] } = rule;
  const found = rule.ever && !summary.ownsFigure && readPath(item, at);
  if (found && 'N' in found && new Big(canonicalNumber(found.N)).gt(highestOf(summary.figures)))
    return { is: 'unwritable', cause: 'higher-count', at };
  if (rule.groupBy && summary.figures.groups > LIMITS.groups) return { is: 'unwritable', cause: 'too-many-groups', at };
  return { is: 'edited', edits: editsOf(rule, item, summary) };
}

function editsOf(
  rule: AggregateRule,
  item: Item,
  { figures, groups = new Map(), leaders = [] }: Summary,
): WantedEdit[] {
  const { field: path, fields } = rule;
  const [first] = leaders;
  if (!path) return fields.map(({ path, value }) => ({ path, field: path, value: first && evaluate(value, first) }));
  if (fields.length > 0) {
    const value = { L: leaders.map((leader) => ({ M: elementOf(fields, leader) })) };
    return [{ path, value, ...(losesMember(fields, readPath(item, path), leaders) && { field: path }) }];
  }
  const { result } = FUNCTIONS[rule.function];
  if (!rule.groupBy) return [{ path, value: result(figures, first && evaluate(rule.value, first)) }];
  const results = Array.from(groups, ([name, group]) => [name, result(group)]).filter(([, value]) => value);
  return [{ path, value: { M: Object.fromEntries(results) } }];
}

function elementOf(fields: readonly Field[], child: Subject): Item {
  const members = fields.map(({ path, value }) => ({ path, value: evaluate(value, child) }));
  return itemFrom({}, members) ?? {};
}

/** Whether the list holds a member that no leader has the input for. Only then does a field's path in doubt hold it. */
function losesMember(fields: readonly Field[], list: AttributeValue | undefined, leaders: readonly Subject[]): boolean {
  const elements = list && 'L' in list && leaders.length > 0 ? list.L : [];
  return fields.some(
    ({ path, value }) =>
      elements.some((element) => 'M' in element && readPath(element.M, path)) &&
      inputsOf(value).some((input) => leaders.every((leader) => !readInput(input, leader))),
  );
}

/** Adds up one parent's children without a ledger, for audits before a backfill and for `fanout check`. */
export class Recount {
  private figures = figuresOf(undefined);
  private readonly groups = new Map<string, Figures>();
  private leading: { readonly position: string; readonly child: Key }[] = [];

  constructor(private readonly rule: AggregateRule) {}

  get children(): number {
    return this.figures.children;
  }

  /** The children that `plan` must be given. */
  get candidates(): Key[] {
    return this.leading.map(({ child }) => child);
  }

  add({ amount, group, position }: Omit<Contribution, 'parent'>, child: Key): void {
    const plus = ({ total, children }: Figures = figuresOf(undefined)): Figures => ({
      total: new Big(total).plus(amount).toFixed(),
      children: children + 1,
      groups: this.groups.size,
    });
    if (group !== undefined) this.groups.set(group, plus(this.groups.get(group)));
    this.figures = plus(this.figures);
    if (position === undefined) return;
    const all = sortBy([...this.leading, { position, child }], ['position']);
    const last = all[this.rule.limit - 1]?.position ?? '';
    this.leading = all.filter((one, i) => i < this.rule.limit || mayTie(one.position, last));
  }

  plan(key: Key, item: Item | undefined, candidates: readonly (Item | undefined)[]): Wanted {
    const { rule, figures, groups } = this;
    return planParent(rule, key, item, { figures, groups, leaders: leadersAmong(rule, compact(candidates)) });
  }
}
