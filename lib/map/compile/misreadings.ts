/** Spellings that compile, but read something else than their author meant. A rule with one would quietly do nothing. */

import { quote } from '../fanout-error.js';
import type { Input } from '../input.js';
import { formatPath } from '../path.js';
import type { ParsedPath } from '../syntax.js';
import type { Place } from './place.js';

const CLOCK = /^(now|today|sysdate|current_(date|time|timestamp))$/i;
const NO_CLOCK = 'A rule has no clock: it runs when an item changes, and not when time passes.';

/** For a name in an expression. */
export function checkClock({ bareName = '', fromRoot }: ParsedPath, { placeholder }: Input, place: Place): void {
  if (fromRoot || placeholder !== undefined || !CLOCK.test(bareName)) return;
  place.reportMisreading(
    'clock',
    `${quote(bareName)} would be read as an attribute. ${NO_CLOCK}`,
    `Put the time in an index's sort key and query by it. If the attribute is meant, write attr('${bareName}').`,
  );
}

/** For a path in a predicate that has only one item to read. */
export function checkRoot({ fromRoot, path }: ParsedPath, place: Place): void {
  if (!fromRoot) return;
  place.reportMisreading(
    'root',
    `A predicate reads only the item that it tests, so "$." would read ${formatPath(path)} there, and not on a parent or any other item.`,
    'Copy the other item\'s attribute onto this one, and test that copy. If this item\'s own is meant, remove the "$.".',
  );
}

/** For what `lt`, `lte`, `gt` and `gte` compare with. */
export function checkBound(bound: unknown, place: Place): void {
  if (typeof bound !== 'string') return;
  const message = `${quote(bound)} would be compared as plain text.`;
  if (CLOCK.test(bound.replace(/\(\)$/, '')))
    place.reportMisreading('clock', `${message} ${NO_CLOCK}`, "Put the time in an index's sort key and query by it.");
  else if (/^\$\.\p{L}/u.test(bound))
    place.reportMisreading('root', message, "To compare two attributes of one item, write the predicate as 'a > b'.");
}
