/** What ElectroDB, DynamoDB-Toolbox, OneTable and Amplify leave on their items, and what a map must say for each. */

import { uniq } from 'es-toolkit';
import { attributeOf, type Item } from '../../map/attribute-value.js';
import type { EntityConfig, StampForm } from '../../map/config.js';

interface Library {
  readonly name: string;
  /** Attributes that say what an item is. The first names its entity. */
  readonly signs: readonly [string, ...string[]];
  /** Attributes that it sets on every write, where the application has asked for them. */
  readonly times: readonly string[];
  readonly version?: string;
  readonly deleted?: string;
  readonly others: readonly string[];
}

const LIBRARIES: readonly Library[] = [
  { name: 'ElectroDB', signs: ['__edb_e__', '__edb_v__'], times: [], others: [] },
  { name: 'DynamoDB-Toolbox', signs: ['_et'], times: ['_md'], others: ['_ct'] },
  { name: 'OneTable', signs: ['_type'], times: ['updated'], others: ['created'] },
  {
    name: 'Amplify',
    signs: ['__typename'],
    times: ['updatedAt', '_lastChangedAt'],
    version: '_version',
    deleted: '_deleted',
    others: ['createdAt', '_ttl'],
  },
];

export function stringAt(item: Item, name: string): string | undefined {
  const value = attributeOf(item, name);
  return value && 'S' in value ? value.S : undefined;
}

export const libraryOf = (item: Item): Library | undefined => LIBRARIES.find(({ signs }) => stringAt(item, signs[0]));

/** What a library says that the item is: its entity, then any version of that. */
export const signsOf = (item: Item): string[] =>
  libraryOf(item)?.signs.flatMap((sign) => stringAt(item, sign) ?? []) ?? [];

export function isLibraryAttribute(item: Item, name: string): boolean {
  const { signs = [], times = [], others = [], version, deleted } = libraryOf(item) ?? {};
  return [...signs, ...times, ...others, version, deleted].includes(name);
}

type Options = Pick<EntityConfig, 'match' | 'deletedWhen' | 'onWrite'>;
type Stamps = Record<string, StampForm>;

/** The library that wrote all of these items, and the options that their entity needs. */
export function libraryOptions(items: readonly Item[]): { library?: string; options: Options } {
  const [library, another] = uniq(items.map((item) => libraryOf(item) ?? null));
  if (!library || another !== undefined) return { options: {} };
  const match = library.signs.flatMap((sign) => {
    const values = uniq(items.map((item) => stringAt(item, sign)));
    return values.includes(undefined) ? [] : [[sign, values.length > 1 ? values : values[0]]];
  });
  const onWrite = stampsOf(items, library.times, library.version ? [library.version] : []);
  const { version, deleted } = library;
  const options = {
    match: Object.fromEntries(match),
    // Only a versioned item is kept for a while after its deletion.
    ...(version && deleted && version in onWrite && { deletedWhen: { [deleted]: true } }),
    ...(Object.keys(onWrite).length > 0 && { onWrite }),
  };
  return { library: library.name, options };
}

/** Attributes that the application itself seems to set on every write. Only their names say so. */
export function likelyStamps(items: readonly Item[]): Stamps {
  const [first = {}] = items;
  const named = (pattern: RegExp): string[] =>
    Object.keys(first).filter((name) => pattern.test(name) && !isLibraryAttribute(first, name));
  return stampsOf(items, named(/^(last_?)?(updated|modified)(_?at)?$/i), named(/^_*(version|revision)$/i));
}

function stampsOf(items: readonly Item[], times: readonly string[], versions: readonly string[]): Stamps {
  const valuesOf = (name: string): (string | number | undefined)[] =>
    items
      .flatMap((item) => attributeOf(item, name) ?? [])
      .map((v) => ('N' in v ? Number(v.N) : 'S' in v ? v.S : undefined));
  const all = (name: string, test: (value: unknown) => boolean): boolean =>
    valuesOf(name).length > 0 && valuesOf(name).every(test);
  const within = (low: number, high: number) => (value: unknown) =>
    typeof value === 'number' && value >= low && value < high;
  const stamps: Stamps = {};
  for (const name of versions) if (all(name, Number.isInteger)) stamps[name] = 'increment';
  for (const name of times) {
    if (all(name, (value) => /^\d{4}-\d\d-\d\dT/.test(String(value)))) stamps[name] = 'iso';
    if (all(name, within(1e9, 1e10))) stamps[name] = 'seconds';
    if (all(name, within(1e12, 1e13))) stamps[name] = 'milliseconds';
  }
  return stamps;
}
