/** Changes a child's contribution and what it adds to, in one transaction. */

import { chunk, compact, groupBy, mapValues, partition, zip } from 'es-toolkit';
import { RequestError } from '../../engine/contracts/cause.js';
import type { Context } from '../../engine/contracts/context.js';
import type { Observation, Plan } from '../../engine/contracts/plan.js';
import { keysOfTargets, type Outcome, type Target } from '../../engine/contracts/task.js';
import { asObserved, type Write } from '../../engine/contracts/write.js';
import { inRounds, readSources } from '../../engine/reconcile/reconcile.js';
import { concurrently } from '../../engine/requests/retry.js';
import {
  deletion,
  expiry,
  keyAt,
  numberAt,
  STATE_TABLE,
  stateItem,
  stateKey,
  textAt,
} from '../../engine/state/state-table.js';
import { canonicalNumber, type Item, type Key } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { keyId, keyOf } from '../../map/key.js';
import { readPath } from '../../map/path.js';
import type { Rule } from '../../map/rule.js';
import type { Contribution } from '../contribution.js';
import { belongsTo, type Difference, entryKey, entryOf, keysOf, type Named, postings } from './tally.js';

export const CONTRIBUTION_PREFIX = 'contribution#';

export const contributionKey = (rule: Named, child: Key): Key =>
  stateKey(CONTRIBUTION_PREFIX + hash(rule.storedName, keyId(child)));

const TEXTS = ['series', 'group', 'position'] as const;

export function storedContribution(item: Item | undefined): Contribution | undefined {
  const [parent, amount] = [keyAt(item, 'parent'), numberAt(item, 'amount')];
  const [series, group, position] = TEXTS.map((name) => textAt(item, name));
  return parent && amount !== undefined
    ? { parent, amount, series, group, position, places: placesIn(item, series) }
    : undefined;
}

function placesIn(item: Item = {}, series = ''): Contribution['places'] {
  const places = readPath(item, ['places', series]);
  return places && 'M' in places ? mapValues(places.M, (parent) => ('M' in parent ? parent.M : {})) : undefined;
}

/** Where the child still counts for a lifetime count that the rule has stopped being. A rollback takes these up again. */
function historyOf(item: Item | undefined): Contribution[] {
  const entries = item?.history && 'M' in item.history ? item.history.M : {};
  return Object.entries(entries).flatMap(([series, parent]) =>
    'M' in parent ? { parent: parent.M, amount: '1', series, places: placesIn(item, series) } : [],
  );
}

/** All that the item adds to tallies. */
const contributionsIn = (item: Item | undefined): Contribution[] =>
  compact([storedContribution(item), ...historyOf(item)]);

/** The child that an item of the state table is the rule's contribution for, if it is one and adds anything. */
export function childOfContribution(rule: Named, item: Item): Key | undefined {
  return belongsTo(rule, item, CONTRIBUTION_PREFIX) && contributionsIn(item).length > 0
    ? keyAt(item, 'child')
    : undefined;
}

export function sameContribution(a: Contribution | undefined, b: Contribution | undefined): boolean {
  if (!a || !b) return a === b;
  return (
    keyId(a.parent) === keyId(b.parent) &&
    canonicalNumber(a.amount) === canonicalNumber(b.amount) &&
    TEXTS.every((name) => a[name] === b[name])
  );
}

/**
 * The nonce is renewed even when nothing differs, and an empty contribution stays until its TTL. Otherwise an attempt
 * that stalled with an older view of the child could still commit.
 */
function replaceContribution(
  { random, clock }: Context,
  rule: Named,
  child: Key,
  stored: Item | undefined,
  next: Contribution | undefined,
  history: readonly Contribution[],
): Write {
  const key = contributionKey(rule, child);
  const texts = Object.fromEntries(TEXTS.flatMap((name) => (next?.[name] ? [[name, { S: next[name] }]] : [])));
  const parents = Object.fromEntries(history.map(({ series, parent }) => [series, { M: parent }]));
  const placed = compact([next, ...history]).flatMap(({ series, places }) =>
    places ? [[series, { M: mapValues(places, (parent) => ({ M: parent })) }]] : [],
  );
  const content = {
    ...(placed.length > 0 && { places: { M: Object.fromEntries(placed) } }),
    ...(next && { parent: { M: next.parent }, amount: { N: next.amount }, ...texts }),
    ...(history.length > 0 ? { history: { M: parents } } : !next && expiry(clock)),
  };
  const item = stateItem(key, {
    rule: { S: rule.storedName },
    child: { M: child },
    nonce: { S: random.nonce() },
    ...content,
  });
  return { action: 'put', table: STATE_TABLE, key, item, conditions: asObserved(STATE_TABLE, stored, [['nonce']]) };
}

