import { BatchWriteItemCommand, type DynamoDBClient, type WriteRequest } from '@aws-sdk/client-dynamodb';
import { chunk } from 'es-toolkit';
import pMap from 'p-map';
import { toSdkItem } from '../../lib/aws/requests.js';
import type { Database } from '../../lib/engine/contracts/ports.js';
import type { Item, Key } from '../../lib/map/attribute-value.js';
import type { Table } from '../../lib/map/entity.js';
import { TABLE } from '../blog.js';

/** The application: it writes its table, and reads it to see whether a contender did its work. */
export class Application {
  constructor(
    private readonly client: DynamoDBClient,
    private readonly database: Database,
    private readonly table: Table,
  ) {}

  put(items: readonly Item[]): Promise<void> {
    return this.#write(items.map((item) => ({ PutRequest: { Item: toSdkItem(item) } })));
  }

  remove(keys: readonly Key[]): Promise<void> {
    return this.#write(keys.map((key) => ({ DeleteRequest: { Key: toSdkItem(key) } })));
  }

  /** At most 100. */
  async get(keys: readonly Key[]): Promise<Item[]> {
    const { items, unprocessed } = await this.database.get(this.table, keys);
    if (unprocessed.length > 0) throw new Error('A batch was not read whole.');
    return items;
  }

  async *scan(): AsyncGenerator<Item> {
    let cursor: Key | undefined;
    do {
      const page = await this.database.scan({ table: this.table, segment: 0, segments: 1, limit: 5000, cursor });
      yield* page.items;
      cursor = page.cursor;
    } while (cursor);
  }

  async #write(requests: WriteRequest[]): Promise<void> {
    const send = async (batch: WriteRequest[]): Promise<void> => {
      const reply = await this.client.send(new BatchWriteItemCommand({ RequestItems: { [TABLE]: batch } }));
      if (reply.UnprocessedItems?.[TABLE]?.length) throw new Error('A batch was not written whole.');
    };
    await pMap(chunk(requests, 25), send, { concurrency: 8 });
  }
}
