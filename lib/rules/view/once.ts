/**
 * With `once`, an absent item may have been dismissed, so only a record in which a source starts to claim a key creates
 * one. A **watermark** for each source and key holds the latest record handled, and only a later one acts.
 */

import { dependenciesOf } from '../../engine/derived/dependencies.js';
import type { Context } from '../../engine/engine.js';
import { ruleStateIf } from '../../engine/state/rule-state.js';
import { expiry, parse, STATE_TABLE, stateItem, stateKey, updateDocument } from '../../engine/state/state-table.js';
import { asObserved, type Write } from '../../engine/write.js';
import type { Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { keyId } from '../../map/key.js';
import type { ViewRule } from './compile.js';
import type { ViewTarget } from './tasks.js';

/** A record in which a source started or stopped claiming a key. */
export interface Turn {
  readonly starts: boolean;
  readonly sequence: string;
  readonly at: number;
}

const DAY_MILLISECONDS = 86_400_000;
/** A record acts for a day less than a watermark lasts, so an expired one never lets it act again. */
const KEPT_DAYS = 90;

/** Sequence numbers compare only within one stream, and a table's stream can be replaced. */
export function isLater(turn: Turn, handled: Turn | undefined): boolean {
  if (!handled) return true;
  return Math.abs(turn.at - handled.at) > 60_000
    ? turn.at > handled.at
    : BigInt(turn.sequence) > BigInt(handled.sequence);
}

const watermarkKey = (rule: ViewRule, { key, source = {} }: ViewTarget): Key =>
  stateKey(`watermark#${hash(rule.storedName, keyId(source), keyId(key))}`);

/** For each target whose record is yet to act: the write that moves its watermark, on condition that nobody else has. */
export async function dueTurns(
  context: Context,
  rule: ViewRule,
  targets: readonly ViewTarget[],
): Promise<Map<ViewTarget, Write>> {
  const { store, clock, random } = context;
  // What a backfill wrote is history. Its watermark stays, in case the same write turns out to be owed to a change.
  const turning = context.backfill ? [] : targets.filter(({ turn }) => turn);
  const state =
    turning.length > 0 && rule.once && (await ruleStateIf(context, rule, ({ reach }) => reach === rule.reach));
  if (!state) return new Map();
  const since = Math.max(state.since, clock.now() - (KEPT_DAYS - 1) * DAY_MILLISECONDS);
  const found = await store.getAll(
    STATE_TABLE,
    turning.map((target) => watermarkKey(rule, target)),
  );
  return new Map(
    turning.flatMap((target): [ViewTarget, Write][] => {
      const [{ turn }, key] = [target, watermarkKey(rule, target)];
      if (!turn || turn.at < since || !isLater(turn, parse<Turn>(found(key)))) return [];
      const item = stateItem(key, {
        json: { S: JSON.stringify(turn) },
        nonce: { S: random.nonce() },
        ...expiry(clock, KEPT_DAYS),
      });
      return [
        [
          target,
          {
            action: 'put',
            table: STATE_TABLE,
            key,
            item,
            conditions: asObserved(STATE_TABLE, found(key), [['nonce']]),
          },
        ],
      ];
    }),
  );
}

/** For a record that creates nothing. Delivered again after a dismissal, it would otherwise bring the item back. */
export async function passTurn(context: Context, rule: ViewRule, target: ViewTarget): Promise<void> {
  const { turn } = target;
  if (!turn || rule.mode === 'observe') return;
  // The source may lack a derived value for a moment. The target is then put off, and must still have its turn.
  const mayWait = turn.starts && dependenciesOf(context.map).alwaysWaits(rule);
  if (mayWait && !(await context.store.get(rule.to.table, target.key))) return;
  const latest = (handled: Turn | undefined): Turn | undefined => (isLater(turn, handled) ? turn : handled);
  await updateDocument(context, watermarkKey(rule, target), latest, expiry(context.clock, KEPT_DAYS));
}
