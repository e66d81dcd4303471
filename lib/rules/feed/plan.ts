/** What should be under an entry's key. Each entry is of one pair: the source and the edge that its marker names. Pure. */

import { hasExpired, markerOf, type Release } from '../../engine/marker.js';
import type { Found } from '../../engine/store.js';
import type { Item, Key } from '../../map/attribute-value.js';
import { keyId } from '../../map/key.js';
import { excludesKey, matchEntity } from '../../map/match-key.js';
import { renderKey } from '../../map/render-key.js';
import { evaluate, type Subject } from '../../map/value.js';
import { applicationValues, materialize } from '../materialized/attributes.js';
import type { FirstFields } from '../materialized/first-fields.js';
import type { GracedTarget } from '../materialized/grace.js';
import { type Proposal, removing } from '../materialized/moves.js';
import type { FeedRule } from './compile.js';
import { halfOf, qualified, withEdge } from './side.js';

export interface Pair {
  readonly source: Key;
  readonly edge: Key;
}

/** A pair that makes no legal key stands under the key of its source. */
export interface EntryTarget extends GracedTarget, Pair {
  readonly keyless?: boolean | undefined;
}

export function targetOfPair({ to }: FeedRule, pair: Pair, ...parts: Key[]): EntryTarget {
  const key = renderKey(to, new Map(parts.flatMap(Object.entries)));
  return key && !excludesKey(to, key) ? { key, ...pair } : { key: pair.source, ...pair, keyless: true };
}

/**
 * The pair that an item's marker names. Another rule's marker on an item of the entity may be that of a rule that is
 * gone. A plain view's names no edge, and nor does the empty key.
 */
export function targetOfEntry({ to, storedName }: FeedRule, item: Item | undefined): EntryTarget | undefined {
  const { rule, key, source, edge = {}, shared } = markerOf(to.table, item) ?? {};
  // A marker with no key may have been carried here, and a shared item holds the application's own values.
  return key && source && !shared && (rule === storedName || matchEntity(to, item)) ? { key, source, edge } : undefined;
}

export const isWrittenBy = (rule: FeedRule, item: Item | undefined): boolean =>
  targetOfEntry(rule, item) !== undefined && markerOf(rule.to.table, item)?.rule === rule.storedName;

export const pairId = ({ source, edge }: Pair): string => keyId(source) + keyId(edge);

/** What has been read of both sides. */
export interface Sides {
  readonly sources: Found;
  readonly edges: Found;
}

interface Claim {
  readonly target: EntryTarget;
  /** What the fields read. */
  readonly subject: Subject;
}

/** The entry of a pair, if both qualify and join. */
function claimOf(rule: FeedRule, pair: Pair, { sources, edges }: Sides): Claim | undefined {
  const [source, edge] = [qualified(rule.sources, sources(pair.source)), qualified(rule.edges, edges(pair.edge))];
  const [one, other] = [halfOf(rule.sources, source?.item), halfOf(rule.edges, edge?.item)];
  if (!source || !edge || !one || !other || keyId(one.join) !== keyId(other.join)) return undefined;
  const target = targetOfPair(rule, { source: pair.source, edge: pair.edge }, one.parts, other.parts);
  return { target, subject: withEdge(source, rule.edges.entity, edge) };
}

/** What the fields read, if the pair's entry belongs under the target's key. */
export function claim(rule: FeedRule, target: EntryTarget, sides: Sides): Subject | undefined {
  const claimed = claimOf(rule, target, sides);
  return claimed && keyId(claimed.target.key) === keyId(target.key) ? claimed.subject : undefined;
}

/** A rule inherits the items of its entity whose rule is gone. Another rule releases what it no longer claims. */
export type Ownership = 'ours' | Release | 'theirs';

interface Situation extends Sides {
  /** What is stored under the target's key. */
  readonly stored: Item | undefined;
  readonly ownership: Ownership;
  readonly first: FirstFields;
  /** The pair that `stored` names no longer claims it, and `history` would not bring it back. */
  readonly beyondHistory?: boolean;
  readonly now: number;
}

/** What should be under one key, as far as one pair has a say. */
export function planEntry(rule: FeedRule, target: EntryTarget, situation: Situation): Proposal<EntryTarget> {
  const { stored, ownership, first, now } = situation;
  const subject = claim(rule, target, situation);
  if (target.keyless) return { shape: subject && { is: 'unwritable', cause: 'illegal-view-key' } };
  const owner = ownership === 'ours' ? targetOfEntry(rule, stored) : undefined;
  const release = typeof ownership === 'object' ? ownership : undefined;
  const isAbandoned = owner !== undefined && !claim(rule, owner, situation);
  if (!subject)
    return stored && isAbandoned ? { shape: { is: 'absent' }, ...removalOf(rule, stored, owner, situation) } : {};
  const replaces = isAbandoned || release !== undefined;
  if (stored && !replaces && !(owner && pairId(owner) === pairId(target)))
    return { shape: { is: 'unwritable', cause: markerOf(rule.to.table, stored) ? 'view-collision' : 'not-a-view' } };

  const edits = rule.fields.map(({ path, value }) => ({ path, field: path, value: evaluate(value, subject) }));
  if (!stored && hasExpired(rule, edits, now)) return {};
  const marker = { rule: rule.storedName, key: target.key, source: target.source, edge: target.edge };
  return {
    ...materialize(rule, { marker, edits, stored, replaces, first }),
    alongside: release?.checks,
    ...(stored && replaces && removalOf(rule, stored, owner, situation)),
  };
}

/** What it means that an entry goes. It has no `owner` where it is another rule's. */
function removalOf(rule: FeedRule, stored: Item, owner: Pair | undefined, situation: Situation): Proposal<EntryTarget> {
  const { ownership, beyondHistory, first } = situation;
  const claimed = owner && claimOf(rule, owner, situation)?.target;
  const successor = claimed?.keyless ? undefined : claimed;
  const values = applicationValues(rule, stored, first);
  if (!beyondHistory && !(typeof ownership === 'object' && ownership.irreplaceable))
    return removing(rule, values, successor);
  return { irreversible: true, removal: { successor, values } };
}
