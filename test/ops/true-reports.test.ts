/** Each figure and verdict of a report is held against what the table holds. */

import { range } from 'es-toolkit';
import { expect, test } from 'vitest';
import { blog, comment, commentKey, comments, user, userKey } from '../support/blog.js';
import { writeTo } from '../support/staging.js';
import { entryKey, follow, post, postKey, timeline } from '../support/timeline.js';
import { blogWith, byName, everyKind, nameKey, written } from './maps.js';
import { operate, spawnFanout } from './operate.js';

const audit = (world, ...args) => world.fanout('audit', '--checkpoints', world.path('kept'), '--grace', '0', ...args);
const explain = (world, key, ...args) => world.fanout('explain', JSON.stringify(key), ...args);
const under = (world, map) => ['--table', world.name, '--config', world.save('map.json', map)];

async function tableWith(items) {
  const world = await operate(blogWith());
  await world.behindItsBack(() => world.put(...items));
  return world;
}

/** Each user has one comment, and the first `stale` of them a wrong count. */
const counted = (users, stale) =>
  range(users).flatMap((i) => [user(i, `N${i}`, { comments: i < stale ? 5 : 1 }), comment(i, String(i))]);

test('an estimate counts the stale parents of a new aggregate, in either mode, and the backfill writes as many', async () => {
  const world = await tableWith(counted(100, 9));
  const map = (mode) => blogWith({ aggregates: { written: { ...written, mode } } });
  const estimate = (mode, ...flags) => world.fanout('backfill', '--estimate', ...under(world, map(mode)), ...flags);
  expect((await estimate('write', '--json')).json).toMatchObject({ items: 200, writes: 9, replaced: 9 });
  expect((await estimate('observe', '--json')).json.rules.written).toMatchObject({
    writes: 0,
    inWriteMode: { writes: 9 },
  });
  expect((await estimate('observe')).stdout).toContain("In mode 'write' it would write 9 items");

  world.emulator.meter.reset();
  await world.deploy(map('write'));
  await world.settled();
  expect(world.usage().tables[world.name].writes).toBe(9);
});

test('an estimate adds up the children that its sample missed', async () => {
  const world = await tableWith([user('ada', 'Ada', { comments: 2400 }), ...comments(2400, 'ada')]);
  await world.put(...range(100).map((i) => user(i, 'N', { comments: 0 })));
  const { json } = await world.fanout(
    'backfill',
    '--estimate',
    '--json',
    ...under(world, blogWith({ aggregates: { written } })),
  );
  expect(json).toMatchObject({ writes: 0, uncompared: 0 });
});

test('an estimate counts a stale view once, though two passes meet it', async () => {
  const world = await operate(blogWith({ views: { byName } }));
  await world.put(user('ada', 'Ada'));
  await world.behindItsBack(() => world.update(nameKey('Ada'), { userId: 'other' }));
  expect((await world.fanout('backfill', '--estimate', '--json')).json).toMatchObject({ items: 2, writes: 1 });
});

test('a missing entry, view or parent is called missing, and one too many is said to have to go', async () => {
  const feed = await operate(timeline());
  await feed.put(post(1), post(2), follow('bob'));
  await feed.behindItsBack(async () => {
    await feed.remove(entryKey('bob', 1));
    await feed.update(postKey(2), { status: 'draft' });
  });
  const { stdout } = await audit(feed);
  expect(stdout).toContain(`${JSON.stringify(entryKey('bob', 1))} stale: it is missing`);
  expect(stdout).toContain(`${JSON.stringify(entryKey('bob', 2))} stale: it should have been deleted`);

  const world = await tableWith([user('ada', 'Ada', { comments: 0 }), comment(1, 'bob')]);
  const map = blogWith({ views: { byName }, aggregates: { written: { ...written, create: true } } });
  const dry = await audit(world, ...under(world, map));
  for (const key of [nameKey('Ada'), userKey('bob')])
    expect(dry.stdout).toContain(`${JSON.stringify(key)} stale: it is missing`);
});

