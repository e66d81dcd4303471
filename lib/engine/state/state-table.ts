import { attributeOf, type Item, type Key } from '../../map/attribute-value.js';
import { FanoutError } from '../../map/fanout-error.js';
import type { Table } from '../../map/fanout-map.js';
import { keyOf } from '../../map/key.js';
import type { Path } from '../../map/path.js';
import { RequestError } from '../cause.js';
import type { Context } from '../context.js';
import type { Clock } from '../ports.js';
import { asObserved, type Write } from '../write.js';

/** The service's own table. docs/formats.md describes its items. No table of a map can have this name. */
export const STATE_TABLE = {
  name: '',
  partitionKey: { name: 'pk', type: 'S' },
  sortKey: { name: 'sk', type: 'S' },
  separator: '#',
  ttl: 'expiresAt',
  indexes: new Map(),
} as const satisfies Table;

export const STATE_VERSION = { N: '1' } as const;

/** Twice as long as a dead letter lasts, so that a late replay still finds what it needs. */
const KEPT_DAYS = 28;

export function stateKey(partition: string, sort = '-'): Key {
  return { pk: { S: partition }, sk: { S: sort } };
}

export function stateItem(key: Key, attributes: Item = {}): Item {
  return { ...key, v: STATE_VERSION, ...attributes };
}

/** Deletes an item, on condition that it is as it was read at `pinned`. */
export function deletion(item: Item, ...pinned: Path[]): Write {
  const conditions = asObserved(STATE_TABLE, item, pinned);
  return { action: 'delete', table: STATE_TABLE, key: keyOf(STATE_TABLE, item), conditions };
}

export function expiry(clock: Clock, days = KEPT_DAYS): Item {
  return { [STATE_TABLE.ttl]: { N: String(Math.ceil(clock.now() / 1000) + days * 86_400) } };
}

export const textAt = (item: Item | undefined, name: string): string | undefined => read(item, name)?.S;
export const numberAt = (item: Item | undefined, name: string): string | undefined => read(item, name)?.N;
export const keyAt = (item: Item | undefined, name: string): Key | undefined => read(item, name)?.M;

/** Misreading what a later release stored could harm data, so it stops the work instead. */
function read(item: Item | undefined, name: string): Partial<{ S: string; N: string; M: Item }> | undefined {
  if (!item) return undefined;
  const version = attributeOf(item, 'v');
  if (version && 'N' in version && version.N === STATE_VERSION.N) return attributeOf(item, name) as object;
  throw new FanoutError('state.version', 'The state table holds an item of a later format. Upgrade dynamo-fanout.');
}

const MOST_TRIES = 20;

/** A small piece of JSON in the state table that is replaced whole, on condition of its nonce. */
export async function readDocument<T>({ store }: Context, key: Key): Promise<T | undefined> {
  return parse<T>(await store.get(STATE_TABLE, key));
}

/** All the items under one partition key. */
export async function readPartition({ store }: Context, partition: string): Promise<Item[]> {
  const items: Item[] = [];
  let cursor: Key | undefined;
  do {
    const page = await store.query({ table: STATE_TABLE, partition: { S: partition }, limit: 1000, cursor });
    items.push(...page.items);
    cursor = page.cursor;
  } while (cursor);
  return items;
}

/** All the documents under one partition key, by sort key. */
export async function readDocuments<T>(context: Context, partition: string): Promise<Map<string, T>> {
  const documents = new Map<string, T>();
  for (const item of await readPartition(context, partition)) {
    const [name, document] = [textAt(item, 'sk'), parse<T>(item)];
    if (name !== undefined && document !== undefined) documents.set(name, document);
  }
  return documents;
}

/** It may run several times, and may see its own result. Giving back what it was given writes nothing. */
export type Revision<T> = (current: T | undefined) => T | undefined;

export async function updateDocument<T>(
  { store, random }: Context,
  key: Key,
  change: Revision<T>,
  attributes: Item = {},
): Promise<T | undefined> {
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const stored = await store.get(STATE_TABLE, key);
    const next = change(parse<T>(stored));
    const json = JSON.stringify(next);
    if (next === undefined || json === textAt(stored, 'json')) return next;
    const item = stateItem(key, { json: { S: json }, nonce: { S: random.nonce() }, ...attributes });
    const conditions = asObserved(STATE_TABLE, stored, [['nonce']]);
    if (await store.write({ action: 'put', table: STATE_TABLE, key, item, conditions })) return next;
  }
  throw new RequestError('conflict', 'An item of the state table kept changing.');
}

export function parse<T>(item: Item | undefined): T | undefined {
  const json = textAt(item, 'json');
  return json === undefined ? undefined : (JSON.parse(json) as T);
}
