/** Reading many links at once gives what reading each would, for fewer units where they lie close together. */

import { marshall } from '@aws-sdk/util-dynamodb';
import { range, sortBy, sumBy } from 'es-toolkit';
import { expect, test } from 'vitest';
import { getLinks, linkKey } from '../../lib/engine/walk/links.js';
import { itemSize, readUnits } from '../../lib/map/attribute-value.js';
import { compileMap } from '../../lib/rules/index.js';
import { inMemory } from '../support/in-memory.js';
import { follow, followKey, timeline } from '../support/timeline.js';

const FOLLOWERS = 1000;

/** Ada's followers, with the keys of their links in the order in which those are stored. */
async function followed() {
  const follows = range(FOLLOWERS).map((n) => follow(n));
  const world = await inMemory(timeline(), follows);
  const map = compileMap(timeline());
  const { relation } = map.rules.get('timeline').edges;
  const [join] = relation.sourcesOf(marshall(follows[0]));
  const unsorted = range(FOLLOWERS).map((n) => linkKey(relation, join, marshall(followKey(n))));
  const { weather } = world.cloud;
  const { carry } = weather;

  async function read(keys) {
    let units = 0;
    weather.carry = async (request, effect) => {
      const reply = await carry(request, effect);
      units += request.name === 'query' ? readUnits(sumBy(reply.items, itemSize)) : reply.items.length;
      return reply;
    };
    const [found] = await Promise.all([getLinks(world.cloud.command(map), keys), world.wait(60)]);
    return { units, missing: keys.filter((key) => !found(key)) };
  }

  const lose = ({ pk, sk }) => world.state.remove({ pk: pk.S, sk: sk.S });
  return { keys: sortBy(unsorted, [({ sk }) => sk.S]), read, lose };
}

test.each([
  ['one run', (i) => i >= 300 && i < 400, 6],
  ['the runs of four workers', (i) => i % 250 < 25, 22],
  ['every fourth link, as on one of four shards', (i) => i < 400 && i % 4 === 0, 22],
  ['the last links', (i) => i >= 950, 4],
  ['links far apart, which waste one page', (i) => i % 50 === 0, 24],
  ['a few links', (i) => i < 5, 5],
])('%s', async (_name, wanted, mostUnits) => {
  const { keys, read, lose } = await followed();
  const some = keys.filter((_key, i) => wanted(i));
  const whole = await read(some.toReversed());
  expect(whole.missing).toEqual([]);
  expect(whole.units).toBeLessThanOrEqual(mostUnits);

  const lost = [some[0], some[2], some.at(-1)];
  lost.forEach(lose);
  expect((await read(some)).missing).toEqual(lost);
});