const ACTIONS_PER_TRANSACTION = 100;

/** How a rule counts its children. */
export interface Counting<T extends Target = Target> {
  readonly rule: Rule;
  /** What a child should add, if anything. */
  contribution(child: Observation<T>, stored: Contribution | undefined): Contribution | undefined;
  /** Whether it is of a lifetime count that the rule no longer is. No child could give it again, so it is never taken back. */
  isHistory(stored: Contribution): boolean;
  readonly mostGroups?: number | undefined;
}

interface Replacement {
  readonly write: Write;
  /** Takes back the stored contribution, and adds the new one. */
  readonly differences: readonly Difference[];
}

function differencesOf(before: Contribution | undefined, after: Contribution | undefined): Difference[] {
  // A parent's check may have passed over a ranked child while it was away, so its return must renew the tally.
  if (sameContribution(before, after) && !before?.position) return [];
  return compact<Difference | undefined>([before && { ...before, sign: -1 }, after && { ...after, sign: 1 }]);
}

/** Brings children's contributions and their parents' tallies up to date, together. Siblings cost nothing. */
export function countChildren<T extends Target>(
  context: Context,
  counting: Counting<T>,
  targets: readonly T[],
  outcome: Outcome<T>,
): Promise<void> {
  const { rule } = counting;
  const batches = chunk(targets, Math.min(context.tuning.batch, ACTIONS_PER_TRANSACTION - 1));
  return inRounds(context, batches, outcome, async (batch) => {
    const children = await readChildren(context, counting, batch);
    // After the nonce is read and before the commit: an entry goes only with a new nonce, which would refuse the commit.
    // Inside the transaction it would cost twice as much.
    const entries = children.flatMap(({ target, before, after }) =>
      after?.position && !sameContribution(before, after) ? [entryOf(rule, target.key, after)] : [],
    );
    await context.store.putState(entries);
    const replacements = children.map(({ target, stored, after, history, differences }) => ({
      target,
      write: replaceContribution(context, rule, target.key, stored, after, history),
      differences,
    }));
    const again: T[] = [];
    // One transaction after another, since they would cancel each other on a shared tally.
    for (const part of inTransactions(rule, replacements))
      again.push(...(await commit(context, counting, part, outcome)));
    return again;
  });
}

/** A child is wrong where its stored contribution is not what it should add. */
export async function inspectChildren(
  context: Context,
  counting: Counting,
  targets: readonly Target[],
): Promise<Plan[]> {
  return (await readChildren(context, counting, targets)).map(({ target, item, basis, before, after }) => ({
    observation: { target, item, basis },
    stale: sameContribution(before, after) ? [] : [[]],
    sources: [],
  }));
}

interface Child<T extends Target> extends Observation<T> {
  readonly stored: Item | undefined;
  /** What it adds, and what it should. */
  readonly before: Contribution | undefined;
  readonly after: Contribution | undefined;
  readonly history: readonly Contribution[];
  readonly differences: readonly Difference[];
}

async function readChildren<T extends Target>(
  context: Context,
  { rule, contribution, isHistory }: Counting<T>,
  targets: readonly T[],
): Promise<Child<T>[]> {
  const keys = keysOfTargets(targets);
  const storedKey = (child: Key): Key => contributionKey(rule, child);
  // Contributions before children: whoever commits on a nonce has seen the child since that nonce was written.
  const contributions = await context.store.getAll(STATE_TABLE, keys.map(storedKey));
  const found = await readSources(context, rule, rule.from, keys);
  return targets.map((target) => {
    const child: Observation<T> = { target, item: found(target.key), basis: 'read' };
    const stored = contributions(storedKey(target.key));
    const [history, current] = partition(contributionsIn(stored), isHistory);
    // After a rollback there may be two: that of the definition in between, and the lifetime count's own.
    const [before, resumed] = current;
    const after = contribution(child, resumed ?? before);
    return {
      ...child,
      stored,
      before,
      after,
      history,
      differences: resumed
        ? [...differencesOf(before, undefined), ...differencesOf(resumed, after)]
        : differencesOf(before, after),
    };
  });
}

