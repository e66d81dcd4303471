/** A rule makes a deleted item of its own again, but without what only the journal still has. */

import type { Context } from '../../engine/engine.js';
import { plansOfItems } from '../../engine/kind.js';
import { attributeOf, type Item, sameValue } from '../../map/attribute-value.js';
import { VIEW_MARKER } from '../../map/fanout-map.js';
import { type Edit, itemFrom } from '../../map/path.js';
import { isWriting } from '../../map/rule.js';

/** An item of a view with `once`, which holds its fields as they were when it was made. */
export interface MadeOnce {
  /** What the rule would make of it now. */
  readonly fresh: Item;
  /** The attributes that differ with each write. */
  readonly stamped: readonly string[];
}

/** By their keys, those of the items that the deployed rule makes once. */
export async function madeOnce(context: Context, storedName: string, items: Item[]): Promise<Map<string, MadeOnce>> {
  const made = new Map<string, MadeOnce>();
  const rule = [...context.map.rules.values()].filter(isWriting).find((one) => one.storedName === storedName);
  if (!rule || !('once' in rule && rule.once) || items.length === 0) return made;
  const stamped = rule.to.onWrite.map(({ attribute }) => attribute);
  const following = { ...rule, once: false };
  const map = { ...context.map, rules: new Map(context.map.rules).set(rule.name, following) };
  for (const [id, { shape }] of await plansOfItems({ ...context, map }, following, items))
    made.set(id, { fresh: (shape && 'edits' in shape && itemFrom({}, shape.edits)) || {}, stamped });
  return made;
}

/**
 * Gives back the attributes that the item lacks and, if it is made once, those that it was made with anew. It is not
 * `complete` where the application has written one of the latter since. Pure.
 */
export function mergeSaved(saved: Item, current: Item, once?: MadeOnce): { edits: Edit[]; complete: boolean } {
  const edits: Edit[] = [];
  let complete = true;
  for (const [name, value] of Object.entries(saved)) {
    const held = attributeOf(current, name);
    const differs = once && name !== VIEW_MARKER && !once.stamped.includes(name) && !sameValue(held, value);
    if (!held || (differs && sameValue(held, attributeOf(once.fresh, name)))) edits.push({ path: [name], value });
    else if (differs) complete = false;
  }
  return { edits, complete };
}
