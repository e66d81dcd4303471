import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { findMapFile, loadMap } from '../../lib/files/load-map.js';
import { expectRefusal, fileWith, folderWith, SAVED } from './scratch.js';

const CONFIG = { tables: { app: { partitionKey: 'PK' } }, entities: { Café: { key: { PK: 'CAFÉ#{id}' } } } };
const JSON_TEXT = JSON.stringify(CONFIG, null, 2);
const esm = (config) => `import { defineConfig } from 'dynamo-fanout';\nexport default defineConfig(${config});\n`;
const cjs = `module.exports = require('dynamo-fanout').defineConfig(${JSON_TEXT});`;
const YAML_TEXT = `# The map
tables:
  app: { partitionKey: PK }  # one table
entities:
  Café:
    key:
      PK: CAFÉ#{id}
`;
const configIn = async (name, content) => (await loadMap(fileWith(name, content))).config;

describe('a map file', () => {
  describe.each([
    ['m.ts', `type Unused = number;\n${esm(JSON_TEXT)}`],
    ['m.json', `// The map\n${JSON_TEXT.replace('"PK"\n', '"PK", /* one table */\n')}`],
    ['m.yaml', YAML_TEXT],
  ])('%s', (name, text) => {
    it.each(SAVED)('gives the same map when saved with %s', async (_how, save) => {
      expect(await configIn(name, save(text))).toEqual(CONFIG);
    });
  });

  it.each([
    ['m.ts', 'module', esm(JSON_TEXT)],
    ['m.ts', 'commonjs', esm(JSON_TEXT)],
    ['m.mts', 'commonjs', esm(`await Promise.resolve(${JSON_TEXT})`)],
    ['m.js', 'module', esm(JSON_TEXT)],
    ['m.js', 'commonjs', cjs],
    ['m.mjs', 'commonjs', esm(JSON_TEXT)],
    ['m.cjs', 'module', cjs],
  ])('%s finds the running package in a %s project, not an installed one', async (name, type, text) => {
    const folder = folderWith({
      'package.json': JSON.stringify({ type }),
      'node_modules/dynamo-fanout/index.js': 'throw new Error("another version")',
      [name]: text,
    });
    expect((await loadMap(join(folder, name))).config).toEqual(CONFIG);
  });

  it.each(['ts', 'mjs'])('may import a neighbour in .%s that imports the package', async (extension) => {
    const folder = folderWith({
      'm.ts': `export { default } from './part.${extension}';`,
      [`part.${extension}`]: esm(JSON_TEXT),
    });
    expect((await loadMap(join(folder, 'm.ts'))).config).toEqual(CONFIG);
  });

  it.each([
    ['m.json', JSON_TEXT],
    ['m.yml', YAML_TEXT],
  ])('%s keeps the name __proto__', async (name, text) => {
    const { entities } = await loadMap(fileWith(name, text.replace('Café', '__proto__')));
    expect([...entities.keys()]).toEqual(['__proto__']);
  });

  it('may hold a no-break space in its text', async () => {
    const { entities } = await configIn('m.yaml', YAML_TEXT.replace('CAFÉ#', 'CAFÉ:\u00a0'));
    expect(entities.Café.key.PK).toBe('CAFÉ:\u00a0{id}');
  });

  it('may use YAML anchors and merges', async () => {
    const text = 'tables:\n  a: &t { partitionKey: PK, ttl: x }\n  b: *t\n  c: { ttl: y, <<: *t }\nentities: {}';
    const { b, c } = (await configIn('m.yaml', text)).tables;
    expect([b, c]).toEqual(['x', 'y'].map((ttl) => ({ partitionKey: 'PK', ttl })));
  });

  it('may merge one anchor into each of its entities', async () => {
    const lines = Array.from({ length: 200 }, (_, i) => `  E${i}: { <<: *shared, key: { PK: 'E${i}#{id}' } }`);
    const text = `tables: { app: { partitionKey: PK } }\nentities:\n${lines.join('\n')}`;
    const { entities } = await configIn('m.yaml', text.replace('*shared', '&shared { count: 7 }'));
    expect(Object.values(entities).map(({ count }) => count)).toEqual(Array(200).fill(7));
  });

  it.each([
    ['m.ts', esm('{ tables: {}, entites: {} }')],
    ['m.json', '{ "tables": {}, "entites": {} }'],
  ])('%s is named in front of all its problems', async (name, text) => {
    const loading = loadMap(fileWith(name, text));
    await expectRefusal(loading, 'map.invalid', name, 'Did you mean "entities"?');
    await expect(loading).rejects.toMatchObject({
      problems: [{ path: 'entites' }, { path: 'entities' }, { path: 'tables' }],
    });
  });

  const levels = (line) => Array.from({ length: 40 }, (_, i) => line(`a${i + 1}: &a${i + 1}`, `*a${i}`)).join('\n');
  const wide = Array.from({ length: 9000 }, (_, i) => `k${i}: 1`).join(', ');
  // biome-ignore format: a table
  it.each([
    ['a missing comma', 'm.json:3:3', '{\n  "a": 1\n  "b": 2\n}', 'file.syntax', 'A "," is missing'],
    ['single quotes', 'm.json:1:2', "{'a': 1}", 'file.syntax', 'double quotes'],
    ['a repeated name', 'm.json:2:1', '{"a": 1,\n"a": 2}', 'file.duplicate', '"a" is given twice'],
    ['a number that would be rounded', 'm.json:1:2', '[0.12345678901234567891]', 'file.number', 'cannot be kept exactly'],
    ['endless nesting', 'm.json:1:101', '['.repeat(500_000), 'file.limit', 'deeper than 100'],
    ['too much text', 'm.json', ' '.repeat(1_100_000), 'file.limit', 'larger than 1 MB'],
    ['no text', 'm.json', '\n', 'file.empty', 'empty'],
    ['Latin-1', 'm.json', Buffer.from('{\n"é": 1}', 'latin1'), 'file.encoding', 'Save the file as UTF-8'],
    ['UTF-16 with no mark', 'm.json', Buffer.from('{"é": 1}', 'utf16le'), 'file.encoding', 'Save the file as UTF-8'],
    ['an unknown format', 'm.toml', 'a = 1', 'file.format', '.yaml'],
    ['no-break spaces as indentation', 'm.yaml:3:1', YAML_TEXT.replace('  app', '\u00a0\u00a0app'), 'file.syntax', 'U+00A0'],
    ['a no-break space after a colon', 'm.yaml:7:10', YAML_TEXT.replace('PK: CAF', 'PK:\u00a0CAF'), 'file.syntax', 'U+00A0'],
    ['a zero-width space', 'm.yaml:2:1', YAML_TEXT.replace('tables', '\u200btables'), 'file.syntax', 'invisible character (U+200B)'],
    ['curly quotes', 'm.yaml:1:4', 'a: “b”', 'file.syntax', 'curly quotes'],
    ['a no-break space in JSON', 'm.json:1:6', '{"a":\u00a01}', 'file.syntax', 'U+00A0'],
    ['a fence around YAML', 'm.yaml:1:1', `\`\`\`yaml\n${YAML_TEXT}\`\`\``, 'file.syntax', 'Markdown fence'],
    ['a fence after YAML', 'm.yaml:8:1', `${YAML_TEXT}\`\`\``, 'file.syntax', 'Markdown fence'],
    ['a fence around TypeScript', 'm.ts:2:1', '\n```ts\nexport default {};\n```', 'file.syntax', 'Markdown fence'],
    ['a tab', 'm.yaml:2:1', 'a:\n\tb: 1', 'file.syntax', 'Tabs'],
    ['two documents', 'm.yaml:2:1', 'a: 1\n---\nb: 1', 'file.syntax', 'one YAML document'],
    ['a repeated key', 'm.yaml:2:1', 'a: 1\n"a": 2', 'file.duplicate', '"a" is given twice'],
    ['a bare placeholder', 'm.yaml', YAML_TEXT.replace('CAFÉ#', ''), 'map.invalid', "unquoted {id} as an object. Put it in quotes: '{id}'"],
    ['an unquoted template', 'm.yaml:1:11', 'a: {name} ({plan})', 'file.unquoted', 'unquoted {name}'],
    ['an unquoted key template between braces', 'm.yaml:1:15', 'a: { PK: USER#{id}, SK: A }', 'file.unquoted', 'unquoted {id}'],
    ['an unquoted path in brackets', 'm.yaml:1:1', "['a.b']: c", 'file.unquoted', 'Put it in quotes'],
    ['a value cut by #', 'm.yaml:1:4', 'a: a #b', 'file.unquoted', '"#b" as a comment'],
    ['a template cut by #', 'm.yaml:1:4', 'a: Order #{id} of {name}', 'file.unquoted', 'as a comment'],
    ['a value that starts with #', 'm.yaml:1:5', 'SK: #META#{id}', 'file.unquoted', '"#META#{id}" as a comment'],
    ['a bare # as separator', 'm.yaml:1:12', 'separator: #\nb: 1', 'file.unquoted', '"#" as a comment'],
    ['leading zeros', 'm.yaml:1:4', 'a: 0007', 'file.number', 'as the number 7'],
    ['a long number', 'm.yaml:1:4', 'a: 9007199254740993', 'file.number', 'cannot be kept exactly'],
    ['infinity', 'm.yaml:1:4', 'a: .inf', 'file.number', 'cannot be kept exactly'],
    ['an alias inside its anchor', 'm.yaml:1:8', 'a: &a [*a]', 'file.syntax', 'No anchor "a"'],
    ['an alias bomb', 'm.yaml', `a0: &a0 x\n${levels((name, alias) => `${name} [${alias}, ${alias}]`)}`, 'file.limit', 'too large'],
    ['aliases that pass the size of a map', 'm.yaml', `a: &a { ${wide} }\nb: [${'*a, '.repeat(9)}]`, 'map.invalid', '256 KB'],
    ['merges of merges', 'm.yaml', `a0: &a0 { x: 1 }\n${levels((name, alias) => `${name} { <<: [${alias}, ${alias}] }`)}`, 'file.limit', 'too large'],
    ['a merge of text', 'm.yaml', 'a: { <<: b }', 'file.syntax', 'Merge sources must be maps'],
    ['a merge bomb', 'm.yaml', `a: &a { ${wide} }\nb: { <<: [${'*a, '.repeat(9000)}] }`, 'file.limit', 'too large'],
    ['endlessly deep YAML', 'm.yaml:1:101', '['.repeat(1_000_000), 'file.limit', 'deeper than 100'],
    ['bad TypeScript', 'm.ts:2:19', 'const a = 1;\nexport default {a b}', 'file.syntax', 'Unexpected token'],
    ['no default export', 'm.ts', 'export const config = {};', 'file.no-export', 'export default'],
    ['no exports', 'm.cjs', 'const config = {};', 'file.no-export', 'module.exports'],
    ['code that throws', 'm.mjs', 'throw "STAGE is not set";', 'file.threw', 'STAGE is not set'],
  ])('is refused for %s, at %s', async (_what, place, content, code, cause) => {
    await expectRefusal(loadMap(fileWith(place.split(':')[0], content)), code, place, cause);
  });

  it('that is not there is named', async () => {
    await expectRefusal(loadMap(join(folderWith({}), 'm.ts')), 'file.unreadable', 'm.ts', 'no such file');
  });
});

