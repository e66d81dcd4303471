import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadMap } from '../../lib/files/load-map.js';
import { fileWith, folderWith } from '../../test/files/scratch.js';
import { fanout } from '../../test/ops/operate.js';

const MODELS = '../shared/data/workbench';

/** Imports a model, and checks the map against the model's own items. `copies` picks from the rules that it guesses. */
async function importAndCheck(name, extension, copies = () => ({})) {
  const [model, file] = [join(MODELS, name), join(folderWith({}), `map.${extension}`)];
  const imported = await fanout('init', '--json', '--from-workbench', model, '--config', file);
  const { config, rules } = await loadMap(file);
  expect([imported.status, rules.size]).toEqual([0, 0]);
  const map = fileWith('map.json', JSON.stringify({ ...config, copies: copies(imported.json.rules) }));
  return { imported: imported.json, ...(await fanout('check', '--json', '--config', map, '--data', model)) };
}

const all = (rules) =>
  Object.fromEntries(
    rules.flatMap(({ name, section, config, guess }) => (guess && section === 'copies' ? [[name, config]] : [])),
  );
const cases = readdirSync(MODELS).flatMap((name) => ['ts', 'json', 'yaml'].map((extension) => [name, extension]));

test.each(cases)(
  '%s imports to a valid .%s map that, with all its suggestions, fits every item',
  async (name, extension) => {
    const { status, json } = await importAndCheck(name, extension, all);
    expect(status).toBe(0);
    expect(json.data.unmatched).toEqual([]);
    expect(json.data.entities.filter(({ count }) => count === 0)).toEqual([]);
  },
);

test('in DUP, the duplicate indexes are reported and, given the park rule, the orphaned pass', async () => {
  const parkName = { from: 'Park', to: 'Pass', fields: { parkName: 'name' } };
  const { json } = await importAndCheck('DUP_DataModel.json', 'ts', () => ({ parkName }));
  expect(json.findings.filter(({ code }) => /^(index|data)\./.test(code))).toMatchObject([
    {
      code: 'index.duplicate',
      path: 'tables.parksreso.indexes.shortPassDate-index',
      message: expect.stringContaining('manualLookup-index'),
    },
    {
      code: 'data.orphan',
      path: 'copies.parkName',
      message: expect.stringContaining('1 item: {"pk":"pass:::0007","sk":"22222"}'),
    },
  ]);
});

test('the malformed values of GamePlayerProfiles are reported with their places', async () => {
  const { imported } = await importAndCheck('GamePlayerProfilesSchema.json', 'ts');
  expect(imported.problems[0].path).toMatch(/TableFacets\[2\]\.TableData\[0\]\.ItemAttributes/);
  expect(imported.entities).toHaveLength(6);
});
