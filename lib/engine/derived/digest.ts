import { type AttributeValue, canonicalNumber, type Item } from '../../map/attribute-value.js';
import { fingerprint } from '../../map/fingerprint.js';
import { ANY_ELEMENT, childOf, elementsOf, type Path } from '../../map/path.js';

/** The same for an item as it is sent to DynamoDB and as its record shows it. A path may lead through every element. */
export function digestAt(paths: readonly Path[], item: Item | undefined): string {
  return fingerprint(item ? paths.map((path) => valueAt({ M: item }, path)) : null);
}

function valueAt(value: AttributeValue | undefined, [step, ...rest]: Path): unknown {
  if (!value) return null;
  if (step === undefined) return canonical(value);
  if (step !== ANY_ELEMENT) return valueAt(childOf(value, step), rest);
  return Object.fromEntries(elementsOf(value).map(([at, element]) => [at, valueAt(element, rest)]));
}

/** DynamoDB respells numbers, and keeps no order in a set. */
function canonical(value: AttributeValue): unknown {
  if ('N' in value) return { N: canonicalNumber(value.N) };
  if ('NS' in value) return { NS: value.NS.map(canonicalNumber).sort() };
  if ('SS' in value) return { SS: value.SS.toSorted() };
  if ('BS' in value) return { BS: value.BS.toSorted() };
  if ('L' in value) return { L: value.L.map(canonical) };
  if (!('M' in value)) return value;
  return { M: Object.fromEntries(Object.entries(value.M).map(([name, member]) => [name, canonical(member)])) };
}
