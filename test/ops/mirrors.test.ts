import { expect, test } from 'vitest';
import { blog, user } from '../support/blog.js';
import { operate } from './operate.js';

test('without its store, a mirror keeps its work, the commands say what they need, and no URL is repeated', async () => {
  const profile = { from: 'User', store: 'cache', key: 'user:{userId}', fields: { name: 'name' } };
  const world = await operate({ ...blog(), stores: { cache: { type: 'valkey' } }, mirrors: { profile } });
  const marker = { v: 1, rule: 'gone', source: { PK: 'A', SK: 'A' }, key: { PK: 'X', SK: 'X' } };
  await world.put(user('ada', 'Ada'), { PK: 'X', SK: 'X', _fanout: marker });
  await world.settled();
  expect(world.logs).toContainEqual({
    level: 'error',
    message: expect.stringMatching(/cache has no URL.*--store cache=URL/),
  });
  expect((await world.fanout('status')).stdout).toMatch(/Queued for cache: [1-9]/);

  const audit = (...flags) => world.fanout('audit', '--checkpoints', world.path('kept'), ...flags);
  expect(await audit()).toMatchObject({
    stdout: expect.stringMatching(/To look at profile, pass --store cache=URL\..*Left behind by gone/s),
  });
  const refusals = {
    '--rule profile': 'To look at profile, pass --store cache=URL.',
    '--store valkey://:hunter2@127.0.0.1': `takes a store's name, "=" and its URL`,
    '--store cahce=valkey://:hunter2@127.0.0.1': 'No mirror writes to a store "cahce"',
    '--store cache=mongodb://ann:hunter2@127.0.0.1/app': 'The URL must begin with valkey://',
    '--store cache=valkey://:hunter2/@127.0.0.1': 'must be percent-encoded',
  };
  for (const [flags, message] of Object.entries(refusals)) {
    const { status, stderr } = await audit(...flags.split(' '));
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stderr).not.toContain('hunter2');
  }
});
