import { expect, test } from 'vitest';
import { TUNING } from '../../lib/engine/contracts/tuning.js';
import { authorNames, blog, comments, user, userKey } from '../support/blog.js';
import { intercept, readOf, THROTTLED } from '../support/staging.js';
import { startWorld } from '../support/start-world.js';

const PAST_INLINE = TUNING.inlineWalkPage + 5;

test('a job whose idempotency key cannot be read is queued again, not left to its visibility timeout', async () => {
  const world = await startWorld(blog());
  await world.put(user('ada', 'Ada'), ...comments(PAST_INLINE, 'ada', 'Ada'));
  await world.settled();
  const refused = intercept(world, readOf(world.state, 'job#'), () => THROTTLED, TUNING.attempts);
  await world.update(userKey('ada'), { name: 'Countess' });
  await world.settled();
  expect(refused).toHaveLength(TUNING.attempts);
  expect(authorNames(await world.scan())).toEqual({ Countess: PAST_INLINE });
});
