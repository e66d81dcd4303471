/** A process that takes a `Plan`, renames one user in virtual time, and prints a `Simulated`. */

import { addLinks } from '../../lib/engine/walk/links.js';
import type { CopyRule } from '../../lib/rules/copy/compile.js';
import { relationOf } from '../../lib/rules/copy/plan.js';
import { compileMap } from '../../lib/rules/index.js';
import { Cloud } from '../../test/simulation/cloud/cloud.js';
import { calmWeather } from '../../test/simulation/cloud/weather.js';
import { COPY_MAP, comment, commentKey, TABLE, textOf, user, userKey } from '../blog.js';
import { PartitionLimits } from './partition-limits.js';

export interface Plan {
  readonly copies: number;
  readonly onePartition: boolean;
  readonly latencyMilliseconds: number;
}

export interface Simulated {
  readonly seconds: number;
  readonly right: number;
  readonly deadLetters: number;
  readonly timeouts: number;
  readonly throttled: number;
  readonly peakWriteUnits: number;
}

const AUTHOR = 'u0';
const NEW_NAME = 'Grace';
const LINKS_AT_ONCE = 10_000;

const { copies, onePartition, latencyMilliseconds }: Plan = JSON.parse(process.argv[2] ?? '');
const map = compileMap(COPY_MAP);
const cloud = new Cloud(map);
const { clock, database, observer } = cloud;

cloud.deploy(map);
cloud.tick(map);
await clock.run();

// The table as a backfill leaves it.
database.seed(TABLE, user(AUTHOR));
const postOf = (number: number): number => (onePartition ? 0 : number);
for (let first = 0; first < copies; first += LINKS_AT_ONCE) {
  const numbers = Array.from({ length: Math.min(LINKS_AT_ONCE, copies - first) }, (_, i) => first + i);
  for (const number of numbers) database.seed(TABLE, comment(AUTHOR, number, postOf(number)));
  const links = numbers.map((number) => ({
    link: [userKey(AUTHOR)],
    key: commentKey(AUTHOR, number, postOf(number)),
  }));
  await Promise.all([
    addLinks(cloud.command(map), relationOf(map.rules.get('commentAuthor') as CopyRule), links),
    clock.run(),
  ]);
}

const calm = calmWeather(clock, latencyMilliseconds);
const limits = new PartitionLimits(cloud);
cloud.weather = { ...calm, carry: (request, effect) => calm.carry(request, () => limits.admit(request, effect)) };
const renamedAt = clock.now();
let writtenAt = Number.NaN;
let timeouts = 0;
observer.changed = (table) => {
  if (table.name === TABLE) writtenAt = clock.now();
};
observer.happened = (what) => {
  if (what === 'time limit reached') timeouts++;
};
database.store(TABLE, userKey(AUTHOR), user(AUTHOR, NEW_NAME));
await clock.run();

let right = 0;
for (const item of database.table(TABLE).all()) if (textOf(item, 'authorName') === NEW_NAME) right++;
const result: Simulated = {
  seconds: (writtenAt - renamedAt) / 1000,
  right,
  deadLetters: cloud.queues.deadLetters.length,
  timeouts,
  throttled: limits.throttled,
  peakWriteUnits: limits.peak.write,
};
console.log(JSON.stringify(result));
