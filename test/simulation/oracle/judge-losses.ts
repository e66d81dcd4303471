/**
 * The second judge. It does not ask whether the service did what the map says, since the map may be wrong. It knows what
 * the application itself wrote, and each such value must still be there, have been replaced in the ordinary work of a rule
 * that was rolled out, or come back with `undo`.
 */

import type { Change } from '../../../lib/engine/contracts/change.js';
import type { Item } from '../../../lib/map/attribute-value.js';
import { idOf, text } from './values.js';
import { Violation } from './violation.js';

/** What the judge is told of the deployment whose handler made a write. */
export interface Deployed {
  /** The rule that keeps this attribute of this item current, if any. */
  keeperOf(item: Item, attribute: string): string | undefined;
  /** Its backfill has ended. */
  isRolledOut(rule: string): boolean;
  /** It has passed its trial, or is approved. */
  isLetThrough(rule: string): boolean;
  /** It is approved, or its trial had no time to see the whole table. */
  mayTakeMany(rule: string): boolean;
  /** The keys of the items that the application has written since the service was last at rest before this definition of the rule. */
  writtenUnder(rule: string): ReadonlySet<string>;
}

/** An attribute of an item, as the application last wrote it. */
interface Own {
  /** A view's item takes its attributes along to a new key. */
  key: string;
  readonly attribute: string;
  /** Missing for a time to live that the application did not set. */
  readonly value: string | undefined;
  /** Once it was taken, the service wrote there again or deleted the item, and `undo` may be unable to tell that from a write of the application's. */
  overwritten?: boolean;
}

const TTL = 'expiresAt';
const SERVICES = ['PK', 'SK', '_fanout'];
/** Every table here is so small that ten losses are more than a tenth, and that a trial sees all of it. */
const MOST_UNAPPROVED = 9;

const keyOf = ({ PK, SK }: Item): string => idOf({ PK, SK } as Item);
const shown = (item: Item | undefined, attribute: string): string | undefined => JSON.stringify(item?.[attribute]);
const isOfCard = (key: string): boolean => key.includes('CARD#');

export class LossJudge {
  private readonly owed = new Set<Own>();
  /** When the service last deleted each item. */
  private readonly deletedAt = new Map<string, number>();
  private readonly unapproved = new Map<Deployed, Map<string, Set<string>>>();

  applicationWrote({ key, before, after }: Pick<Change, 'key' | 'before' | 'after'>, whole: boolean): void {
    const id = keyOf(key);
    const isWritten = (attribute: string): boolean => whole || shown(before, attribute) !== shown(after, attribute);
    for (const own of this.owed) if (own.key === id && isWritten(own.attribute)) this.owed.delete(own);
    if (!after) return;
    for (const attribute of [...Object.keys(after), ...(whole ? [TTL] : [])])
      if (!SERVICES.includes(attribute) && isWritten(attribute))
        this.owed.add({ key: id, attribute, value: shown(after, attribute) });
  }

  /** @throws Violation */
  serviceWrote({ key, before, after, at }: Change, by: Deployed): void {
    const id = keyOf(key);
    // Records tell time in whole seconds, so `undo` cannot order two deletions of one key within a second.
    const isAgain = !after && this.deletedAt.get(id) === at;
    if (!after) this.deletedAt.set(id, at);
    for (const own of this.owed) {
      if (isOfCard(id) && isOfCard(own.key) && own.value === shown(after, own.attribute)) own.key = id;
      if (own.key === id && !after && (isAgain || own.value !== shown(before, own.attribute))) own.overwritten = true;
      if (own.key !== id || !before || !after || shown(before, own.attribute) === shown(after, own.attribute)) continue;
      const rule = by.keeperOf(before, own.attribute);
      if (own.value !== shown(before, own.attribute)) own.overwritten ||= own.value !== shown(after, own.attribute);
      else if (rule !== undefined && by.isRolledOut(rule)) this.owed.delete(own);
      else if (rule !== undefined && !by.mayTakeMany(rule)) this.count(by, rule, before);
    }
  }

  /** What the application has touched since the deployment may rightly have escaped the trial. */
  private count(by: Deployed, rule: string, item: Item): void {
    if (!by.isLetThrough(rule))
      throw new Violation('untried', `${rule} took a value of ${keyOf(item)} while it was on trial or held.`);
    const written = by.writtenUnder(rule);
    if (written.has(keyOf(item)) || written.has(keyOf({ ...item, SK: { S: 'PROFILE' } }))) return;
    const ofRules = this.unapproved.get(by) ?? new Map<string, Set<string>>();
    const items = (ofRules.get(rule) ?? new Set<string>()).add(keyOf(item));
    this.unapproved.set(by, ofRules.set(rule, items));
    if (items.size > MOST_UNAPPROVED)
      throw new Violation(
        'untried',
        `${rule} took the application's values from ${items.size} items, with no approval.`,
      );
  }

  /**
   * After `undo` of every rule. Gives how many values were only listed, with what was saved of them, and not restored.
   * @throws Violation
   */
  judge(table: Iterable<Item>, skipped: string): number {
    const items = new Map(Array.from(table, (item) => [keyOf(item), item]));
    const cards = [...items.values()].filter(({ SK }) => text(SK)?.startsWith('CARD#'));
    let listed = 0;
    for (const { key, attribute, value, overwritten } of this.owed) {
      const places = isOfCard(key) ? cards : [items.get(key)];
      if (places.some((item) => shown(item, attribute) === value)) continue;
      if (overwritten && value !== undefined && skipped.includes(value)) listed++;
      else throw new Violation('lost-value', `${key} has lost ${attribute}: ${value ?? 'its being without one'}.`);
    }
    return listed;
  }
}
