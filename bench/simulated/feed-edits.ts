/** A post that is edited again and again, in virtual time. */

import { deepEqual } from 'node:assert/strict';
import { marshall } from '@aws-sdk/util-dynamodb';
import { range } from 'es-toolkit';
import type { Item } from '../../lib/map/attribute-value.js';
import { compileMap } from '../../lib/rules/index.js';
import { Cloud } from '../../test/simulation/cloud/cloud.js';
import { calmWeather } from '../../test/simulation/cloud/weather.js';
import { TABLE, textOf } from '../blog.js';
import { BY_PARTITION, follower, post } from '../timeline.js';

const LATENCY_MILLISECONDS = 10;

/** Counts every write that the edits cause the service to try, since a refused one is billed too. */
export async function writesPerEntry(followers: number, edits: number): Promise<number> {
  const map = compileMap(BY_PARTITION);
  const cloud = new Cloud(map);
  const { clock, database } = cloud;
  const save = (title: string): void => {
    const { pk, sk } = post(1);
    database.store(TABLE, marshall({ pk, sk }) as Item, marshall(post(1, { title })) as Item);
  };
  cloud.deploy(map);
  cloud.tick(map);
  await clock.run();
  for (const number of range(followers)) database.seed(TABLE, marshall(follower(number)) as Item);
  save('First');
  await clock.run();

  let writes = 0;
  const calm = calmWeather(clock, LATENCY_MILLISECONDS);
  cloud.weather = {
    ...calm,
    carry(request, effect) {
      writes += (request.writes ?? []).filter(({ table }) => table.name === TABLE).length;
      return calm.carry(request, effect);
    },
  };
  for (const edit of range(1, edits + 1)) {
    save(`Edit ${edit}`);
    await clock.run(1000);
  }
  await clock.run();
  const entries = [...database.table(TABLE).all()].filter((item) => textOf(item, 'author') === 'ada');
  const titles = entries.map((item) => textOf(item, 'title'));
  deepEqual(titles, Array(followers).fill(`Edit ${edits}`), 'The feeds do not match the post.');
  return writes / followers;
}
