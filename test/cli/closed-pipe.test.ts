import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, test } from 'vitest';

test.each([
  ['stdout', 'check', 0],
  ['stderr', 'no-such-command', 2],
])('with nobody reading %s, "fanout %s" still ends with status %i', async (stream, command, status) => {
  const child = spawn(process.execPath, ['--import', 'tsx', 'bin/fanout.ts', command]);
  child[stream].destroy();
  expect(await once(child, 'close')).toEqual([status, null]);
});
