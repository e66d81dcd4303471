/** Cascades that unlink, that take plain ids, or that start on a condition; and entities whose writes are stamped. */

import type { AttributeValue } from '../../../lib/map/attribute-value.js';
import type { EntityConfig } from '../../../lib/map/config.js';
import type { CopyConfig } from '../../../lib/rules/copy/config.js';
import type { Dice } from '../cloud/dice.js';

/** Varies a cascade. Only the first rule takes plain ids, so that one rule explains each removal. */
export function varyCascade(dice: Dice, rule: CopyConfig, isFirst: boolean): CopyConfig {
  if (rule.onDelete !== 'delete') return rule;
  // A grace or a limit would keep most transactions clear of the writes that they race with.
  const cascade = dice.chance(0.6) ? { ...rule, graceSeconds: 0, maxDeletes: undefined } : rule;
  // Under `ref: { id: 'id' }` an item may be its own source.
  const varied = rule.ref?.id !== 'id' && dice.chance(0.5) ? { ...cascade, cascadeWhen: { status: 'shut' } } : cascade;
  if (isFirst && dice.chance(0.35))
    return { ...varied, each: 'ids', ref: { id: '@value' }, fields: undefined, find: 'links' };
  return rule.ref?.id === 'ref' && dice.chance(0.6) ? { ...varied, onDelete: 'unlink' } : varied;
}

export function plainIds(dice: Dice, ids: readonly string[]): AttributeValue | undefined {
  const some = dice.some([...ids, '9'], 0.7);
  if (dice.chance(0.5)) return { L: [...some, ...dice.some(ids, 0.1)].map((S) => ({ S })) };
  return some.length === 0 ? undefined : dice.pick([{ SS: some }, { NS: some }]);
}

export function stampSome(dice: Dice, entities: Record<string, EntityConfig>, chance: number): void {
  for (const [name, entity] of dice.some(Object.entries(entities), chance))
    entities[name] = { ...entity, onWrite: { version: 'increment', at: 'milliseconds' } };
}
