import { attributeOf, type Item } from '../../map/attribute-value.js';
import type { KeyAttribute } from '../../map/entity.js';
import { libraryOf, stringAt } from './libraries.js';
import { isGeneric, MANY, type Segment, type Segmenter, textOf } from './segments.js';

/** A placeholder that has no name yet. */
export interface Hole {
  /** The label just before it. */
  readonly label: string | undefined;
  /** Its text in each of the items. */
  readonly values: ReadonlyMap<Item, string>;
  /** The name that the key attribute's own name, or its alias, gives it. */
  readonly hint: string | undefined;
  readonly rest: boolean;
  /** The key holds it in lower case. */
  readonly lower?: boolean;
}

/** A key template before its placeholders are named. */
export type KeyShape = readonly (string | Hole)[];

/** The narrowest shape that fits the attribute in all of the items or, with no items, a facet's alias for it. */
export function keyShape(
  attribute: KeyAttribute,
  items: readonly Item[],
  segmenter: Segmenter,
  alias = attribute.name,
): KeyShape {
  const ofLibrary = electroShape(attribute, items);
  if (ofLibrary) return ofLibrary;
  const aliased = attribute.type === 'S' && alias.includes(segmenter.separator) && alias !== attribute.name;
  if (items.length === 0 && aliased) return ofAlias(alias, segmenter);
  const keys = items.map((item) => segmenter.ofItem(attribute, item));
  const shortest = keys.reduce((best, key) => (key.length < best.length ? key : best), keys[0] ?? []);
  const uneven = keys.some((key) => key.length > shortest.length || key.at(-1)?.text.includes(segmenter.separator));
  const names = aliased ? alias.split(segmenter.separator) : segmenter.partNames(alias);

  const shape: (string | Hole)[] = [];
  for (const [i, { text, after }] of shortest.entries()) {
    const rest = uneven && i === shortest.length - 1;
    const texts = keys.map((key) => (rest ? join(key.slice(i)) : (key[i]?.text ?? '')));
    if (keys.some((key) => !rest && key[i]?.after !== after)) return whole(attribute, items, alias);
    // A shouted word that never varies, as in USER#PROFILE or v0, is no id.
    const isFixed = items.length >= MANY && /^([A-Z_]+|[vV]\d)$/.test(text);
    if (!rest && texts.every((other) => other === text) && (isFixed || keys.some((key) => key[i]?.isLabel))) {
      shape.push(text + after);
      continue;
    }
    if (texts.includes('')) return whole(attribute, items, alias);
    const label = typeof shape.at(-1) === 'string' && shortest[i - 1]?.isLabel ? shortest[i - 1]?.text : undefined;
    const hint =
      names.length === shortest.length
        ? names[i]
        : names.length === 1 && i === shortest.length - 1
          ? names[0]
          : undefined;
    shape.push({ label, values: new Map(items.map((item, j) => [item, texts[j] ?? ''])), hint, rest }, after);
  }
  return shape.length > 0 ? shape : whole(attribute, items, alias);
}

const join = (segments: readonly Segment[]): string => segments.map(({ text, after }) => text + after).join('');

export function whole({ name }: KeyAttribute, items: readonly Item[], alias: string): KeyShape {
  const values = new Map(
    items.flatMap((item) => {
      const text = textOf(attributeOf(item, name));
      return text === undefined ? [] : [[item, text] as const];
    }),
  );
  return [{ label: undefined, values, hint: isGeneric(alias) ? name : alias, rest: false }];
}

function ofAlias(alias: string, segmenter: Segmenter): KeyShape {
  return segmenter
    .split('', alias)
    .flatMap(({ text, isLabel, after }) => [
      isLabel ? text : { label: undefined, values: new Map(), hint: text, rest: false },
      after,
    ]);
}

/** ElectroDB's default key: `$shop#userid_ann`, with each attribute's name before its value, and all in lower case. */
function electroShape({ name }: KeyAttribute, items: readonly Item[]): KeyShape | undefined {
  const keys = items.map((item) => stringAt(item, name) ?? '');
  const [[first], [key]] = [items, keys];
  if (!first || !key?.startsWith('$') || libraryOf(first)?.name !== 'ElectroDB') return undefined;
  const lower = keys.every((one) => one === one.toLowerCase());
  const cased = (text: string): string => (lower ? text.toLowerCase() : text);
  const labelOf = (attribute: string): string => `#${cased(attribute)}_`;
  const textAt = (item: Item, attribute: string): string => cased(String(Object.values(item[attribute] ?? {})[0]));
  const composite = Object.keys(first)
    .filter((attribute) => /^\w+$/.test(attribute) && key.includes(labelOf(attribute) + textAt(first, attribute)))
    .sort((a, b) => key.indexOf(labelOf(a)) - key.indexOf(labelOf(b)));

  const shape: KeyShape[number][] = [];
  let done = 0;
  for (const hint of composite) {
    const start = key.indexOf(labelOf(hint), done) + labelOf(hint).length;
    const values = new Map(items.map((item) => [item, textAt(item, hint)]));
    // ElectroDB does not escape "#", so any value may hold it.
    shape.push(key.slice(done, start), { label: undefined, values, hint, rest: true, lower });
    done = start + textAt(first, hint).length;
  }
  shape.push(key.slice(done));
  const render = (item: Item): string =>
    shape.map((part) => (typeof part === 'string' ? part : part.values.get(item))).join('');
  return items.every((item, i) => render(item) === keys[i]) ? shape : undefined;
}
