/** Access patterns as users write them. Only `fanout check` reads them. */

import { z } from 'zod';
import { flag, listOf, named, nameOf, notNegative, objectOf, positive, required, text } from './schema.js';

const names = listOf(z.string().min(1)).describe('a list of names');

const RATES = {
  perSecond: notNegative,
  /** The part of `perSecond` that goes to the busiest partition key. */
  hottestPerSecond: notNegative,
};

export const READ = {
  read: required(nameOf('an entity')),
  /** The placeholders or attributes that the caller knows. */
  given: names,
  orderBy: text('a name'),
  /** How many items one read returns. */
  items: positive,
  /** The attributes that the caller needs. @default whatever the table, index or view gives */
  fields: names,
  ...RATES,
  consistent: flag,
};

export const FAN_OUT = { typical: required(notNegative), max: notNegative };

export const WRITE = {
  write: required(nameOf('an entity')),
  /** The paths that the write changes. Left out, the write creates the item. */
  changes: names,
  /** The write deletes the item. */
  deletes: flag,
  ...RATES,
  /** Per rule, how many copies one source has. */
  copies: named('rules with their fan-out', objectOf(FAN_OUT)),
  /** How soon the largest fan-out must finish. */
  withinSeconds: positive,
};
