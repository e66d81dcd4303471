import { expect, test } from 'vitest';
import { RequestError } from '../../lib/engine/contracts/cause.js';
import { compileMap } from '../../lib/rules/index.js';
import { Cloud } from './cloud/cloud.js';

const USER = { PK: { S: 'USER#1' }, name: { S: 'Ada' } };
const NOTE = { PK: { S: 'NOTE#1' }, userId: { S: '1' } };

/** A deployed cloud in which `interfere` sees each request first, and `send` carries it as usual. */
function deploy(options, interfere, items = [USER]) {
  const map = compileMap({
    tables: { app: { partitionKey: 'PK', indexes: { byUser: { partitionKey: 'owner', sortKey: 'editedAt' } } } },
    entities: { User: { key: { PK: 'USER#{userId}' } }, Note: { key: { PK: 'NOTE#{noteId}' } } },
    copies: { author: { from: 'User', to: 'Note', fields: { 'author.name': 'name' }, ...options } },
  });
  const cloud = new Cloud(map, { workers: 2 });
  const calm = cloud.weather;
  cloud.weather = { ...calm, carry: (request, effect) => interfere(request, () => calm.carry(request, effect)) };
  for (const item of items) cloud.database.seed('app', item);
  cloud.deploy(map);
  cloud.tick(map);
  return cloud;
}

test('a link that is written again after a lost reply gets a new nonce', async () => {
  const nonces = [];
  const cloud = deploy({}, async ({ name, writes }, send) => {
    const reply = await send();
    if (name === 'putState' && writes[0].item.copy && nonces.push(writes[0].item.nonce.S) === 1)
      throw new RequestError('unavailable', 'The reply was lost.');
    return reply;
  });
  await cloud.clock.run();
  cloud.database.store('app', NOTE, NOTE);
  await cloud.clock.run();
  expect(new Set(nonces).size).toBe(2);
});

test('an unwritable item reaches the DLQ even if its worker dies as the backfill ends', async () => {
  const dieOnEnding = async ({ from, writes }, send) => {
    const reply = await send();
    if (writes?.[0].item?.json?.S.includes('"status":"done"')) from.crash();
    return reply;
  };
  const cloud = deploy({}, dieOnEnding, [USER, { ...NOTE, author: { S: 'not a map' } }]);
  await cloud.clock.run();
  expect(cloud.queues.deadLetters.join()).toContain('NOTE#1');
});

test('a copy that moves within its index is checked, since a walk may have missed it', async () => {
  const cloud = deploy({ find: { index: 'byUser', partition: '{userId}' } }, (_request, send) => send());
  await cloud.clock.run();
  const missed = { ...NOTE, owner: { S: '1' }, editedAt: { S: '1' } };
  cloud.database.seed('app', missed);
  cloud.database.store('app', NOTE, { ...missed, editedAt: { S: '2' } });
  await cloud.clock.run();
  expect(cloud.database.table('app').get(NOTE).author).toEqual({ M: { name: USER.name } });
});

test('jobs do not multiply while their idempotency keys cannot be recorded', async () => {
  let scans = 0;
  const cloud = deploy({}, async ({ name }, send) => {
    if (name === 'putState') throw new RequestError('throttled', 'The state table is throttled.');
    if (name === 'scan') scans++;
    return send();
  });
  await cloud.clock.run();
  // One for the trial, and one for the backfill.
  expect([scans, cloud.queues.deadLetters]).toEqual([2, []]);
});
