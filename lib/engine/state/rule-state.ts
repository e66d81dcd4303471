import { isEqual, once } from 'es-toolkit';
import type { Key } from '../../map/attribute-value.js';
import type { MapConfig } from '../../map/config.js';
import { meaningOf } from '../../map/meaning.js';
import { type Rule, ruleKnownAs, storedNameOf } from '../../map/rule.js';
import type { Context, Rollout } from '../engine.js';
import { asSpeltBy, recognised, type Spelling, withMeaning } from './respelling.js';
import { type Revision, readDocument, readDocuments, stateKey, updateDocument } from './state-table.js';

/** What the deployment knows about a rule, beyond the map. */
export interface RuleState extends Spelling {
  /** A cascade ignores deletions from before `since`, which is when its `reach` last changed. */
  readonly since: number;
  /** An aggregate's children have all been counted under this fingerprint. */
  readonly counted: boolean;
  /** It is no longer in the map, so its jobs are dropped. */
  readonly removed: boolean;
  readonly removedAt?: number;
  /** Once it is removed: a map with this rule alone, which says what it may have left on items. */
  readonly definition?: MapConfig | undefined;
  /** What users last called it. */
  readonly name?: string | undefined;
  /** The stored names of rules that left the map as this one came, and that it seems to be a renaming of. */
  readonly replaces?: readonly string[] | undefined;
  /** Missing where a release without the guard against misspelt paths adopted it. It is then never held. */
  readonly guarded?: boolean;
  readonly backfill: Backfill;
  /** From the adoption of a definition until its backfill ends. */
  readonly rollout?: RolloutState | undefined;
  /** The fingerprint of the definition before this one. */
  readonly previous?: string | undefined;
  /** Until then, whatever the rule replaces is saved: see probation.ts. */
  readonly probationUntil?: number | undefined;
  /**
   * For a mirror: a map with it alone, as a release ran it whose documents in OpenSearch have no proof of ownership. Null
   * if none did. Missing where that release wrote this state, so that the definition is the state's own.
   */
  readonly released?: MapConfig | null | undefined;
  /** For each key and set of fields that a view or a feed had before, oldest first: a map with that rule alone. */
  readonly earlierKeys?: readonly MapConfig[] | undefined;
}

export interface RolloutState {
  /** While it is `pending` or `held`, the rule causes no loss. */
  readonly trial: 'pending' | 'passed' | 'held' | 'approved';
  readonly findings?: Findings | undefined;
  /** The earliest time at which handlers can have begun to run this definition, and when a tick adopted it. */
  readonly since: number;
  readonly adoptedAt: number;
  /** It goes back to the definition before the last. */
  readonly rollback?: boolean | undefined;
  /** The rule was removed, or only observed, since an earlier definition ran. */
  readonly lapsed?: boolean | undefined;
  /** Maps with this rule alone: as it is now, and as it was since its last finished backfill. */
  readonly definition?: MapConfig | undefined;
  readonly earlier: readonly MapConfig[];
}

/** What a trial found, or the backfill that went on counting after it. */
export interface Findings {
  /** Items that the rule matches, and those of them on which it causes a loss. */
  readonly matched: number;
  readonly losses: number;
  /** Such as "replace Order.status". */
  readonly effects: readonly string[];
  /** Other causes to hold the rule, each a sentence. */
  readonly doubts: readonly string[];
  /** How many items it is estimated to match in all, where the counts are of a sample. */
  readonly total: number;
  readonly sampled: boolean;
}

/** Whether the state is that of this definition of the rule. */
export const isCurrent = (state: RuleState | undefined, rule: Rule): boolean =>
  state?.fingerprint === rule.fingerprint && !state.removed;

export interface Backfill {
  readonly id: string;
  /** `needed`, `optional` and `held` wait for an operator; `waiting` only for `notBefore`. */
  readonly status: 'needed' | 'optional' | 'held' | 'waiting' | 'running' | 'done' | 'cancelled';
  /** When the last handler with the earlier rules must have ended. */
  readonly notBefore: number;
  readonly segments: number;
  /** Which of the rule's passes is under way. */
  readonly pass: number;
  readonly startedAt?: number;
  readonly endedAt?: number;
}

export interface RuleStates {
  /** Those of the map's rules, by the names that they have there. */
  readonly current: Map<string, RuleState>;
  /** Those of the rules that the map lacks, by their stored names. */
  readonly absent: Map<string, RuleState>;
}

const PARTITION = 'rules';

export const ruleStateKey = (storedName: string): Key => stateKey(PARTITION, storedName);

const keyOfRule = ({ map }: Context, rule: string): Key => ruleStateKey(storedNameOf(map, rule));

