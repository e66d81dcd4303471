/** The doubts that a rule's trial would have, drawn from a file of items. */

import { setImmediate } from 'node:timers/promises';
import type { Store } from '../engine/requests/store.js';
import { doubtsAbout } from '../engine/rollout/doubts.js';
import type { Item } from '../map/attribute-value.js';
import type { Table } from '../map/entity.js';
import type { FanoutMap } from '../map/fanout-map.js';
import { keyId, keyOf } from '../map/key.js';
import type { Rule } from '../map/rule.js';
import type { SampleKeeper } from '../rules/sample-keeper.js';

type Items = () => AsyncIterable<{ item: Item; table: Table }>;

/** For each rule, in their order. */
export function doubtsInFile(
  map: FanoutMap,
  rules: readonly Rule[],
  sample: SampleKeeper,
  read: Items,
): Promise<string[][]> {
  const store = { getAll: fileReader(read) };
  return Promise.all(rules.map((rule) => doubtsAbout({ map, store }, rule, sample.items)));
}

/** Answers all the reads that are asked for at one time from one pass over the file. */
function fileReader(read: Items): Store['getAll'] {
  let waiting: ((table: Table, id: string, item: Item) => void)[] = [];
  let pass: Promise<void> | undefined;
  async function readOnce(): Promise<void> {
    await setImmediate();
    const visitors = waiting;
    [waiting, pass] = [[], undefined];
    for await (const { item, table } of read()) {
      const id = keyId(keyOf(table, item));
      for (const visit of visitors) visit(table, id, item);
    }
  }
  return async (table, keys, trim = (item) => item) => {
    const [wanted, found] = [new Set(keys.map(keyId)), new Map<string, Item>()];
    waiting.push((of, id, item) => void (of === table && wanted.has(id) && found.set(id, trim(item))));
    pass ??= readOnce();
    await pass;
    return (key) => found.get(keyId(key));
  };
}
