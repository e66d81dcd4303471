/** What a place should hold, and how that differs from what it does. Pure. */

import { intersectionBy, uniq } from 'es-toolkit';
import type { Cause } from '../../engine/contracts/cause.js';
import type { Loss, Plan } from '../../engine/contracts/plan.js';
import type { Held, Place, RemoteStore } from '../../engine/contracts/remote-store.js';
import { placeId } from '../../engine/contracts/remote-store.js';
import type { Target } from '../../engine/contracts/task.js';
import { isChosen } from '../../engine/requests/send.js';
import { type Item, sameItem, sameValue } from '../../map/attribute-value.js';
import { fingerprint } from '../../map/fingerprint.js';
import type { GuardedPath } from '../../map/guard.js';
import { matchEntity } from '../../map/match-key.js';
import { itemFrom, readPath } from '../../map/path.js';
import { evaluate } from '../../map/value.js';
import type { MirrorRule } from './compile.js';
import { placeOf } from './places.js';

/** `key` is the source's. */
export interface MirrorTarget extends Target {
  /** Missing where the source's values make no legal place. */
  readonly place?: Place | undefined;
}

export interface Wanted {
  /** Without one, or a problem, the place should be empty. */
  readonly document?: Item | undefined;
  readonly problem?: Cause;
  /**
   * Where the source has left this place: the only paths whose misspelling could make it seem so. No other may hold the
   * place's emptying back, since the backfill after a hold does not come by it.
   */
  readonly suspects?: readonly GuardedPath[];
}

export function wantedAt(rule: MirrorRule, place: Place | undefined, source: Item | undefined): Wanted {
  if (!source) return { suspects: [] };
  const subject = isChosen(rule, source) ? matchEntity(rule.from, source) : undefined;
  const claim = placeOf(rule, source);
  if (claim === 'missing') return { suspects: rule.placedBy };
  if (!place) return subject && claim === 'illegal' ? { problem: 'illegal-place' } : {};
  if (claim === 'illegal' || placeId(claim) !== placeId(place)) return { suspects: [] };
  if (!subject) return {};
  const edits = rule.fields.map(({ path, value }) => ({ path, value: evaluate(value, subject) }));
  const document = itemFrom({}, edits);
  if (!rule.member) return { document };
  const { score } = document ?? {};
  if (!score || 'NULL' in score) return {};
  return 'N' in score ? { document } : { problem: 'not-a-score' };
}

type Difference = Pick<Plan, 'stale' | 'removes' | 'held'>;

/** `doubts` are the paths on whose account nothing may be taken away. A document is written whole or not at all. */
export function compare(
  rule: MirrorRule,
  store: Pick<RemoteStore, 'asStored'>,
  place: Place,
  { document, suspects }: Wanted,
  found: Held | undefined,
  doubts: readonly GuardedPath[],
): Difference {
  const expected = document && store.asStored(place, document);
  if (!found) return { stale: expected ? [[]] : [] };
  if (expected && found.sent && found.sent === fingerprint(expected)) return { stale: [] };
  const stored = found.document;
  const taken = rule.fields.filter(({ path }) => {
    const value = readPath(stored, path);
    return value && !(expected && sameValue(value, readPath(expected, path)));
  });
  const held = suspects
    ? intersectionBy(doubts, suspects, ({ id }) => id)
    : doubts.filter(({ field }) =>
        field ? (document || rule.member) && taken.some(({ path }) => path === field) : !document,
      );
  if (!expected) return { stale: [[]], removes: true, held };
  const names = uniq([...Object.keys(expected), ...Object.keys(stored)]).map((name) => [name]);
  const stale = names.filter((path) => !sameValue(readPath(expected, path), readPath(stored, path)));
  return { stale, held, removes: stale.some((path) => !readPath(expected, path)) };
}

/** What it means to put `expected` in the place of a foreign document. One that is just the same holds no rule back. */
export function lossIn(expected: Item | undefined, { document }: Held): Loss {
  return { kind: expected ? 'replaced' : 'deleted', paths: [[]], counts: !(expected && sameItem(expected, document)) };
}
