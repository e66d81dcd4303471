import { equal } from 'node:assert/strict';
import { range } from 'es-toolkit';
import type { Item } from '../../lib/map/attribute-value.js';
import { compileMap } from '../../lib/rules/index.js';
import { Cloud } from '../../test/simulation/cloud/cloud.js';
import { calmWeather, withConflicts } from '../../test/simulation/cloud/weather.js';
import { COPY_MAP, TABLE, user, userKey } from '../blog.js';
import { service } from '../contenders/service.js';
import { atMost, type Scenario } from '../figure.js';
import { meter } from '../rig/meter.js';
import { withRig } from '../rig/with-rig.js';
import { LATENCY_MILLISECONDS } from './speed.js';

const NOTES = 2000;

/** A user's notes are under her own partition key, and go with her. */
const cascadeMap = (graceSeconds: number): object => ({
  ...COPY_MAP,
  entities: { User: COPY_MAP.entities.User, Note: { key: { pk: 'USER#{userId}', sk: 'NOTE#{noteId}' } } },
  copies: { notes: { from: 'User', to: 'Note', onDelete: 'delete', graceSeconds } },
});

const ITEMS: Item[] = [user('u'), ...range(NOTES).map((n) => ({ ...userKey('u'), sk: { S: `NOTE#${n}` } }))];

export const cascade: Scenario = {
  name: 'cascade',
  section: 'overlap',
  async run() {
    // A grace of one second makes the same requests as one of five minutes.
    const { units } = await withRig(service(cascadeMap(1)), async (rig) => {
      await rig.application.put(ITEMS);
      await rig.settled({ hurry: true });
      const bill = await meter(rig, () => rig.application.remove([userKey('u')]));
      for await (const _ of rig.application.scan()) throw new Error('A cascade left an item.');
      return bill;
    });
    const slowdown = (await simulatedSeconds(true)) / (await simulatedSeconds(false));
    const work = 'A cascade over 2,000 items of one partition';
    return [
      { work, unit: 'units per item', measured: { service: units / NOTES }, target: atMost(2.6) },
      {
        work,
        unit: 'times the time without conflicts, simulated',
        measured: { service: slowdown },
        target: atMost(1.5),
      },
    ];
  },
};

/** The emulator's transactions never conflict, so this runs in virtual time. */
async function simulatedSeconds(conflicts: boolean): Promise<number> {
  const map = compileMap(cascadeMap(0));
  const cloud = new Cloud(map);
  const { clock, database, observer } = cloud;
  cloud.deploy(map);
  cloud.tick(map);
  await clock.run();
  for (const item of ITEMS) database.seed(TABLE, item);
  await clock.run(2000);

  const calm = calmWeather(clock, LATENCY_MILLISECONDS);
  cloud.weather = conflicts ? withConflicts(calm, clock) : calm;
  const start = clock.now();
  let end = Number.NaN;
  observer.changed = ({ name }) => {
    if (name === TABLE) end = clock.now();
  };
  database.store(TABLE, userKey('u'), undefined);
  await clock.run();
  equal([...database.table(TABLE).all()].length, 0, 'A simulated cascade left items.');
  return (end - start) / 1000;
}
