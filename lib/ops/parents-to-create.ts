import type { Context } from '../engine/engine.js';
import { referencesIn } from '../map/assumptions.js';
import type { Item, Key } from '../map/attribute-value.js';
import { distinctKeys } from '../map/key.js';
import type { Rule } from '../map/rule.js';

/** The keys of the parents that a rule with `create` would make for these scanned items. None for any other rule. */
export async function parentsToCreate({ store }: Context, rule: Rule, items: readonly Item[]): Promise<Key[]> {
  const creating = rule.assumptions?.filter((one) => one.is === 'reference').find(({ absent }) => absent === 'creates');
  if (!creating) return [];
  const keys = distinctKeys(referencesIn(creating, items).filter((one) => one !== 'illegal'));
  const found = await store.getAll(creating.target.table, keys, () => ({}));
  return keys.filter((key) => !found(key));
}
