import { expect, test } from 'vitest';
import { stateKey, textAt } from '../../lib/engine/state/state-table.js';
import { parentOfTally } from '../../lib/rules/aggregate/tally.js';

test('a state item of nothing but its key is no tally, while one of an unknown format stops the work', () => {
  expect(parentOfTally({ storedName: 'n' }, stateKey('tally#x'))).toBeUndefined();
  expect(() => textAt({ ...stateKey('tally#x'), v: { N: '2' } }, 'rule')).toThrow('later format');
});