async function loadRuleState(context: Context, name: string): Promise<RuleState | undefined> {
  const [rule, state] = [
    ruleKnownAs(context.map, name),
    await readDocument<RuleState>(context, keyOfRule(context, name)),
  ];
  return rule && state ? recognised(context.map, rule, state, () => readDeployedMap(context)) : state;
}

export function readRuleState(context: Context, rule: string): Promise<RuleState | undefined> {
  return context.caches.rules.refresh(rule, () => loadRuleState(context, rule));
}

/** It may be a few seconds old. */
export function recentRuleState(context: Context, rule: string): Promise<RuleState | undefined> {
  return context.caches.rules.get(rule, () => loadRuleState(context, rule));
}

/** The states of the map's rules, by the names that they have there. */
export async function readRuleStates(context: Context): Promise<Map<string, RuleState>> {
  return (await readAllRuleStates(context)).current;
}

export async function readAllRuleStates(context: Context): Promise<RuleStates> {
  const absent = await readDocuments<RuleState>(context, PARTITION);
  const current = new Map<string, RuleState>();
  const readDeployed = once(() => readDeployedMap(context));
  for (const rule of context.map.rules.values()) {
    const state = absent.get(rule.storedName);
    if (state) current.set(rule.name, await recognised(context.map, rule, state, readDeployed));
    absent.delete(rule.storedName);
  }
  return { current, absent };
}

/** By its stored name, which a rule of the map may have as its current one. */
export function updateAbsentRule(
  context: Context,
  storedName: string,
  change: (state: RuleState) => RuleState,
): Promise<RuleState | undefined> {
  return updateDocument<RuleState>(context, ruleStateKey(storedName), (state) => state && change(state));
}

export function updateRuleState(
  context: Context,
  name: string,
  change: Revision<RuleState>,
): Promise<RuleState | undefined> {
  const rule = ruleKnownAs(context.map, name);
  return updateDocument<RuleState>(context, keyOfRule(context, name), (stored) => {
    const next = change(rule && stored ? asSpeltBy(rule, stored) : stored);
    return rule && next ? withMeaning(rule, next) : next;
  });
}

/** Stores what reading made of each state, while the deployed map can still give an earlier release's its meaning. */
export async function saveRespellings(context: Context, states: ReadonlyMap<string, RuleState>): Promise<void> {
  for (const rule of context.map.rules.values()) {
    const { meaning } = states.get(rule.name) ?? {};
    if (!meaning || isEqual(meaning, meaningOf(rule))) continue;
    await updateRuleState(context, rule.name, (stored) =>
      stored?.fingerprint === meaning.fingerprint ? asSpeltBy(rule, { meaning, ...stored }) : stored,
    );
  }
}

/** The rule's state, if it passes `test`. A yes may be a few seconds old. A no drops work, so it never is. */
export async function ruleStateIf(
  context: Context,
  rule: Rule,
  test: (state: RuleState) => boolean,
): Promise<RuleState | undefined> {
  const passes = (state: RuleState | undefined): boolean => state !== undefined && !state.removed && test(state);
  const recent = await recentRuleState(context, rule.name);
  if (passes(recent)) return recent;
  const current = await readRuleState(context, rule.name);
  return passes(current) ? current : undefined;
}

/** What the handlers run with, kept where a command can find it without a checkout. */
export interface DeployedMap {
  readonly config: MapConfig;
  readonly fingerprint: string;
  /** The fingerprint of the map that was deployed before it, by which `diff` knows a rollback. */
  readonly previous?: string | undefined;
  readonly workers: number;
  readonly rollout: Rollout;
  /** The default grace, which the local stack shortens. */
  readonly graceSeconds?: number | undefined;
  /** Until then, the streams may be filtered for an earlier map. */
  readonly filtersHoldAt?: number | undefined;
}

const KEY = stateKey('map');

export function readDeployedMap(context: Context): Promise<DeployedMap | undefined> {
  return readDocument(context, KEY);
}

export async function saveDeployedMap(context: Context): Promise<void> {
  const { map, workers, rollout } = context;
  await updateDocument<DeployedMap>(context, KEY, (stored) => ({
    config: map.config,
    fingerprint: map.fingerprint,
    previous: stored?.fingerprint === map.fingerprint ? stored.previous : stored?.fingerprint,
    workers,
    rollout,
    graceSeconds: context.tuning.graceSeconds,
    filtersHoldAt: filtersHoldAt(context, stored),
  }));
}

/** A first deployment has no earlier filters to outwait. */
export function filtersHoldAt({ clock, rollout }: Context, stored: DeployedMap | undefined): number | undefined {
  const { filters } = rollout;
  const changed = stored && filters && stored.rollout.filters?.fingerprint !== filters.fingerprint;
  return changed ? clock.now() + filters.seconds * 1000 : stored?.filtersHoldAt;
}
