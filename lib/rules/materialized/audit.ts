import { markerOf } from '../../engine/marker.js';
import type { Item } from '../../map/attribute-value.js';
import { VIEW_MARKER } from '../../map/fanout-map.js';
import type { Spot } from '../audit.js';
import { holdsApplicationValues } from './attributes.js';
import type { MaterializedRule } from './rule.js';

/** What a cleanup takes of a removed rule's item. One that the application has a share or a value in goes back to it. */
export function leftInItem(rule: MaterializedRule, item: Item, shared = false): Spot[] | 'item' {
  const stays = shared || markerOf(rule.to.table, item)?.shared || holdsApplicationValues(rule, item);
  return stays ? [{ path: [VIEW_MARKER], declared: [VIEW_MARKER] }] : 'item';
}
