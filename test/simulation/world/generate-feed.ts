import type { PredicateConfig, ValueConfig } from '../../../lib/map/value-config.js';
import type { FeedConfig } from '../../../lib/rules/view/options.js';
import type { Dice } from '../cloud/dice.js';
import { OWN_KEYS } from './entities.js';

type Draft = Pick<FeedConfig, 'from' | 'to' | 'mode' | 'where'> & { readonly fields: Record<string, ValueConfig> };

/** What tells one item of an entity from another, as a template over the paths behind `prefix`. */
function idIn(entity: string, prefix = ''): string {
  const names = { A: ['id'], B: ['id'], C: ['id', 'sub'] }[entity] ?? ['id', 'part'];
  return names.map((name) => `{${prefix}${name}}`).join('-');
}

/** Joining on `id` finds a side by partition, and on `ref` by links. Under a slug, entries move and can collide. */
export function generateFeed(
  dice: Dice,
  draft: Draft,
  tests: readonly PredicateConfig[],
  given?: Partial<FeedConfig>,
): FeedConfig {
  const { from, fields } = draft;
  const entity = dice.pick([...Object.keys(OWN_KEYS), 'C']);
  const [onEdge, onSource] = [dice.pick(['id', 'ref']), dice.pick(['id', 'id', 'ref'])];
  for (const name of dice.some(['name', 'ref', 'slug', 'amount', 'expires'], 0.4)) fields[name] = name;
  if (dice.chance(0.5)) fields.title = dice.pick(['@edge.title', '@edge.name', '{name} by {@edge.title}']);
  // Under `sub`, the edges to several sources share a partition of entries, as one user's follows do.
  const ofEdge = entity === 'C' && onEdge === 'id' ? '@edge.sub' : idIn(entity, '@edge.');
  const by = from === 'C' && dice.chance(0.6) ? 'sub' : 'amount';
  return {
    ...draft,
    through: { entity, on: { [onEdge]: onSource }, where: dice.chance(0.4) ? dice.pick(tests) : undefined },
    ref: {
      id: dice.pick([ofEdge, ofEdge, '@edge.slug']),
      part: dice.pick([idIn(from), idIn(from), `{status}-${idIn(from)}`, ...(from in OWN_KEYS ? ['slug'] : [])]),
    },
    history: dice.chance(0.4) ? { latest: dice.between(1, 2), by } : undefined,
    ...given,
  };
}
