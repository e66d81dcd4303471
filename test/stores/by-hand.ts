/** What an application does with each store's own driver, with no help from the code under test. */

import { Client } from '@opensearch-project/opensearch';
import { Cluster, Valkey } from 'iovalkey';
import { BSON, MongoClient } from 'mongodb';
import { PASSWORD } from './servers.js';

export async function withValkey(url, use) {
  const node = { host: '127.0.0.1', port: Number(new URL(url).port) };
  const single = new Valkey({ ...node, password: PASSWORD });
  const clustered = (await single.info('cluster')).includes('cluster_enabled:1');
  const client = clustered ? new Cluster([node], { redisOptions: { password: PASSWORD } }) : single;
  try {
    await client.ping();
    return await use(client);
  } finally {
    for (const each of [single, client]) each.disconnect();
  }
}

export async function withMongodb(url, use) {
  const client = new MongoClient(url);
  return use(client.db()).finally(() => client.close());
}

export async function withOpensearch(url, use) {
  const client = new Client({ node: url, disablePrototypePoisoningProtection: true });
  return use(client).finally(() => client.close());
}

/**
 * All that the suite knows of a type of store:
 *
 * - `get` gives a document as JSON would have it, and `all` the keys that a query of everything finds.
 * - `put` writes a document as an application would, and `edit` sets some fields of one.
 * - `putNative` writes one with what DynamoDB has no type for, and `getNative` gives it exactly.
 * - `obstruct` makes the store refuse the text "secret" as the `count` of these places, and `drop` removes a region.
 * - `collections`: whether it has any. `anonymousDeletes`: whether it forgets who deleted, and on a restart that anyone did.
 */
export const BY_HAND = {
  valkey: (url) => ({
    collections: false,
    get: ({ key }) => withValkey(url, async (client) => ((await client.exists(key)) ? client.hgetall(key) : undefined)),
    put: ({ key }, fields) => withValkey(url, (client) => client.hset(key, fields)),
    all: ({ prefix }) =>
      withValkey(url, async (client) => {
        const found = await Promise.all((client.nodes?.('master') ?? [client]).map((node) => node.keys(`${prefix}*`)));
        return found.flat().sort();
      }),
    edit: ({ key }, fields) => withValkey(url, (client) => client.hset(key, fields)),
    putNative: ({ key }) =>
      withValkey(url, async (client) => {
        await client.hset(key, 'bytes', Buffer.from([0xff, 0xfe, 0]), 'name', 'theirs');
        await client.expire(key, 86_400);
      }),
    getNative: ({ key }) =>
      withValkey(url, async (client) => [await client.hgetallBuffer(key), Math.round((await client.ttl(key)) / 3600)]),
    obstruct: (...places) =>
      withValkey(url, (client) => Promise.all(places.map(({ key }) => client.set(key, "the application's")))),
    async drop(region) {
      const keys = await this.all(region);
      await withValkey(url, (client) => Promise.all(keys.map((key) => client.del(key))));
    },
  }),
  opensearch: (url) => ({
    collections: true,
    anonymousDeletes: true,
    get: ({ collection: index, key: id }) =>
      withOpensearch(url, async (client) => {
        const { body } = await client.mget({ index, body: { ids: [id] }, _source_excludes: '_fanout' });
        return body.docs[0]._source;
      }),
    create: ({ collection: index }, { settings, ...more } = {}) =>
      withOpensearch(url, async (client) => {
        if ((await client.indices.exists({ index })).body) return;
        await client.indices.create({ index, body: { settings: { gc_deletes: '1h', ...settings }, ...more } });
      }),
    async put(place, body, options) {
      await this.create(place);
      await withOpensearch(url, (client) => client.index({ index: place.collection, id: place.key, body, ...options }));
    },
    edit: ({ collection: index, key: id }, doc) =>
      withOpensearch(url, (client) => client.update({ index, id, body: { doc } })),
    putNative(place) {
      return this.put(place, '{"z":1.50,"a":1e2,"name":"theirs"}');
    },
    getNative: async ({ collection, key }) =>
      (await fetch(`${url}/${collection}/_source/${encodeURIComponent(key)}`)).text(),
    drop: ({ collection: index }) => withOpensearch(url, (client) => client.indices.delete({ index })),
    all: ({ collection: index }) =>
      withOpensearch(url, async (client) => {
        await client.indices.refresh({ index });
        return (await client.search({ index, size: 5000 })).body.hits.hits.map(({ _id }) => _id).sort();
      }),
    obstruct(place) {
      return this.create(place, { mappings: { properties: { count: { type: 'long' } } } });
    },
  }),
  mongodb: (url) => ({
    collections: true,
    get: ({ collection, key }) =>
      withMongodb(url, async (db) => {
        const found = await db.collection(collection).findOne({ _id: key }, { projection: { _id: 0 } });
        return found ? BSON.EJSON.serialize(found) : undefined;
      }),
    put: ({ collection, key }, fields) =>
      withMongodb(url, (db) => db.collection(collection).replaceOne({ _id: key }, fields, { upsert: true })),
    edit: ({ collection, key }, $set) =>
      withMongodb(url, (db) => db.collection(collection).updateOne({ _id: key }, { $set })),
    putNative(place) {
      const numbers = { long: BSON.Long.fromInt(1), double: new BSON.Double(1) };
      return this.put(place, { name: 'theirs', at: new Date(0), owner: new BSON.ObjectId(), ...numbers });
    },
    getNative: ({ collection, key }) =>
      withMongodb(url, async (db) => {
        const found = await db.collection(collection).findOne({ _id: key }, { promoteValues: false });
        return BSON.EJSON.stringify(found, { relaxed: false });
      }),
    drop: ({ collection }) => withMongodb(url, (db) => db.dropCollection(collection)),
    all: ({ collection }) => withMongodb(url, async (db) => (await db.collection(collection).distinct('_id')).sort()),
    obstruct: ({ collection }) =>
      withMongodb(url, (db) => db.createCollection(collection, { validator: { count: { $type: 'number' } } })),
  }),
};
