/** Reads a sample of each table, or all of a small one, once for all the rules of a command. */

import { range, sumBy } from 'es-toolkit';
import type { Context } from '../engine/contracts/context.js';
import { concurrently } from '../engine/requests/retry.js';
import { otherCauses, tablesToSample } from '../engine/rollout/trial.js';
import { type Item, itemSize, type Key } from '../map/attribute-value.js';
import type { Table } from '../map/entity.js';
import type { Rule } from '../map/rule.js';

const SAMPLE = { segments: 20, itemsEach: 100 };
/** At most 5,000 read units. */
const SMALL = { items: 50_000, bytes: 20 * 2 ** 20 };

export interface TableSample {
  readonly items: readonly Item[];
  readonly whole: boolean;
}

export class TableSamples {
  private readonly samples = new Map<Table, TableSample>();
  private readonly small = new Map<Table, readonly Item[] | undefined>();

  constructor(private readonly context: Context) {}

  async sampleOf(table: Table): Promise<TableSample> {
    const known = this.samples.get(table);
    if (known) return known;
    const { segments, itemsEach: limit } = SAMPLE;
    const pages = await concurrently(range(segments), 4, (segment) =>
      this.context.store.scan({ table, segment, segments, limit }),
    );
    const sample = { items: pages.flatMap(({ items }) => items), whole: pages.every(({ cursor }) => !cursor) };
    this.samples.set(table, sample);
    return sample;
  }

  /** Gives nothing if the table is too large. `count` is DynamoDB's, where it is known, and can spare the scan. */
  async allOf(table: Table, count = 0): Promise<readonly Item[] | undefined> {
    const sample = this.samples.get(table);
    if (sample?.whole) return sample.items;
    if (!this.small.has(table)) this.small.set(table, count > SMALL.items ? undefined : await this.scan(table));
    return this.small.get(table);
  }

  /** The signs of a mistaken map for which a trial would hold the rule. */
  async doubtsAbout(rule: Rule): Promise<string[]> {
    const sample = new Map<Table, readonly Item[]>();
    for (const table of tablesToSample(this.context, rule)) sample.set(table, (await this.sampleOf(table)).items);
    return otherCauses(this.context, rule, sample);
  }

  private async scan(table: Table): Promise<Item[] | undefined> {
    const { store, tuning } = this.context;
    const items: Item[] = [];
    let [bytes, cursor]: [number, Key | undefined] = [0, undefined];
    do {
      const page = await store.scan({ table, segment: 0, segments: 1, cursor, limit: tuning.scanPage });
      bytes += sumBy(page.items, itemSize);
      if (items.push(...page.items) > SMALL.items || bytes > SMALL.bytes) return undefined;
      cursor = page.cursor;
    } while (cursor);
    return items;
  }
}
