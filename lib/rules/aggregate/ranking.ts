/**
 * A tally cannot undo a maximum, so each child of a `top`, `min` or `max` has an entry, whose sort key is its position.
 * A parent's check reads the first few entries, and then those children. An entry says where to look, never what to write.
 */

import { difference, sortBy } from 'es-toolkit';
import { RequestError } from '../../engine/contracts/cause.js';
import { type Context, outOfTime } from '../../engine/contracts/context.js';
import { readSources } from '../../engine/reconcile/reconcile.js';
import { keyAt, STATE_TABLE, textAt } from '../../engine/state/state-table.js';
import type { Item, Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import type { Subject } from '../../map/input.js';
import { keyId, keyOf } from '../../map/key.js';
import { matchLive } from '../../map/match-key.js';
import { reversed, sortable } from '../../map/sortable.js';
import { evaluate } from '../../map/value.js';
import type { Contribution } from '../contribution.js';
import type { AggregateRule } from './compile.js';
import { contributionKey, storedContribution } from './ledger.js';
import { readEntries } from './tally.js';

/** A sort key has 1,024 bytes. */
const STEM = 900;

/** Sorts first for the child that leads. Ties go by the key, in the same direction. */
function rankOf({ value, order, from }: AggregateRule, child: Subject): string | undefined {
  const by = sortable(evaluate(value, child));
  const rank = by && by + Object.values(keyOf(from.table, child.item)).map(sortable).join('');
  return rank && order === 'desc' ? reversed(rank) : rank;
}

/** The rank, cut to fit a sort key. It is stored, so its form is fixed. */
export function positionOf(rule: AggregateRule, child: Subject): string | undefined {
  const rank = rankOf(rule, child);
  return rank && rank.length > STEM ? rank.slice(0, STEM) + hash(rank) : rank;
}

/** Positions that were cut to the same stem are in no order, so all of them must be read. */
export const mayTie = (a: string, b: string): boolean => a.slice(0, STEM) === b.slice(0, STEM);

/** The first `limit` of these children. */
export function leadersAmong(rule: AggregateRule, children: readonly (Item | undefined)[]): Subject[] {
  const ranked = children.flatMap((item) => {
    const child = matchLive(rule.from, item);
    const rank = child && rankOf(rule, child);
    return child && rank ? { child, rank } : [];
  });
  return sortBy(ranked, ['rank'])
    .slice(0, rule.limit)
    .map(({ child }) => child);
}

/** Gives nothing where the ledger is far behind the children: its counts will bring the parent up again. */
export async function readLeaders(
  context: Context,
  rule: AggregateRule,
  parent: Key,
  contributionOf: (child: Item | undefined) => Contribution | undefined,
): Promise<Subject[] | undefined> {
  const account = { parent, series: rule.series };
  const isAt = (position: string, contribution: Contribution | undefined): boolean =>
    contribution?.position === position && keyId(contribution.parent) === keyId(parent);
  const kept: { position: string; item: Item | undefined }[] = [];
  let [cursor, passedOver] = [undefined as Key | undefined, 0];
  for (let size = rule.limit; ; size = Math.min(2 * size, context.tuning.batch)) {
    const page = await readEntries(context, rule, account, size, cursor);
    const entries = page.items.map((entry) => ({
      position: textAt(entry, 'sk') ?? '',
      key: keyAt(entry, 'child') ?? {},
    }));
    const keys = entries.map(({ key }) => key);
    const found = await readSources(context, rule, rule.from, keys);
    // The child has moved and is yet to be counted, or the entry is left from a count that never committed.
    const moved = entries.filter(({ position, key }) => !isAt(position, contributionOf(found(key))));
    for (const { position, key } of difference(entries, moved)) kept.push({ position, item: found(key) });
    cursor = page.cursor;

    const [last, reached] = [kept[rule.limit - 1]?.position, entries.at(-1)?.position];
    if (!cursor || (last && (last.length <= STEM || (reached && !mayTie(last, reached))))) break;
    passedOver += moved.length;
    // Or, as a crowd of siblings is deleted, each check would read all that are not yet counted.
    const [probe] = passedOver >= context.tuning.batch ? moved : [];
    const stored = probe && (await context.store.get(STATE_TABLE, contributionKey(rule, probe.key)));
    if (probe && isAt(probe.position, storedContribution(stored))) return undefined;
    if (outOfTime(context)) throw new RequestError('out-of-time', 'The entries of a parent took too long to read.');
  }
  const children = kept.map(({ item }) => item);
  return leadersAmong(rule, children);
}
