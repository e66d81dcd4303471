import { expect, test } from 'vitest';
import { authorNames, blog, comment, user, userKey } from '../support/blog.js';
import { byHand, record } from '../support/by-hand.js';
import { seededWorld } from '../support/seeded-world.js';
import { bodiesOf, intercept, send } from '../support/staging.js';

const queriesIndex = ({ body }) => body.IndexName !== undefined;

function byIndex(find = {}, rule = {}) {
  const GSI1 = { partitionKey: 'GSI1PK', sortKey: 'GSI1SK', projection: 'KEYS_ONLY' };
  const sharded = { index: 'GSI1', partition: 'AUTHOR#{userId}#{@shard}', sortPrefix: 'COMMENT#', shards: 4 };
  return blog(
    { find: { ...sharded, ...find }, ...rule },
    { tables: { app: { ...blog().tables.app, indexes: { GSI1 } } } },
  );
}

const indexed = (count, GSI1SK = 'COMMENT#') =>
  Array.from({ length: count }, (_, i) =>
    comment(GSI1SK[0] + i, 'ada', 'A', { GSI1PK: `AUTHOR#ada#${i % 4}`, GSI1SK }),
  );

test.each([
  ['a rename', user('ada', 'B'), { B: 8 }],
  ['a cascade', undefined, {}],
])('%s reaches the copies that a lagging index hid, in one second pass', async (_, changed, names) => {
  const world = await seededWorld(byIndex({}, { onDelete: 'delete', graceSeconds: 0 }), [
    user('ada', 'A'),
    ...indexed(8),
  ]);
  const hand = await byHand(world);
  const queries = intercept(world, queriesIndex, ({ body }, count) => {
    if (count <= 4) body.ExpressionAttributeValues[':0'] = { S: 'a partition that holds nothing yet' };
  });
  await (changed ? world.put(changed) : world.remove(userKey('ada')));
  await hand.records(record(user('ada', 'A'), changed));
  expect([authorNames(await world.scan()), queries.length]).toEqual([{ A: 8 }, 4]);
  await hand.drain();
  expect([authorNames(await world.scan()), queries.length]).toEqual([names, 8]);
});

test('the second pass waits for settleSeconds', async () => {
  const world = await seededWorld(byIndex({ settleSeconds: 120 }), [user('ada', 'A')]);
  const hand = await byHand(world, { tuning: { longestDelaySeconds: 900 } });
  const sent = intercept(world, send);
  await hand.records(record(user('ada', 'old'), user('ada', 'A')));
  expect(sent.flatMap(({ body }) => body.Entries)).toMatchObject([{ DelaySeconds: 120 }]);
  expect(JSON.parse(bodiesOf(sent)[0]).work).toMatchObject({ kind: 'walk', secondPass: true });
});
