/** Deploys to moto with the real CDK CLI and AWS CLI, and runs what was deployed, then runs the core end-to-end tests on moto. */

import { findTool, type Tool } from './deploy/find-tool.js';
import { testOnMoto } from './deploy/test-on-moto.js';

const LAMBDA_NODE: Tool = {
  command: 'node',
  setting: 'FANOUT_NODE24',
  probe: ['--version', /^v24\./],
  packages: ['nodejs=24'],
  advice: 'Install Node 24, which is what Lambda runs.',
};

await testOnMoto(
  () => ({ FANOUT_NODE24: findTool(LAMBDA_NODE) }),
  ['--config', 'test/deploy/vitest.config.ts', ...process.argv.slice(2)],
  ['test/end-to-end/core.test.ts'],
);
