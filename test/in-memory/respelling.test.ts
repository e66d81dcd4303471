import { describe, expect, test } from 'vitest';
import { readRuleState } from '../../lib/engine/state/rule-state.js';
import { diffMaps } from '../../lib/ops/diff.js';
import { compileMap } from '../../lib/rules/index.js';
import { blog, comment, user, userKey } from '../support/blog.js';
import { inMemory } from '../support/in-memory.js';

const CASCADE = { onDelete: 'delete', graceSeconds: 600 };
const written = blog({ ...CASCADE, while: { state: { not: 'kept' } } });
const RESPELT = { ...CASCADE, while: "state != 'kept'", find: 'links' };
const respelt = blog(RESPELT);
const items = [user('ada', 'Ada'), comment(1, 'ada'), user('bob', 'Bob'), comment(2, 'bob')];

const stateItem = (world) => world.state.get({ pk: 'rules', sk: 'commentAuthor' });
const stateOf = (world) => JSON.parse(stateItem(world).json);

/** The first release stored no meaning. */
async function asReleased(world) {
  const { meaning: _, ...state } = stateOf(world);
  await world.after(world.state.put({ ...stateItem(world), json: JSON.stringify(state) }));
}

describe.each([
  ['this release', () => undefined],
  ['an earlier release', asReleased],
])('a rule that %s adopted, and that is respelt', (_release, prepare) => {
  async function running() {
    const world = await inMemory(written, items);
    await prepare(world);
    await world.wait(100);
    return world;
  }

  test('gets no backfill and no trial, and is stored under its new spelling', async () => {
    const world = await running();
    const { backfill, since } = stateOf(world);
    await world.switchTo(respelt);
    const { fingerprint, reach } = compileMap(respelt).rules.get('commentAuthor');
    expect(stateOf(world)).toMatchObject({ fingerprint, reach, backfill, since });
    expect(stateOf(world).rollout).toBeUndefined();
    await world.switchTo(written);
    expect(stateOf(world)).toMatchObject({ backfill, since });
  });

  test('is current for a command before the first tick', async () => {
    const world = await running();
    const map = compileMap(respelt);
    const reading = readRuleState(world.cloud.command(map), 'commentAuthor');
    await world.after();
    expect((await reading).fingerprint).toBe(map.rules.get('commentAuthor').fingerprint);
  });

  test('is unchanged for diff', async () => {
    const world = await running();
    const diffing = diffMaps(compileMap(written), { context: world.cloud.command(compileMap(respelt)) });
    await world.after();
    expect(await diffing).toMatchObject({ differs: false, unchanged: ['commentAuthor'] });
  });

  test.each([
    ['after the tick', (world) => world.switchTo(respelt)],
    ['before the tick', (world) => world.after(world.cloud.deploy(compileMap(respelt)))],
  ])('ends a cascade whose grace runs out %s', async (_when, deploy) => {
    const world = await running();
    world.remove(userKey('ada'));
    await world.wait(60);
    expect(world.all('COMMENT#')).toHaveLength(2);
    await deploy(world);
    expect(world.all('COMMENT#')).toEqual([comment(2, 'bob', 'Bob')]);
  });

  test('and given another field too, is backfilled and keeps its cascade', async () => {
    const world = await running();
    world.remove(userKey('ada'));
    await world.wait(60);
    await world.switchTo(blog({ ...RESPELT, fields: { authorName: 'name', by: 'name' } }));
    expect(world.all('COMMENT#')).toEqual([comment(2, 'bob', 'Bob', { by: 'Bob' })]);
  });
});
