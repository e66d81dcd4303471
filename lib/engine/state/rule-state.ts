import { isEqual, once } from 'es-toolkit';
import type { Key } from '../../map/attribute-value.js';
import { meaningOf } from '../../map/meaning.js';
import { type Rule, ruleKnownAs, storedNameOf } from '../../map/rule.js';
import type { Context } from '../contracts/context.js';
import { type Revision, readDocument, readDocuments, updateDocument } from './documents.js';
import { asSpeltBy, recognised, withMeaning } from './respelling.js';
import { stateKey } from './state-table.js';
import { DEPLOYED_MAP, type DeployedMap, RULE_STATE, type RuleState } from './stored-shapes.js';

/** Whether the state is that of this definition of the rule. */
export const isCurrent = (state: RuleState | undefined, rule: Rule): boolean =>
  state?.fingerprint === rule.fingerprint && !state.removed;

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
    await readDocument(context, RULE_STATE, keyOfRule(context, name)),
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
  const absent = await readDocuments(context, RULE_STATE, PARTITION);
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
  return updateDocument(context, RULE_STATE, ruleStateKey(storedName), (state) => state && change(state));
}

export function updateRuleState(
  context: Context,
  name: string,
  change: Revision<RuleState>,
): Promise<RuleState | undefined> {
  const rule = ruleKnownAs(context.map, name);
  return updateDocument(context, RULE_STATE, keyOfRule(context, name), (stored) => {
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

const KEY = stateKey('map');

export function readDeployedMap(context: Context): Promise<DeployedMap | undefined> {
  return readDocument(context, DEPLOYED_MAP, KEY);
}

export async function saveDeployedMap(context: Context): Promise<void> {
  const { map, workers, rollout } = context;
  await updateDocument(context, DEPLOYED_MAP, KEY, (stored) => ({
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
