/** The file that keeps the settings of `fanout package`. */

import { existsSync } from 'node:fs';
import { extname, join } from 'node:path';
import { FanoutError } from '../map/fanout-error.js';
import { DATA_PARSERS, readConfigText } from './load-map.js';

/** @throws FanoutError if there are two: either could be the stale one. */
export function findSettingsFile(directory: string): string | undefined {
  const files = Array.from(DATA_PARSERS.keys(), (extension) => join(directory, `fanout.package${extension}`));
  const [file, other] = files.filter(existsSync);
  if (other === undefined) return file;
  throw new FanoutError(
    'file.several-settings',
    `Both ${file} and ${other} exist. Keep one, or choose with --settings.`,
  );
}

/** Gives what the file holds, unchecked. One with only comments holds no settings. */
export async function loadSettings(file: string): Promise<unknown> {
  const parse = DATA_PARSERS.get(extname(file).toLowerCase());
  if (parse) return (await parse(await readConfigText(file), file)) ?? {};
  const message = `The name of a settings file ends in ${[...DATA_PARSERS.keys()].join(', ')}.`;
  throw new FanoutError('file.format', message, { path: file });
}
