/** Which parent a child of a lifetime count counts for, as the rule's `ref` changes and is rolled back. Pure. */

import { omit } from 'es-toolkit';
import type { Item } from '../../map/attribute-value.js';
import { keyId } from '../../map/key.js';
import { matchEntity } from '../../map/match-key.js';
import { followRef } from '../../map/render-key.js';
import type { Contribution } from '../contribution.js';
import type { AggregateRule } from './compile.js';

/** Among a contribution's places: where the child leads now, if that is not the parent that it counts for. */
const MOVED_TO = 'movedTo';

/**
 * A child stays where each definition of `ref` first placed it. A new definition moves it only by leading elsewhere than
 * the last one did, so a renamed attribute keeps the history of the children that the application has moved.
 */
export function countedForLife(rule: AggregateRule, stored: Contribution, child: Item | undefined): Contribution {
  const { places } = stored;
  // Release 0.1.0 did not note what placed a child, and counted it there for good.
  if (!places) return stored;
  // The child was counted once, so it no longer matters whether it meets `where` or `deletedWhen`.
  const subject = matchEntity(rule.from, child);
  const reference = subject ? followRef(rule.to, rule.ref, subject) : 'missing';
  const known = places[rule.refId];
  if (typeof reference === 'string') return known ? { ...stored, parent: known } : stored;

  const agrees = keyId(reference) === keyId(places[MOVED_TO] ?? stored.parent);
  const parent = known ?? (agrees ? stored.parent : reference);
  const moved = keyId(reference) !== keyId(parent) && { [MOVED_TO]: reference };
  return { ...stored, parent, places: { ...omit(places, [MOVED_TO]), [rule.refId]: parent, ...moved } };
}
