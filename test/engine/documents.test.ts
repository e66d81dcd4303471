import { expect, test } from 'vitest';
import { parseDocument } from '../../lib/engine/state/documents.js';
import { stateItem, stateKey } from '../../lib/engine/state/state-table.js';
import { PAUSE } from '../../lib/engine/state/stored-shapes.js';

const read = (json: string): unknown => parseDocument(PAUSE, stateItem(stateKey('pause'), { json: { S: json } }));

test('a document keeps its unknown fields and their order, so that storing it again changes nothing', () => {
  const json = '{"later":1,"since":5,"except":[],"all":true,"known":[{"colour":"red","name":"a"}]}';
  expect(JSON.stringify(read(json))).toBe(json);
});

test.each([
  ['{"all":"no","except":[],"since":0}', 'json.all: Invalid input: expected boolean'],
  ['{"all":false,"except":["a",7],"since":0}', 'json.except.1: Invalid input: expected string'],
  ['{"all":false', 'json: Invalid input: expected object'],
])('the document %s stops the work, and the error names the item and the field', (json, fault) => {
  expect(() => read(json)).toThrow(`item with pk "pause" and sk "-" cannot be read at ${fault}`);
});
