import { expect, test } from 'vitest';
import { TUNING } from '../../lib/engine/contracts/tuning.js';
import { batchSize } from '../../lib/engine/walk/walk.js';

const table = { partitionKey: { name: 'PK', type: 'S' } };
const copiesIn = (partitions) => Array.from({ length: 2000 }, (_, i) => ({ PK: { S: `P#${i % partitions}` } }));
const sizeFor = (workers, partitions) => batchSize({ tuning: TUNING, workers }, table, copiesIn(partitions));

test('copies that are spread over many partitions are shared equally, in batches that are worth a job', () => {
  expect([sizeFor(4, 200), sizeFor(40, 200)]).toEqual([500, 250]);
});

test('copies in one partition go out in batches small enough for every worker to take part', () => {
  for (const workers of [4, 40]) expect(2000 / sizeFor(workers, 1)).toBeGreaterThanOrEqual(2 * workers);
});
