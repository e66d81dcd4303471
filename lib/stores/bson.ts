/** DynamoDB's values as MongoDB's, and back. */

import Big from 'big.js';
import { Binary, BSON, DBRef, Decimal128, Long } from 'mongodb';
import type { AttributeValue, Item } from '../map/attribute-value.js';
import { build, type Scalar } from './values.js';

const DECIMAL_DIGITS = 34;

/** Maps are `Map`s, since the driver takes an object with a `_bsontype` for one of its own. */
export function toBson(document: Item): Record<string, unknown> {
  const builder = {
    scalar: scalarToBson,
    list: (elements: unknown[]) => elements,
    map: (entries: [string, unknown][]) => new Map(entries),
  };
  return Object.fromEntries(Object.entries(document).map(([name, value]) => [name, build<unknown>(value, builder)]));
}

export function scalarToBson(value: Scalar): unknown {
  if ('B' in value) return Binary.createFromBase64(value.B);
  if (!('N' in value)) return 'NULL' in value ? null : Object.values(value)[0];
  const exact = new Big(value.N);
  if (exact.eq(Number(value.N))) return Number(value.N);
  return Decimal128.fromString(exact.prec(DECIMAL_DIGITS, Big.roundHalfEven).toExponential());
}

export function itemOf(document: object): Item {
  return Object.fromEntries(Object.entries(document).map(([name, value]) => [name, fromBson(value)]));
}

export function fromBson(value: unknown): AttributeValue {
  if (value === null || value === undefined) return { NULL: true };
  if (typeof value === 'string') return { S: value };
  if (typeof value === 'boolean') return { BOOL: value };
  if (Array.isArray(value)) return { L: value.map(fromBson) };
  if (value instanceof Binary) return { B: value.toString('base64') };
  if (value instanceof DBRef) return { M: itemOf(value.toJSON()) };
  if (Object.getPrototypeOf(value) === Object.prototype) return { M: itemOf(value) };
  const isNumber = typeof value === 'number' || value instanceof Decimal128 || value instanceof Long;
  // No mirror writes anything else, such as a date, so it only has to differ.
  return isNumber && /\d/.test(String(value)) ? { N: String(value) } : { S: BSON.EJSON.stringify(value) };
}