describe('looking for the map', () => {
  it('finds the one that is there, or none', () => {
    const folder = folderWith({ 'fanout.config.yml': '', 'other.json': '' });
    expect(findMapFile(folder)).toBe(join(folder, 'fanout.config.yml'));
    expect(findMapFile(folderWith({}))).toBeUndefined();
  });

  it('refuses to choose between two', () => {
    const folder = folderWith({ 'fanout.config.ts': '', 'fanout.config.json': '' });
    expect(() => findMapFile(folder)).toThrow(/fanout.config.ts, .*fanout.config.json. Keep one/);
  });
});

it.each([
  ['a default export', 'map.ts', `import library from 'library'; export default { ...library };`],
  ['a library that is only an ES module', 'map.ts', `import { map } from 'modern'; export default map;`],
  ['a promise', 'map.mjs', `import library from 'library'; export default Promise.resolve(library);`],
  ['CommonJS', 'map.cjs', `module.exports = require('library');`],
])('a watched map reads as any other: %s', async (_what, name, source) => {
  const map = JSON.stringify({ tables: { app: { partitionKey: 'id' } }, entities: { E: { key: { id: '{id}' } } } });
  const folder = folderWith({
    [name]: source,
    'node_modules/library/index.js': `module.exports = ${map};`,
    'node_modules/modern/package.json': '{ "type": "module", "exports": { "import": "./index.js" } }',
    'node_modules/modern/index.js': `export const map = ${map};`,
  });
  const imported = new Set([join(folder, name)]);
  const watched = await loadMap(join(folder, name), (path) => imported.add(path));
  expect(watched.config).toEqual(JSON.parse(map));
  expect(imported.size).toBe(1);
});
