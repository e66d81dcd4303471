import { RequestError } from '../../lib/engine/contracts/cause.js';
import type { Page } from '../../lib/engine/contracts/ports.js';
import { itemSize, type Key, readUnits, writeUnits } from '../../lib/map/attribute-value.js';
import type { Table } from '../../lib/map/entity.js';
import type { Cloud } from '../../test/simulation/cloud/cloud.js';
import type { Request } from '../../test/simulation/cloud/weather.js';
import { textOf } from '../blog.js';

const UNITS_PER_SECOND = { read: 3000, write: 1000 };

/** Throttles a request that would take a partition key past DynamoDB's limits within one second of the clock. */
export class PartitionLimits {
  throttled = 0;
  /** The most that one partition key was charged in a second. */
  readonly peak = { read: 0, write: 0 };
  readonly #spent = new Map<string, number>();
  #second = 0;

  constructor(private readonly cloud: Cloud) {}

  /** Does a request's `effect` if its partitions have room. A read is done first, since its cost is in what it finds. */
  admit<T>({ name, table, writes = [] }: Request, effect: () => T): T {
    for (const write of writes) {
      const units = writeUnits(this.#bytes(write.table, write.key));
      this.#charge('write', write.table, write.key, name === 'transact' ? 2 * units : units);
    }
    const result = effect();
    if (!table || (name !== 'get' && name !== 'query')) return result;
    const { items } = result as Page;
    const reads = name === 'get' ? items.map((item) => [item]) : [items];
    for (const read of reads) {
      const bytes = read.reduce((sum, item) => sum + this.#bytes(table, item), 0);
      if (read[0]) this.#charge('read', table, read[0], readUnits(bytes));
    }
    return result;
  }

  /** The whole item counts, however little of it is asked for. */
  #bytes(table: Table, key: Key): number {
    return itemSize(this.cloud.database.table(table.name).get(key) ?? key);
  }

  #charge(kind: 'read' | 'write', table: Table, key: Key, units: number): void {
    const second = Math.floor(this.cloud.clock.now() / 1000);
    if (second !== this.#second) this.#spent.clear();
    this.#second = second;
    const lane = `${kind} ${table.name} ${textOf(key, table.partitionKey.name)}`;
    const spent = (this.#spent.get(lane) ?? 0) + units;
    if (spent > UNITS_PER_SECOND[kind]) {
      this.throttled++;
      throw new RequestError('throttled', 'The partition is past its limit.');
    }
    this.#spent.set(lane, spent);
    this.peak[kind] = Math.max(this.peak[kind], spent);
  }
}
