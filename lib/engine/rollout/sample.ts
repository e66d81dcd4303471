/** The items that a trial looks at. */

import type { Item } from '../../map/attribute-value.js';
import type { Table } from '../../map/entity.js';
import type { Context } from '../contracts/context.js';

export interface Sample {
  readonly items: readonly Item[];
  /** How many of the table's items each one stands for, as far as that is known. */
  readonly weight: number;
  /** It is the whole table. */
  readonly whole: boolean;
}

/** It reads no further page after `until`. */
export type Samples = (table: Table, until: number) => Promise<Sample>;

/** Rules that are tried together share each table's sample. */
export function samplesFor(context: Context): Samples {
  const known = new Map<Table, Promise<Sample>>();
  return (table, until) => {
    const sample = known.get(table) ?? sampleOf(context, table, until);
    known.set(table, sample);
    return sample;
  };
}

/** Ever smaller parts of a table, until one can be read to its end. */
const SEGMENTS = [1, 16, 256, 4096, 65_536];

/** The start of the table, and of some smaller parts of it, whose size shows how large the table is. */
async function sampleOf(context: Context, table: Table, until: number): Promise<Sample> {
  const { trialSample, scanPage } = context.tuning;
  const isLate = (): boolean => context.clock.now() > until;
  const items: Item[] = [];
  let [tableItems, whole] = [0, false];
  for (const segments of SEGMENTS) {
    const part: Item[] = [];
    let cursor: Item | undefined;
    do {
      const limit = Math.min(scanPage, trialSample - part.length);
      const page = await context.store.pacedScan({ table, segment: segments - 1, segments, cursor, limit });
      part.push(...page.items);
      cursor = page.cursor;
    } while (cursor && part.length < trialSample && !isLate());
    items.push(...part);
    tableItems = part.length * segments;
    whole = segments === 1 && !cursor;
    if (!cursor || isLate()) break;
  }
  return { items, weight: Math.max(1, tableItems / Math.max(1, items.length)), whole };
}
