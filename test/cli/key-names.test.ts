import { join } from 'node:path';
import { startLocal } from 'dynamo-fanout/testing';
import { range } from 'es-toolkit';
import { expect, onTestFinished, test, vi } from 'vitest';
import { loadMap } from '../../lib/files/load-map.js';
import { readItems } from '../../lib/files/read-items.js';
import { compileMap } from '../../lib/rules/index.js';
import { collect, fileWith, folderWith } from '../files/scratch.js';
import { fanout } from '../ops/operate.js';
import { blog, commentKey } from '../support/blog.js';
import { inMemory } from '../support/in-memory.js';
import { tableOf } from '../support/start-world.js';

async function draft(name, text, ...flags) {
  const file = join(folderWith({}), 'map.json');
  const run = await fanout('init', '--config', file, '--from-data', fileWith(name, text), ...flags);
  return { ...run, config: async () => (await loadMap(file)).config };
}

test.each([
  ['commas', 'seed.csv', 'pk,sk\nUSER#1,PROFILE\n', 'It has "pk"'],
  ['semicolons under a title', 'seed.csv', 'Users, all\npk;sk\nUSER#1;PROFILE\n', 'It has "pk"'],
  ['the sort key alone', 'seed.csv', 'PK,sk\nUSER#1,PROFILE\n', 'It has "sk"'],
  ['JSON', 'seed.json', '{"pk": "USER#1", "sk": "PROFILE"}', 'It has "pk"'],
])('a key in the wrong case is named: %s', async (_what, name, text, remark) => {
  await expect(startLocal(blog(), { seed: fileWith(name, text) })).rejects.toThrow(
    `${remark}, but names in DynamoDB are case-sensitive.`,
  );
});

test('init asks for --key where a header has no usual key, and then reads the file', async () => {
  const text = 'customer,at\nada,2024-01-01\nada,2024-01-02\n';
  expect((await draft('t.csv', text)).stderr).toContain('--key');
  expect((await draft('t.csv', text, '--key', 'Customer,at')).stderr).toContain('case-sensitive');
  const { tables } = await (await draft('t.csv', text, '--key', 'customer,at')).config();
  expect(tables.t).toMatchObject({ partitionKey: 'customer', sortKey: 'at' });
});

test.each(['PartitionKey;SortKey', 'Pk,Sk', 'ID,name'])(
  'init guesses the key of the header %s as it does in JSON',
  async (header) => {
    const { tables } = await (await draft('t.csv', `${header}\n${header.replace(/\w+/g, 'a')}\n`)).config();
    expect(tables.t.partitionKey).toBe(/\w+/.exec(header)[0]);
  },
);

test('a number that is guessed in a seed is a warning', async () => {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => undefined);
  onTestFinished(() => warn.mockRestore());
  const seed = fileWith('seed.csv', 'PK,SK,likes\nPOST#1,COMMENT#1,12\n');
  const local = await startLocal(blog(), { seed });
  onTestFinished(() => local.stop());
  expect((await tableOf(local.client, local.tables.app).get(commentKey(1))).likes).toBe(12);
  expect(warn).toHaveBeenCalledWith(expect.stringContaining('digits are read as numbers in "likes"'));
});

test.each([
  ['the key attribute itself', 'handle', (n) => ({ handle: `10.${n}/11${n}` })],
  ['a key with a label', 'userId', (n) => ({ userId: `USER#u${n}` })],
  ['an attribute that holds the whole key', 'userId', (n) => ({ PK: `USER#${n}`, userId: `USER#${n}` })],
])('no drafted placeholder hides %s', async (_what, attribute, itemOf) => {
  const items = range(15).map(itemOf);
  const lines = items.map((item) => JSON.stringify(item)).join('\n');
  const config = await (await draft('t.jsonl', lines, '--key', Object.keys(items[0])[0])).config();
  const [name] = Object.keys(config.entities);
  const copies = { own: { from: name, to: name, fields: { copied: attribute } } };
  const world = await inMemory({ ...config, copies }, items);
  expect(
    world
      .scan()
      .map(({ copied }) => copied)
      .sort(),
  ).toEqual(items.map((item) => item[attribute]).sort());
});

test('init leaves out a row without a key, and says where it is', async () => {
  const run = await draft('t.csv', 'PK,SK,n\nUSER#1,PROFILE,1\nUSER#2,PROFILE,2\nTotal,,3\n');
  expect(run.stderr).toMatch(/t\.csv:4: 1 item .*lacks a key attribute/);
  expect(Object.keys((await run.config()).entities)).toHaveLength(1);
});

test.each([
  ['PK;n\na;1.200\n', { S: '1.200' }, /may be thousands/],
  ['PK;n (N)\na;1.200\n', { N: '1.2' }, /^$/],
  ['PK,n\na,1.200\n', { N: '1.2' }, /read as numbers/],
])('a dot that may mark thousands is not guessed at: %j', async (text, n, said) => {
  const messages = [];
  const tables = [...compileMap(blog()).tables.values()];
  const [{ item }] = await collect(readItems(fileWith('t.csv', text), ({ message }) => messages.push(message), tables));
  expect(item.n).toEqual(n);
  expect(messages.join()).toMatch(said);
});
