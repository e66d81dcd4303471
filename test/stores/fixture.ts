import { afterAll, beforeAll, beforeEach, expect } from 'vitest';
import { sameItem } from '../../lib/map/attribute-value.js';
import { openStore } from '../../lib/stores/open-store.js';
import { BY_HAND } from './by-hand.js';

/** Sixteen digits, so that tickets which differ in the last are told apart. */
export const TICKET = 1_798_000_000_000_001;

/** A write's result as a test states it. */
export const reasons = (results) => results.map((result) => result.reason ?? result);

/** Starts a server for the tests of this block, and gives each of them a region of its own there. */
export function storeFixture(type, start, { tls = false } = {}) {
  let count = 0;
  const at = (key) => ({ collection: the.region.collection, key: the.region.prefix + key });
  const the = {
    type,
    at,
    put: (key, ticket, name) => ({ place: at(key), ticket: TICKET + ticket, document: { name: { S: name } } }),
    remove: (key, ticket) => ({ place: at(key), ticket: TICKET + ticket }),
    write: async (...writes) => reasons(await the.store.write(writes)),
    snapshot: async (key) => (await the.store.read([at(key)], { snapshots: true }))[0].snapshot,
    async listed(region = the.region) {
      const keys = [];
      for await (const page of the.store.list(region)) keys.push(...page.map(({ key }) => key));
      return [...new Set(keys)].sort();
    },
    /** As the engine does: a store may be busy, or two transactions may meet. */
    async persistently(writes, settled = [true, false]) {
      await expect
        .poll(() => the.write(...writes), { timeout: 120_000 })
        .toSatisfy((results) => results.every((result) => settled.includes(result)));
    },
    async expectAsStored(writes) {
      const held = await the.store.read(writes.map(({ place }) => place));
      const differ = writes.filter(
        ({ place, document }, i) => !held[i] || !sameItem(held[i].document, the.store.asStored(place, document)),
      );
      expect(differ).toEqual([]);
    },
    /** The results of one write through another URL, or its failure. */
    async writeAt(url) {
      const store = await openStore(type, async () => ({ url }));
      return store
        .write([the.put('k', 1, 'a')])
        .catch((error) => error)
        .finally(store.close);
    },
  };
  beforeAll(async () => {
    the.server = await start();
    the.hand = BY_HAND[type](the.server.url);
    the.store = await openStore(type, async () => ({ url: tls ? the.server.tlsUrl : the.server.url }));
  });
  afterAll(async () => {
    await the.store?.close();
    await the.server?.stop();
  });
  beforeEach(() => {
    const name = `case${++count}`;
    the.region = { collection: the.hand.collections ? name : undefined, prefix: `${name}:`, members: false };
  });
  return the;
}
