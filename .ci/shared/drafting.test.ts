/** The precision and recall of `fanout init` on the public models. They were in view while it was written. */

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { capitalize } from 'es-toolkit';
import { expect, test } from 'vitest';
import { readWorkbench } from '../../lib/files/workbench.js';
import { fromWorkbench } from '../../lib/model/init/draft-map.js';
import { factsOf, scoreOf } from '../../test/drafting/draft-in-memory.js';

const MODELS = '../shared/data/workbench';

/** Model-labelled: what each application would keep up to date, whether or not the model's few items show it. */
const TRUTH = new Set([
  'Pass.parkName = Park: name',
  'Pass.facilityType = Facility: type',
  ...['AM', 'PM'].flatMap((time) => [
    `Reservations.capacities.${time}.baseCapacity = Facility: bookingTimes.${time}.max`,
    `Metrics.capacities.${time}.baseCapacity = Reservations: capacities.${time}.baseCapacity`,
    `Metrics.capacities.${time}.capacityModifier = Reservations: capacities.${time}.capacityModifier`,
  ]),
  // No item of the model is a source of these, or adds up to them.
  'Friends.FriendList[].FriendName = Metadata: Nickname',
  ...['follower', 'following', 'post'].map((name) => `Count.${name}# = ${capitalize(name)}: count`),
  'LikecountCount.etc = Likelist: count',
]);

test('the figures in docs/adopting.md hold', async () => {
  const drafts = await Promise.all(
    readdirSync(MODELS).map(async (name) => fromWorkbench(await readWorkbench(join(MODELS, name)), name)),
  );
  const facts = drafts.flatMap((draft) => factsOf(draft).map(({ fact }) => fact));
  expect(scoreOf(facts, TRUTH)).toBe('precision 2 of 4 (50.0%), recall 2 of 13 (15.4%)');
});
