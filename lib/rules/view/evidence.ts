/** What an item's key and attributes tell of who wrote it, where no marker proves that. Pure. */

import { hasLaterMarker, markerOf } from '../../engine/reconcile/marker.js';
import type { Item, Key } from '../../map/attribute-value.js';
import type { Entity, KeySlot, Table } from '../../map/entity.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import { attributesOf } from '../../map/input.js';
import { matchEntity, matchKey } from '../../map/match-key.js';
import { owns } from '../../map/outputs.js';
import { evaluate, filteredText, inputsOf, type Value } from '../../map/value.js';
import { isFeed, type ViewRule } from './rule.js';

/** Whether `rule` could have written this item for `source`. It is all that can be asked of a marker with no key. */
export function couldHaveWritten(rule: ViewRule, source: Key, item: Item): boolean {
  const placeholders = matchKey(rule.from, source);
  if (!placeholders || isFeed(rule)) return false;
  const implied = (slot: KeySlot): string | undefined => {
    const value = rule.ref.get(slot.name);
    if (!value || rule.each || attributesOf(inputsOf(value)).length > 0) return undefined;
    return filteredText(evaluate(value, { item: source, placeholders }), slot.filters);
  };
  const key = rule.to.key.map((template) => ({
    ...template,
    parts: template.parts.map((part) => (typeof part === 'string' ? part : (implied(part) ?? part))),
  }));
  return matchEntity(rule.to, item) !== undefined && matchKey({ ...rule.to, key }, item) !== undefined;
}

/** The entities that the item is of, and that no view writes. Only those that rules use are sure not to overlap. */
export function applicationEntitiesOf(map: FanoutMap, table: Table, item: Item): Entity[] {
  const isOwned = (entity: Entity): boolean => [...map.rules.values()].some((rule) => owns(rule, entity));
  return [...map.entities.values()].filter(
    (entity) => entity.table === table && matchEntity(entity, item) && !isOwned(entity),
  );
}

/** Whether only the view can account for the item, so that it should have the view's marker. */
export function isOfViewAlone(map: FanoutMap, rule: ViewRule, item: Item): boolean {
  return fitsRef(rule, item) && applicationEntitiesOf(map, rule.to.table, item).length === 0;
}

/** Whether the item is of the view's entity, under a key that its `ref` could give for some source. */
export function fitsRef({ to, ref }: ViewRule, item: Item): boolean {
  const placeholders = matchEntity(to, item)?.placeholders;
  if (!placeholders) return false;
  return [...ref].every(([name, value]) => {
    const [text, slot] = [filteredText(placeholders.get(name), []), to.placeholders.get(name)];
    return text === undefined || !slot || couldGive(value, slot, text);
  });
}

function couldGive(value: Value, slot: KeySlot, text: string): boolean {
  if (value.fallback && filteredText(value.fallback, slot.filters) === text) return true;
  if (value.kind === 'when') return couldGive(value.value, slot, text);
  if (value.kind === 'literal') return filteredText(value.literal, slot.filters) === text;
  // Any other filter of the key's own could make anything of a template's constant parts.
  if (value.kind !== 'template' || slot.filters.some(({ name }) => name !== 'lower' && name !== 'upper')) return true;
  const runs = [''];
  for (const part of value.parts) runs.push(typeof part === 'string' ? runs.pop() + part : '');
  const [start = '', ...rest] = runs.map((run) => filteredText({ S: run }, slot.filters) ?? '');
  const end = rest.pop();
  if (end === undefined) return text === start;
  let position = text.startsWith(start) ? start.length : -1;
  for (const run of rest)
    position = position < 0 || !text.includes(run, position) ? -1 : text.indexOf(run, position) + run.length;
  return position >= 0 && text.slice(position).endsWith(end);
}

export function isAdoptable(map: FanoutMap, rule: ViewRule, item: Item): boolean {
  return rule.adopts && !markerOf(rule.to.table, item) && !hasLaterMarker(item) && isOfViewAlone(map, rule, item);
}

/**
 * Whether the item is the view's to delete if an operator asks. That no source claims it is for the audit to know, by
 * the backfill. A feed's backfill ends before its walks do, so it never shows that.
 */
export const mayBeOrphan = (map: FanoutMap, rule: ViewRule, item: Item): boolean =>
  !isFeed(rule) && rule.onDelete === 'delete' && isAdoptable(map, rule, item);
