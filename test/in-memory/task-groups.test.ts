import { range } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { setPaused } from '../../lib/engine/state/pause.js';
import { compileMap } from '../../lib/rules/index.js';
import { authorCopy, blog, comment, user, userKey } from '../support/blog.js';
import { inMemory } from '../support/in-memory.js';

const rules = (options = () => ({})) =>
  blog(
    {},
    {
      copies: Object.fromEntries(
        range(4).map((n) => [`r${n}`, { ...authorCopy, fields: { [`f${n}`]: 'name' }, ...options(n) }]),
      ),
    },
  );
const ann = user(1, 'Ann');
const named = (name, numbers = range(4)) => Object.fromEntries(numbers.map((n) => [`f${n}`, name]));
const rename = (world) => world.after(world.update(userKey(1), { name: 'Anna' }));

describe.each([
  ['live', 3, {}],
  ['through the queue', 60, { inlineItems: -1 }],
])('%s', (_, count, tuning) => {
  const notes = (rest) => range(count).map((i) => comment(i, '1', undefined, rest));

  test('four rules write a new item once, and once more for a rename', async () => {
    const world = await inMemory(rules(), [ann], { tuning });
    await world.after(world.put(...notes()));
    expect([world.writes(), world.metric('Written')]).toEqual([count, 4 * count]);
    await rename(world);
    expect(world.all('COMMENT#')).toMatchObject(Array(count).fill(named('Anna')));
    expect(world.writes()).toBe(2 * count);
  });

  test('four rules on one list, or in one new map, never refuse each other', async () => {
    const inList = (n) => ({ each: 'tagged', ref: { userId: 'id' }, fields: { [`by.f${n}`]: 'name' } });
    const world = await inMemory(rules(inList), [ann, ...notes({ tagged: [{ id: '1' }, { id: '2' }] })], { tuning });
    await rename(world);
    expect(world.all('COMMENT#').map(({ tagged }) => tagged)).toEqual(
      Array(count).fill([{ id: '1', by: named('Anna') }, { id: '2' }]),
    );
    expect([world.writes(), world.metric('Conflicts')]).toEqual([count, 0]);
  });

  test('a rule that observes, is paused or cannot write leaves the others to it', async () => {
    const odd = (n) => [{ mode: 'observe' }, {}, { fields: { 'text.by': 'name' } }][n];
    const world = await inMemory(rules(odd), [ann], { tuning });
    const pause = (paused) => setPaused(world.cloud.command(compileMap(rules(odd))), paused, 'r1');
    await Promise.all([pause(true), world.after()]);
    await world.wait(20);
    world.put(...notes({ text: 'no map' }));
    await world.wait(60);
    expect(world.all('COMMENT#')[0]).toEqual(notes({ text: 'no map', f3: 'Ann' })[0]);
    expect(world.deadLetters()).toMatchObject([{ work: { rule: 'r2' }, cause: 'parent-not-a-map' }]);
    await Promise.all([pause(false), world.after()]);
    expect(world.all('COMMENT#')).toMatchObject(Array(count).fill(named('Ann', [1, 3])));
  });
});

test('where the whole write is too large, each rule writes what it can', async () => {
  const world = await inMemory(rules(), [user(1, 'x'.repeat(150_000))]);
  await world.after(world.put(comment(1, '1')));
  expect(Object.keys(world.all('COMMENT#')[0]).filter((name) => /^f\d/.test(name))).toHaveLength(2);
  expect(world.deadLetters().map(({ cause }) => cause)).toEqual(['too-large', 'too-large']);
});