test('explain takes --table as audit does, and a dry run finds a stale count from the parent or a child', async () => {
  const world = await tableWith(counted(2, 1));
  const flags = under(world, blogWith({ aggregates: { written } }));
  const env = {
    AWS_ENDPOINT_URL: world.stack.endpoint,
    AWS_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: 'command',
    AWS_SECRET_ACCESS_KEY: 'x',
  };
  const run = (key) => spawnFanout(['explain', JSON.stringify(key), ...flags], { env, cwd: world.path('') }).ended;
  expect(await run(userKey(0))).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('As a parent: stale at comments'),
  });
  expect(await run(commentKey(0))).toMatchObject({ status: 1, stdout: expect.stringContaining('stale at comments') });
  expect(await run(userKey(1))).toMatchObject({ status: 0, stdout: expect.stringContaining('As a parent: right') });
});

test("an audit and a backfill count each of the application's items once, and none of the service's own", async () => {
  const world = await tableWith(counted(2, 0));
  await world.deploy(blogWith({ copies: blog().copies, aggregates: { written } }));
  await world.settled();
  expect((await audit(world)).stdout).toContain('Scanned 4 items for 2 rules.');
  for (const args of [['status'], ['backfill', '--wait']])
    expect((await world.fanout(...args)).stdout).toMatch(/written .*done .* ago, 4 items scanned/);
  expect((await world.fanout('backfill', '--estimate')).stdout).toMatch(/written +4 +0 /);
});

test('for a map of 128 rules an audit begins with what is wrong, says each thing once, and fits on a screen', async () => {
  const named = (prefix, count, rule) => Object.fromEntries(range(count).map((i) => [`${prefix}${i}`, rule(i)]));
  const entities = {
    ...blogWith().entities,
    ...named('Idle', 56, (i) => ({ key: { PK: 'USER#{userId}', SK: `IDLE${i}#{id}` } })),
    ...named('View', 12, (i) => ({ key: { PK: `V${i}#{name}`, SK: 'V' } })),
  };
  const copies = {
    ...named('idle', 56, (i) => ({ from: 'User', to: `Idle${i}`, fields: { name: 'name' } })),
    ...named('copy', 60, (i) => ({ ...blog().copies.commentAuthor, fields: { [`name${i}`]: 'name' } })),
  };
  const views = named('view', 12, (i) => ({ from: 'User', to: `View${i}`, fields: { userId: 'userId' } }));
  const right = comment(
    1,
    'ada',
    undefined,
    named('name', 60, () => 'Ada'),
  );
  const world = await tableWith([user('ada', 'Ada'), { ...right, name59: 'Old' }, comment(2, 'gone')]);
  await world.put(...range(12).map((i) => ({ PK: `V${i}#Nobody`, SK: 'V' })));

  const { status, stdout } = await audit(world, ...under(world, blogWith({ entities, copies, views })));
  const lines = stdout.trimEnd().split('\n');
  expect(status).toBe(1);
  expect(lines[0]).toMatch(/^13 items are not right\./);
  expect(lines.length).toBeLessThanOrEqual(30);
  expect(stdout).toMatch(/^copy59 +2 +1 /m);
  expect(stdout).toContain('No drift under the other 115 rules.');
  expect(lines.filter((line) => line.includes('No item matched'))).toEqual([expect.stringContaining('and 53 more')]);
  expect(lines.filter((line) => line.includes('COMMENT#2'))).toHaveLength(1);
});

const FIXES = {
  'a copy': [
    blog(),
    [user('ada', 'Ada'), comment(1, 'ada')],
    (world) => world.update(commentKey(1), { authorName: 'X' }),
  ],
  'a view': [blogWith({ views: { byName } }), [user('ada', 'Ada')], (world) => world.remove(nameKey('Ada'))],
  'a total': [
    everyKind(),
    [user('ada', 'Ada'), comment(1, 'ada')],
    (world) => world.update(userKey('ada'), { comments: 9 }),
  ],
  "a feed's entry": [timeline(), [post(1), follow('bob')], (world) => world.remove(entryKey('bob', 1))],
};

