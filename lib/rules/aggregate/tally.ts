/**
 * What the ledger keeps for a parent: a tally, and with it any groups or entries. A tally and its groups are always the
 * sum of the stored contributions, and a contribution's entry always exists. Other entries may exist too.
 */

import Big from 'big.js';
import { compact, groupBy, sumBy } from 'es-toolkit';
import { RequestError } from '../../engine/contracts/cause.js';
import type { Context } from '../../engine/contracts/context.js';
import type { Page } from '../../engine/contracts/ports.js';
import { asObserved, type Write } from '../../engine/contracts/write.js';
import {
  keyAt,
  numberAt,
  readPartition,
  STATE_TABLE,
  STATE_VERSION,
  stateItem,
  stateKey,
  textAt,
} from '../../engine/state/state-table.js';
import type { Item, Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { keyId } from '../../map/key.js';
import type { Rule } from '../../map/rule.js';
import type { Account, Contribution } from '../contribution.js';

export type Named = Pick<Rule, 'storedName'>;

/** A contribution that is added, or taken back. */
export interface Difference extends Contribution {
  readonly sign: 1 | -1;
}

/** What a tally or a group holds. Only a series counts its children and its groups. */
export interface Figures {
  readonly total: string;
  readonly children: number;
  readonly groups: number;
  /** For a lifetime count: the highest total from which another `ref` has taken children away. */
  readonly peak?: string | undefined;
}

/** The state table's stream is filtered by this. */
export const TALLY_PREFIX = 'tally#';
export const ENTRY_PREFIX = 'entry#';
const GROUP_PREFIX = 'group#';

const idOf = (rule: Named, { parent, series }: Account): string =>
  hash(rule.storedName, keyId(parent), ...compact([series]));

export const tallyKey = (rule: Named, account: Account): Key => stateKey(TALLY_PREFIX + idOf(rule, account));

const groupKey = (rule: Named, { group = '', ...account }: Contribution): Key =>
  stateKey(GROUP_PREFIX + idOf(rule, account), hash(group));

export const entryKey = (rule: Named, contribution: Contribution): Key =>
  stateKey(ENTRY_PREFIX + idOf(rule, contribution), contribution.position);

export const entryOf = (rule: Named, child: Key, contribution: Contribution): Item =>
  stateItem(entryKey(rule, contribution), { rule: { S: rule.storedName }, child: { M: child } });

export const figuresOf = (item: Item | undefined): Figures => ({
  total: numberAt(item, 'total') ?? '0',
  children: Number(numberAt(item, 'children') ?? 0),
  groups: Number(numberAt(item, 'groups') ?? 0),
  peak: numberAt(item, 'peak'),
});

/** The most that a lifetime count can have written to its parent. */
export const highestOf = ({ total, peak = total }: Figures): string => (new Big(peak).gt(total) ? peak : total);

/** The parent that an item of the state table is the rule's tally for, if it is one. */
export function parentOfTally(rule: Named, item: Item | undefined): Key | undefined {
  return belongsTo(rule, item, TALLY_PREFIX) ? keyAt(item, 'parent') : undefined;
}

export function belongsTo(rule: Named, item: Item | undefined, prefix: string): boolean {
  if (item?.rule === undefined) return false;
  return textAt(item, 'pk')?.startsWith(prefix) === true && textAt(item, 'rule') === rule.storedName;
}

export async function readGroups(context: Context, rule: Named, account: Account): Promise<Map<string, Figures>> {
  const groups = await readPartition(context, GROUP_PREFIX + idOf(rule, account));
  return new Map(groups.map((item) => [textAt(item, 'name') ?? '', figuresOf(item)]));
}

/** In the order of their positions. */
export function readEntries({ store }: Context, rule: Named, of: Account, limit: number, cursor?: Key): Promise<Page> {
  return store.query({ table: STATE_TABLE, partition: { S: ENTRY_PREFIX + idOf(rule, of) }, limit, cursor });
}

/** The items that `postings` may write for a difference. */
export function keysOf(rule: Named, difference: Difference): Key[] {
  const { group, position, sign } = difference;
  return compact([
    tallyKey(rule, difference),
    group !== undefined && groupKey(rule, difference),
    position !== undefined && sign < 0 && entryKey(rule, difference),
  ]);
}

/**
 * The writes that apply the differences. Only for a transaction with their contributions: those conditions are theirs.
 * @throws where a parent would get more than `mostGroups`.
 */
export async function postings(
  context: Context,
  rule: Named,
  differences: readonly Difference[],
  mostGroups?: number,
): Promise<Write[]> {
  const grouped = differences.filter(({ group }) => group !== undefined);
  const isMove = ({ places, sign }: Difference): boolean => places !== undefined && sign < 0;
  const stored = await context.store.getAll(STATE_TABLE, [
    ...differences.filter(isMove).map((one) => tallyKey(rule, one)),
    ...grouped.map((one) => groupKey(rule, one)),
    ...(mostGroups ? grouped.map((one) => tallyKey(rule, one)) : []),
  ]);
  return netted(differences, (one) => tallyKey(rule, one)).flatMap((tally) => {
    const { key, first, parts, total, children } = tally;
    // Its record leads to a write of the parent, of which nobody is to be notified if a backfill is the cause.
    const backfill = context.backfill ? { BOOL: true } : undefined;
    const labels = { rule: { S: rule.storedName }, parent: { M: first.parent }, backfill };
    if (first.series === undefined) return new Big(total).eq(0) ? [] : addition(key, labels, { total });

    const inGroups = parts.filter(({ group }) => group !== undefined);
    const groups = netted(inGroups, (one) => groupKey(rule, one)).map((net) => changeGroup(net, stored(net.key)));
    const opened = sumBy(groups, (group) => group.opened);
    const limited = opened > 0 && mostGroups !== undefined;
    if (limited && figuresOf(stored(key)).groups + opened > mostGroups)
      throw new RequestError('too-many-groups', 'The parent has no room for another group.');
    // The nonce makes a record, and so a check of the parent, even where the figures stay as they are.
    const renewed = { ...labels, nonce: { S: context.random.nonce() } };
    const falls = parts.some(isMove);
    const pinned = falls ? [['total'], ['peak']] : limited && [['groups']];
    const conditions = pinned ? asObserved(STATE_TABLE, stored(key), pinned) : [];
    const peak = falls ? { N: highestOf(figuresOf(stored(key))) } : undefined;
    return [
      { ...addition(key, { ...renewed, ...(peak && { peak }) }, { total, children, groups: opened }), conditions },
      ...groups.map(({ write }) => write),
      ...vacated(rule, parts),
    ];
  });
}

/** What the differences to one item come to. */
interface Net extends Omit<Figures, 'groups'> {
  readonly key: Key;
  readonly first: Difference;
  readonly parts: readonly Difference[];
}

function netted(differences: readonly Difference[], keyOf: (one: Difference) => Key): Net[] {
  return Object.values(groupBy(differences, (one) => keyId(keyOf(one)))).map((parts) => {
    const first = parts[0] as Difference;
    const total = parts.reduce((sum, { amount, sign }) => sum.plus(new Big(amount).times(sign)), new Big(0));
    return { key: keyOf(first), first, parts, total: total.toFixed(), children: sumBy(parts, ({ sign }) => sign) };
  });
}

/** A group exists only while it has children. `opened` is what the write does to the number of groups. */
function changeGroup({ key, first, total, children }: Net, stored: Item | undefined): { write: Write; opened: number } {
  // Two writers must not both open a group, or both miss that it is now empty. Those that only add to it need not wait.
  const conditions = asObserved(STATE_TABLE, stored, children < 0 ? [['children']] : []);
  if (figuresOf(stored).children + children <= 0)
    return { write: { action: 'delete', table: STATE_TABLE, key, conditions }, opened: stored ? -1 : 0 };
  const write = addition(key, { name: { S: first.group ?? '' } }, { total, children });
  return { write: { ...write, conditions }, opened: stored ? 0 : 1 };
}

/** Deletes the entries that children leave. */
function vacated(rule: Named, differences: readonly Difference[]): Write[] {
  const ranked = differences.filter(({ position }) => position !== undefined);
  return netted(ranked, (one) => entryKey(rule, one))
    .filter(({ children }) => children < 0)
    .map(({ key }) => ({ action: 'delete', table: STATE_TABLE, key, conditions: [] }));
}

function addition(key: Key, labels: Partial<Item>, amounts: Partial<Figures>): Write {
  const edits = Object.entries({ v: STATE_VERSION, ...labels }).map(([name, value]) => ({ path: [name], value }));
  const add = Object.entries(amounts).map(([attribute, amount]) => ({ attribute, amount: String(amount) }));
  return { action: 'update', table: STATE_TABLE, key, edits, add, conditions: [] };
}
