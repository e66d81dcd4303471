/** Views that take over hand-kept items, through the real SDK and the commands. */

import { expect, test } from 'vitest';
import { operate } from './operate.js';

const user = (id) => ({ PK: `USER#${id}`, SK: '-', email: `${id}@example.com` });
const lookup = (id) => ({ PK: `EMAIL#${id}@example.com`, SK: '-', userId: id, verified: true });

const accounts = (views) => ({
  tables: { app: { partitionKey: 'PK', sortKey: 'SK' } },
  entities: {
    User: { key: { PK: 'USER#{userId}', SK: '-' } },
    Lookup: { key: { PK: 'EMAIL#{email}', SK: '-' } },
    Welcome: { key: { PK: 'WELCOME#{userId}', SK: '-' } },
  },
  views,
});

test('an unclaimed item goes only with --fix --orphans, and one that lost its marker goes with its source', async () => {
  const world = await operate(
    accounts({
      byEmail: { from: 'User', to: 'Lookup', fields: { userId: 'userId' }, existing: 'adopt' },
      welcome: { from: 'User', to: 'Welcome', once: true, onDelete: 'keep' },
    }),
  );
  const audit = (...args) =>
    world.fanout('audit', '--checkpoints', world.path('kept'), '--grace', '0', '--json', ...args);
  const keys = async () => (await world.scan()).map(({ PK }) => PK).sort();
  await world.put(lookup('ada'), lookup('gone'));
  await world.put(user('ada'));
  await world.settled();
  expect(await audit('--fix')).toMatchObject({ status: 1, json: { orphans: 1, fixed: 0, strays: [] } });
  expect(await audit('--fix', '--orphans', '--yes')).toMatchObject({ status: 0, json: { fixed: 1 } });
  expect(await keys()).toEqual(['EMAIL#ada@example.com', 'USER#ada', 'WELCOME#ada']);

  await world.put(lookup('ada'));
  await world.remove({ PK: 'USER#ada', SK: '-' });
  await world.settled();
  expect(await keys()).toEqual(['WELCOME#ada']);
});

test("an item whose key the view's ref cannot give is no orphan, and stays", async () => {
  const world = await operate(
    accounts({ byEmail: { from: 'User', to: 'Lookup', ref: { email: '{userId}@example.com' }, existing: 'adopt' } }),
  );
  const audit = (...args) =>
    world.fanout('audit', '--checkpoints', world.path('kept'), '--grace', '0', '--json', ...args);
  await world.put(lookup('gone'), { PK: 'EMAIL#mine', SK: '-' }, user('ada'));
  await world.settled();
  expect(await audit()).toMatchObject({ json: { orphans: 1, strays: [] } });
  await audit('--fix', '--orphans', '--yes');
  expect((await world.scan()).map(({ PK }) => PK).sort()).toEqual(['EMAIL#ada@example.com', 'EMAIL#mine', 'USER#ada']);
});