test.each(Object.entries(FIXES))(
  '%s is called fixed only once it has been read back right',
  async (_, [map, items, spoil]) => {
    const world = await operate(map);
    await world.put(...items);
    await world.settled();
    await world.stack.handlers.stop();
    await spoil(world);
    // Another writer undoes each write before the command's next request.
    let written = false;
    world.emulator.intercept = async (request) => {
      if (request.caller !== 'command') return;
      if (written) await spoil(world);
      written = writeTo(world)(request);
    };
    const undone = await audit(world, '--fix');
    expect([undone.status, undone.stdout]).toEqual([1, expect.stringContaining('still-wrong')]);
    expect(undone.stdout).not.toContain('Fixed');

    world.emulator.intercept = undefined;
    expect(await audit(world, '--fix')).toMatchObject({ status: 0, stdout: expect.stringMatching(/^Fixed 1 item\./) });
    expect((await audit(world)).status).toBe(0);
  },
);

test('an audit or an explanation that leaves a mirror out says so, and does not exit 0', async () => {
  const profile = { from: 'User', store: 'cache', key: 'user:{userId}', fields: { name: 'name' } };
  const world = await tableWith([user('ada', 'Ada'), comment(1, 'ada', 'Ada')]);
  const flags = under(world, { ...blog(), stores: { cache: { type: 'valkey' } }, mirrors: { profile } });
  for (const { status, stdout } of [
    await audit(world, ...flags),
    await explain(world, userKey('ada'), '--table', `app=${world.name}`, ...flags.slice(2)),
  ]) {
    expect([status, stdout]).toEqual([1, expect.stringContaining('To look at profile, pass --store cache=URL.')]);
    expect(stdout).not.toContain('No drift');
  }
  expect((await audit(world, ...flags, '--rule', 'commentAuthor')).status).toBe(0);
});

test('a rule is not called held for a path that holds only another rule', async () => {
  const world = await tableWith([user('ada', 'Ada', { comments: 9 })]);
  const { json } = await audit(world, '--json', ...under(world, everyKind()));
  expect([json.rules.written.held.length > 0, json.rules.commentAuthor.held]).toEqual([true, []]);
});

test('an orphan that each of many views could claim is one row and one example', async () => {
  const kinds = range(10).map((i) => [`Kind${i}`, { key: { PK: `KIND${i}#{id}`, SK: 'K' } }]);
  const views = kinds.map(([from]) => [`by${from}`, { from, to: 'UserByName', existing: 'adopt' }]);
  const entities = { ...blogWith().entities, ...Object.fromEntries(kinds) };
  const world = await operate(blogWith({ entities, views: Object.fromEntries(views) }));
  await world.put(nameKey('Nobody'), ...range(10).map((i) => ({ PK: `KIND${i}#1`, SK: 'K', name: `N${i}` })));
  await world.settled();
  const { stdout } = await audit(world);
  expect(stdout).toMatch(/^1 item is not right\./);
  expect(stdout.match(/^ *byKind.*/gm)).toEqual([
    expect.stringMatching(/^byKind0 and 9 more, each +2 +0 +1 /),
    expect.stringContaining('orphan: no source claims it'),
  ]);
});

test('where the children are too many to add up, neither an estimate nor explain passes a guess for a result', async () => {
  const large = range(60).map((i) => comment(`large${i}`, '0', undefined, { text: 'x'.repeat(390_000) }));
  const world = await tableWith([...counted(200, 0), ...large]);
  const map = blogWith({ aggregates: { written } });
  const { json } = await world.fanout('backfill', '--estimate', '--json', ...under(world, map));
  expect([json.writes, json.uncompared > 100]).toEqual([0, true]);
  expect(await world.fanout('diff', '--fail-on', 'risk', '--config', world.save('map.json', map))).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('A sample cannot add up their children'),
  });
  expect(await explain(world, userKey(1), ...under(world, map), '--table', `app=${world.name}`)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('It was not checked'),
  });
});
