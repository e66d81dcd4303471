import { CreateTableCommand, PutItemCommand, waitUntilTableExists } from '@aws-sdk/client-dynamodb';
import { expect, test } from 'vitest';
import { diffMaps } from '../../lib/ops/diff.js';
import { authorCopy, blog, comment, commentKey, comments, user } from '../support/blog.js';
import { COPY, deployed, mapWith } from '../support/deployments.js';
import { blogWith, byName, everyKind, written } from './maps.js';
import { fanout, operate } from './operate.js';

const NONE = { backfill: 'none', risks: [] };
const REMOVED = { rule: 'author', change: 'removed', risks: [expect.stringContaining('fanout cleanup')] };
const LOST = { change: 'new', risks: expect.arrayContaining([expect.stringContaining('seems to be "author"')]) };

test.each([
  ['a default that is spelt out', { copies: { author: { ...COPY, mode: 'write' } } }, []],
  ['a removal', {}, [REMOVED]],
  [
    'a rename',
    { copies: { writer: { ...COPY, formerly: 'author' } } },
    [{ rule: 'writer', change: 'renamed', was: 'author', ...NONE }],
  ],
  ['a rename without formerly', { copies: { writer: COPY } }, [LOST, REMOVED]],
  [
    'a new event rule',
    { copies: { author: COPY }, events: { changed: { from: 'User' } } },
    [{ rule: 'changed', change: 'new', ...NONE }],
  ],
])('diff of %s', async (_, rules, changes) => {
  const world = await deployed({ copies: { author: COPY } }, []);
  const diff = await world.command((context) =>
    diffMaps(world.map(), { context: { ...context, map: mapWith(rules) }, resources: { tables: {} } }),
  );
  expect(diff).toMatchObject({ changes, differs: changes.length > 0 });
});

test('diff says what each backfill would write and remove, and writes nothing itself', async () => {
  const world = await operate(blog());
  await world.put(user('ada', 'Ada', { nick: 'A' }), user('bob', 'Bob'), ...comments(3, 'ada'), comment(9, 'bob'));
  await world.settled();
  const diff = (map, ...flags) => world.fanout('diff', '--config', world.save('next.json', map), ...flags);
  const operations = new Set();
  world.emulator.intercept = ({ caller, operation }) => void (caller === 'command' && operations.add(operation));
  expect(await diff(blog())).toMatchObject({ status: 0, stdout: 'The map is as deployed.\n', stderr: '' });

  const more = await diff(everyKind(), '--json', '--fail-on', 'risk');
  expect(more).toMatchObject({ status: 0, json: { differs: true, unchanged: ['commentAuthor'], writes: 4 } });
  expect(more.json.changes.map(({ rule, change }) => [rule, change])).toEqual([
    ['byName', 'new'],
    ['written', 'new'],
  ]);
  expect((await diff(blogWith({ copies: blog().copies, views: { byName } }))).status).toBe(1);
  const observing = blogWith({ copies: blog().copies, aggregates: { written: { ...written, mode: 'observe' } } });
  expect((await diff(observing, '--json')).json.writes).toBe(0);
  const watching = blog({ fields: { authorName: 'nick' }, mode: 'observe' });
  expect((await diff(watching, '--json')).json).toMatchObject({ writes: 0, removals: 0, risky: false });

  const nick = await diff(blog({ fields: { authorName: 'nick' } }), '--fail-on', 'risk');
  expect(nick.status).toBe(1);
  expect(nick.stdout).toContain(
    'changed  commentAuthor (fields). It is backfilled.\n  Risk: Its backfill would remove',
  );
  expect(nick.stdout).toMatch(/ITEMS +WRITES +UPDATED +REMOVALS.*\ncommentAuthor +6 +4 +4 +1 /);
  expect([...operations].filter((name) => !/Get|Query|Scan|Describe/.test(name))).toEqual([]);
});

test('a rule on a table that the deployment lacks is estimated once --table names it', async () => {
  const world = await operate(blogWith());
  await world.put(user('ada', 'Ada'));
  const [client, TableName] = [world.clients.dynamodb, 'orders-live'];
  const schema = {
    KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }],
    AttributeDefinitions: [{ AttributeName: 'id', AttributeType: 'S' }],
  };
  await client.send(new CreateTableCommand({ TableName, BillingMode: 'PAY_PER_REQUEST', ...schema }));
  await waitUntilTableExists({ client, minDelay: 0.05, maxDelay: 0.1, maxWaitTime: 30 }, { TableName });
  await client.send(new PutItemCommand({ TableName, Item: { id: { S: '1' }, userId: { S: 'ada' } } }));
  const map = world.save('next.json', {
    tables: { app: blog().tables.app, orders: { partitionKey: 'id' } },
    entities: {
      User: { ...blog().entities.User, table: 'app' },
      Order: { table: 'orders', key: { id: '{orderId}' } },
    },
    copies: { buyer: { from: 'User', to: 'Order', fields: { buyerName: 'name' } } },
  });
  const diff = (...flags) => world.fanout('diff', '--config', map, '--fail-on', 'risk', '--json', ...flags);

  expect(await diff()).toMatchObject({
    status: 1,
    json: { changes: [{ rule: 'buyer', risks: [expect.stringContaining('pass --table orders=NAME')] }] },
  });
  expect(await diff('--table', `orders=${TableName}`)).toMatchObject({
    status: 0,
    json: { writes: 1, sections: ['tables'], changes: [{ rule: 'buyer', risks: [] }] },
  });
  expect((await diff('--table', `order=${TableName}`)).json.error.message).toContain('"order"');
  expect((await diff('--table', 'orders=orders-lvie')).json.error.message).toContain('orders-lvie');
});

test('explain tries the local map on a table, with no deployment', async () => {
  const world = await operate(blogWith());
  await world.put(user('ada', 'Ada'), comment(1, 'ada', 'Old'));
  const map = world.save('next.json', blogWith({ copies: { authorCopy }, aggregates: { written } }));
  const flags = ['--config', map, '--table', `app=${world.stack.resources.tables.app}`, '--deployment', world.file];
  const copy = await fanout('explain', JSON.stringify(commentKey(1)), ...flags, '--table', 'app');
  expect(copy.status).toBe(1);
  expect(copy.stdout).toContain('As a copy: stale at authorName');
  expect(copy.stdout).not.toMatch(/no link|backfill/);

  const source = await fanout('explain', JSON.stringify(user('ada', 'Ada')), ...flags, '--json');
  expect(source).toMatchObject({ status: 1, json: { dryRun: true, stale: 2 } });
  expect(source.json.rules.authorCopy.copies).toMatchObject([{ key: commentKey(1), status: 'stale' }]);
  expect(source.json.rules.written.own).toMatchObject([{ role: 'parent', paths: ['comments'] }]);
});
