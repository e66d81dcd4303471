/** A mirror on the local stack with a real store, and the commands that operate it. */

import { expect, onTestFinished, test } from 'vitest';
import { openStore } from '../../lib/stores/open-store.js';
import { operate } from '../ops/operate.js';

export const source = (id, name) => ({ PK: `A#${id}`, SK: 'A', ...(name && { name }) });

const BARE = {
  tables: { app: { partitionKey: 'PK', sortKey: 'SK' } },
  entities: { A: { key: { PK: 'A#{id}', SK: 'A' } } },
};

/** At rest, with a mirror `names` into the test's region. */
export async function mirrorWorld({ type, server, region }, { items = [], options } = {}) {
  const { collection, prefix } = region;
  const names = { from: 'A', store: 'store', collection, key: `${prefix}{id}`, fields: { name: 'name' }, ...options };
  const store = await openStore(type, async () => server);
  onTestFinished(store.close);
  const config = { ...BARE, stores: { store: { type } }, mirrors: { names } };
  const world = await operate(config, { stores: new Map([['store', store]]) });
  await world.put(...items);
  await world.settled();
  const command = (name, ...flags) => {
    const checkpoints = name === 'audit' ? ['--checkpoints', world.path('kept'), '--grace', '0'] : [];
    return world.fanout(name, ...flags, ...checkpoints, '--store', `store=${server.url}`);
  };
  return {
    ...world,
    command,
    audit: (...flags) => command('audit', '--json', ...flags),
    causes: async () => [...new Set((await world.deadLetters()).map(({ cause }) => cause))],
    async removeMirror() {
      await world.deploy(BARE);
      await world.settled();
    },
  };
}

export function mirrorCases(the) {
  const { at } = the;

  test("a mirror leaves the application's document, and says so in a dead letter and in audit", async () => {
    await the.hand.put(at(1), { name: 'theirs' });
    const world = await mirrorWorld(the, { items: [source(1, 'Ada'), source(2, 'Bo')] });
    expect(await world.causes()).toEqual(['foreign-document']);
    expect(await world.audit('--fix')).toMatchObject({ status: 1, json: { fixed: 0, unfixed: 1 } });
    await world.remove(source(1));
    await world.settled();
    expect([await the.hand.get(at(1)), await the.hand.get(at(2))]).toEqual([{ name: 'theirs' }, { name: 'Bo' }]);
  });
}
