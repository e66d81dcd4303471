import { type AttributeValue, attributeOf, type Item, sameValue } from './attribute-value.js';

export type Step = string | number;

/** The way from an item to one of its values: attribute names and list positions. */
export type Path = readonly Step[];

/** The step into any element of an `each`. No real path has a negative position. */
export const ANY_ELEMENT = -1;

export function readPath(item: Item, path: Path): AttributeValue | undefined {
  let value: AttributeValue | undefined = { M: item };
  for (const step of path) value = value && childOf(value, step);
  return value;
}

export function childOf(parent: AttributeValue, step: Step): AttributeValue | undefined {
  if (typeof step === 'number') return 'L' in parent ? parent.L[step] : undefined;
  return 'M' in parent ? attributeOf(parent.M, step) : undefined;
}

/** The elements of a list, a set or a map, each with its position or its key. Any other value has none. */
export function elementsOf(collection: AttributeValue | undefined): [Step, AttributeValue][] {
  if (!collection) return [];
  if ('M' in collection) return Object.entries(collection.M);
  if ('SS' in collection) return collection.SS.map((S, i) => [i, { S }]);
  if ('NS' in collection) return collection.NS.map((N, i) => [i, { N }]);
  if ('BS' in collection) return collection.BS.map((B, i) => [i, { B }]);
  return 'L' in collection ? [...collection.L.entries()] : [];
}

/** A collection of the same type that holds only `elements`. A set cannot be empty, so it goes with its last member. */
export function withElements(
  collection: AttributeValue,
  elements: readonly (readonly [Step, AttributeValue])[],
): AttributeValue | undefined {
  if ('M' in collection) return { M: Object.fromEntries(elements) };
  const values = elements.map(([, value]) => value);
  if ('L' in collection) return { L: values };
  const members = values.flatMap((value): string[] => Object.values(value));
  if (members.length === 0) return undefined;
  return 'SS' in collection ? { SS: members } : 'NS' in collection ? { NS: members } : { BS: members };
}

export function differAt(paths: readonly Path[], a: Item, b: Item): boolean {
  return paths.some((path) => !sameValue(readPath(a, path), readPath(b, path)));
}

export function startsWith(path: Path, prefix: Path): boolean {
  return prefix.length <= path.length && prefix.every((step, i) => step === path[i]);
}

/** Drops repeats, and paths that lie inside another. */
export function outermost(paths: readonly Path[]): Path[] {
  const kept: Path[] = [];
  for (const path of paths.toSorted((a, b) => a.length - b.length)) {
    if (!kept.some((outer) => startsWith(path, outer))) kept.push(path);
  }
  return kept;
}

/** Spells a path as the map does. */
export function formatPath(path: Path): string {
  const spell = (step: Step, i: number): string => {
    if (typeof step === 'number') return `[${step}]`;
    if (!/^[\p{L}\p{N}_#:-]+$/u.test(step)) return `['${step.replace(/['\\]/g, '\\$&')}']`;
    return i === 0 ? step : `.${step}`;
  };
  return path.map(spell).join('');
}

/**
 * A copy of `parent` with `value` at `path`, or with nothing there. Missing maps on the way are created.
 * Gives `undefined` where something other than a map or a long enough list is in the way.
 */
export function withValue(
  parent: AttributeValue | undefined,
  path: Path,
  value: AttributeValue | undefined,
): AttributeValue | undefined {
  const [step, ...rest] = path;
  if (step === undefined) return value;
  if (typeof step === 'number') {
    if (!parent || !('L' in parent) || step >= parent.L.length) return undefined;
    const element = withValue(parent.L[step], rest, value);
    return element && { L: parent.L.with(step, element) };
  }
  if (parent && !('M' in parent)) return undefined;
  const members: Item = parent?.M ?? {};
  if (rest.length === 0 && !value) {
    return { M: Object.fromEntries(Object.entries(members).filter(([name]) => name !== step)) };
  }
  const child = withValue(attributeOf(members, step), rest, value);
  return child && { M: { ...members, [step]: child } };
}

/** Sets a path or, with no value, removes it. */
export interface Edit {
  readonly path: Path;
  readonly value: AttributeValue | undefined;
}

/** Gives `undefined` where something that is not a map is in the way. */
export function applyEdits(holder: AttributeValue, edits: readonly Edit[]): AttributeValue | undefined {
  return edits.reduce<AttributeValue | undefined>(
    (result, { path, value }) => result && withValue(result, path, value),
    holder,
  );
}

export function edited(item: Item, edits: readonly Edit[]): Item | undefined {
  const after = applyEdits({ M: item }, edits);
  return after && 'M' in after ? after.M : undefined;
}

/** Builds a new item on `base`. An edit with no value has nothing to remove there, and is left out. */
export function itemFrom(base: Item, edits: readonly Edit[]): Item | undefined {
  const present = edits.filter(({ value }) => value);
  return edited(base, present);
}
