import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { folderWith } from '../files/scratch.js';
import { fanout } from '../ops/operate.js';
import { readTemplate } from './read-template.js';
import { standIn } from './synthesize.js';

/** Runs `fanout package`, with `settings` as the text of a file beside the map, and reads what it wrote. */
export async function pack(map, flags = '', { out = folderWith({}), settings, files } = {}) {
  const beside = { ...files, ...(settings && { 'fanout.package.yaml': settings }) };
  const config = join(folderWith({ 'map.json': JSON.stringify(map), ...beside }), 'map.json');
  const words = [flags].flat().flatMap((text) => text.match(/rate\(.*|\S+/g) ?? []);
  const result = await fanout('package', '--config', config, '--out', out, ...words);
  if (result.status !== 0) return result;
  const text = readFileSync(join(out, 'template.yaml'), 'utf8');
  const template = parse(text, { version: '1.1', uniqueKeys: false });
  return { ...result, ...readTemplate(template, standIn), template, text, out };
}