function inTransactions<R extends Replacement>(rule: Named, replacements: readonly R[]): R[][] {
  const parts: R[][] = [];
  let actions = new Set<string>();
  for (const replacement of replacements) {
    const own = [replacement.write.key, ...replacement.differences.flatMap((one) => keysOf(rule, one))].map(keyId);
    const last = parts.at(-1);
    const together = new Set([...actions, ...own]);
    const fits = last !== undefined && together.size <= ACTIONS_PER_TRANSACTION;
    if (fits) last.push(replacement);
    else parts.push([replacement]);
    actions = fits ? together : new Set(own);
  }
  return parts;
}

async function transact(context: Context, rule: Named, part: readonly Replacement[], most?: number): Promise<boolean> {
  const differences = part.flatMap((replacement) => replacement.differences);
  const posted = await postings(context, rule, differences, most);
  return context.store.transact([...part.map(({ write }) => write), ...posted]);
}

/** Gives the children that must be read again. */
async function commit<T extends Target>(
  context: Context,
  counting: Counting<T>,
  part: readonly (Replacement & { readonly target: T })[],
  outcome: Outcome<T>,
): Promise<T[]> {
  const targets = part.map(({ target }) => target);
  try {
    if (!(await transact(context, counting.rule, part, counting.mostGroups))) return targets;
    for (const target of targets) outcome.finish(target);
    return [];
  } catch (error) {
    if (!(error instanceof RequestError) || !error.permanent) throw error;
    if (part.length === 1) {
      for (const target of targets) outcome.fail(target, error.reason);
      return [];
    }
    // Halve it until the child at fault is alone.
    const again: T[] = [];
    for (const half of chunk(part, Math.ceil(part.length / 2)))
      again.push(...(await commit(context, counting, half, outcome)));
    return again;
  }
}

const ruleOf = (item: Item): Named => ({ storedName: textAt(item, 'rule') ?? '' });

/** For the sweep. Each is taken back as it goes, so a tally stays the sum of its contributions. */
export async function dropContributions(context: Context, contributions: readonly Item[]): Promise<void> {
  const byParent = groupBy(
    contributions,
    (item) => keyId(contributionsIn(item)[0]?.parent ?? {}) + textAt(item, 'rule'),
  );
  await concurrently(Object.values(byParent), context.tuning.concurrency, async (siblings) => {
    const rule = ruleOf(siblings[0] as Item);
    const removals = siblings.map((item) => ({
      write: deletion(item, ['nonce']),
      differences: contributionsIn(item).flatMap((one) => differencesOf({ ...one, places: undefined }, undefined)),
    }));
    for (const part of inTransactions(rule, removals)) await transact(context, rule, part);
  });
}

/** For the sweep: deletes those that no contribution names. A count that never committed leaves one. */
export async function dropSpareEntries(context: Context, entries: readonly Item[]): Promise<void> {
  const childOf = (entry: Item): Key => keyAt(entry, 'child') ?? {};
  const keys = entries.map((entry) => contributionKey(ruleOf(entry), childOf(entry)));
  const found = await context.store.getAll(STATE_TABLE, keys);
  await concurrently(zip(entries, keys.map(found)), context.tuning.concurrency, async ([entry, stored]) => {
    const [rule, key, contribution] = [ruleOf(entry), keyOf(STATE_TABLE, entry), storedContribution(stored)];
    if (contribution && keyId(entryKey(rule, contribution)) === keyId(key)) return;
    // The new nonce refuses a count that has put this entry and is about to commit.
    const renewal = replaceContribution(context, rule, childOf(entry), stored, contribution, historyOf(stored));
    await context.store.transact([renewal, { action: 'delete', table: STATE_TABLE, key, conditions: [] }]);
  });
}
