/**
 * Where the service knows that a rule may have missed changes, it notes when, and the rule is backfilled unless its last
 * backfill began later. A backfill notes no miss, so one cannot lead to another.
 */

import type { Table } from '../../map/entity.js';
import type { Rule } from '../../map/rule.js';
import type { Context } from '../contracts/context.js';
import { streamsOf } from '../contracts/kind.js';
import { launchDue, newBackfill } from '../rollout/backfill.js';
import { readDocument, updateDocument } from '../state/documents.js';
import { isCurrent, readRuleStates, updateRuleState } from '../state/rule-state.js';
import { expiry, stateKey } from '../state/state-table.js';
import { type Backfill, MISSES, type Miss, type RuleState } from '../state/stored-shapes.js';

const REASONS: Record<Miss['reason'], string> = {
  trimmed: 'records left the stream before they were read',
  outage: 'the service was down for about as long as a stream keeps its records',
  stream: 'the stream of a table was replaced',
  deployment: 'handlers ran with a map that was never adopted',
};

const KEY = stateKey('missed');

/** With no table, all of them. An event that was missed cannot be made up for. */
export const rulesFollowing = ({ map }: Context, table?: Table): Rule[] =>
  [...map.rules.values()].filter((rule) => !rule.transient && (!table || streamsOf(rule).includes(table)));

export async function noteMiss(context: Context, rules: readonly Rule[], miss: Miss): Promise<void> {
  if (rules.length === 0) return;
  const note = (stored: [string, Miss][] = []): [string, Miss][] => {
    const misses = new Map(stored);
    for (const { storedName } of rules) if ((misses.get(storedName)?.at ?? -1) < miss.at) misses.set(storedName, miss);
    return [...misses];
  };
  await updateDocument(context, MISSES, KEY, note, expiry(context.clock));
}

/** A short backfill can end before its start is noted. */
export const beganBy = ({ startedAt, endedAt }: Backfill): number | undefined => startedAt ?? endedAt;

/**
 * Asks for the backfills that the noted misses call for. One that is under way ends first, or a run of misses would keep
 * it from ever ending. One that an operator has put off or cancelled stays so.
 */
export async function repairMisses(context: Context): Promise<void> {
  const { map, rollout, telemetry } = context;
  const misses = new Map(await readDocument(context, MISSES, KEY));
  if (misses.size === 0) return;
  const states = await readRuleStates(context);
  const repaired = new Map<string, RuleState>();
  for (const rule of map.rules.values()) {
    const miss = misses.get(rule.storedName);
    const isOwed = (state: RuleState | undefined): boolean =>
      isCurrent(state, rule) && state?.backfill.status === 'done' && (beganBy(state.backfill) ?? 0) < (miss?.at ?? 0);
    if (!miss || !isOwed(states.get(rule.name))) continue;
    const isManual = rollout.backfill === 'manual';
    const backfill = newBackfill(context, isManual ? 'needed' : 'waiting', miss.at);
    const state = await updateRuleState(context, rule.name, (stored) =>
      stored && isOwed(stored) ? { ...stored, backfill } : stored,
    );
    if (state) repaired.set(rule.name, state);
    const remedy = isManual ? `Run fanout backfill --rule ${rule.name}` : 'It is backfilled';
    const message = `A rule may have missed changes, because ${REASONS[miss.reason]}. ${remedy}`;
    telemetry.log(isManual ? 'error' : 'warn', message, { rule: rule.name, cause: miss.reason });
  }
  await launchDue(context, repaired);
}
