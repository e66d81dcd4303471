/** The unit of a view's work: one key, as far as one owner has a say in it. Pure. */

import { z } from 'zod';
import type { ItemTask } from '../../engine/contracts/task.js';
import { type Marker, markerOf } from '../../engine/reconcile/marker.js';
import type { LinkTarget } from '../../engine/walk/links.js';
import type { Item, Key } from '../../map/attribute-value.js';
import { keyId, keyOf } from '../../map/key.js';
import { matchEntity } from '../../map/match-key.js';
import { claimsOf, keyOfEntry, type Owner } from './claims.js';
import { type FeedRule, isFeed, type ViewRule } from './rule.js';

/** A record in which an owner started or stopped claiming a key. */
export type ClaimChange = Readonly<z.infer<typeof CLAIM_CHANGE>>;
export const CLAIM_CHANGE = z.object({
  starts: z.boolean(),
  sequence: z.string().regex(/^\d+$/),
  at: z.number(),
});

export interface ViewTarget extends LinkTarget {
  /** Without it, `key` is that of a source whose view has no legal key, or of an orphan. */
  readonly source?: Key | undefined;
  readonly edge?: Key | undefined;
  /** The pair makes no legal key, so `key` is that of its source. */
  readonly keyless?: boolean | undefined;
  /** An item with no marker, which an audit takes to have no source. */
  readonly orphan?: boolean | undefined;
  /** With `adopt`: the digest of the item just after it lost its marker. */
  readonly lost?: string | undefined;
  /** With `adopt`: the pair is older than a feed's `history`, so an item is taken over, but none is created. */
  readonly adoptOnly?: boolean | undefined;
  /** With `once`. Jobs store it under this name. */
  readonly turn?: ClaimChange | undefined;
  /** An item is moving to this key, so even a view with `once` may create it. */
  readonly moves?: boolean | undefined;
  /** It comes back from its grace period, so it is no news that its item is unclaimed. */
  readonly waited?: boolean | undefined;
}

export type OwnedTarget = ViewTarget & Owner;

export interface ViewTask extends ItemTask<ViewTarget> {
  /** These are a run of one source's edges, in the order in which a walk found them. */
  readonly ofSource?: boolean | undefined;
  /** Their source or their edge is new, so they are most likely missing. */
  readonly fresh?: boolean | undefined;
}

/** A feed takes over a plain view's item as that of an edge with the empty key, which never exists. */
export const ownerFor = (rule: ViewRule, { source, edge = {} }: Owner): Owner =>
  isFeed(rule) ? { source, edge } : { source };

export const ownerId = ({ source = {}, edge = {} }: Pick<ViewTarget, 'source' | 'edge'>): string =>
  keyId(source) + keyId(edge);

/** Nothing can prove a plain view's item a feed's if its marker has no key, or if the application has a share in it. */
export function markerFor(rule: ViewRule, item: Item | undefined): Marker | undefined {
  const marker = markerOf(rule.to.table, item);
  return isFeed(rule) && (!marker?.key || (marker.shared && !marker.edge)) ? undefined : marker;
}

export const isWrittenBy = (rule: ViewRule, item: Item | undefined): boolean =>
  markerFor(rule, item)?.rule === rule.storedName;

/** For the owner that an item's marker names. Another rule's marker on an item of the entity may be of a rule that is gone. */
export function targetOfItem(rule: ViewRule, item: Item | undefined): OwnedTarget | undefined {
  const marker = markerFor(rule, item);
  if (!item || !marker || (marker.rule !== rule.storedName && !matchEntity(rule.to, item))) return undefined;
  return { key: keyOf(rule.to.table, item), ...ownerFor(rule, marker) };
}

/** For a plain view. A feed's source has its targets found by a walk. */
export function targetsOfSource(rule: ViewRule, item: Item): ViewTarget[] {
  const { byKey, faults } = claimsOf(rule, item);
  const source = keyOf(rule.from.table, item);
  return [
    ...Array.from(byKey.values(), ({ key }) => ({ key, source })),
    ...(faults.has('illegal') ? [{ key: source }] : []),
  ];
}

/** `parts` are the placeholders that each side gives to the entry's key. */
export function targetOfPair(rule: FeedRule, pair: Owner, ...parts: Key[]): OwnedTarget {
  const key = keyOfEntry(rule, parts);
  return key ? { key, ...pair } : { key: pair.source, ...pair, keyless: true };
}
