import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { FanoutError } from '../../lib/map/fanout-error.js';
import { ROOT } from '../build/write-output.js';
import { findTool, type Tool } from './find-tool.js';
import { startMoto } from './start-moto.js';

const MOTO: Tool = {
  command: 'moto_server',
  setting: 'FANOUT_MOTO',
  probe: ['--help', /--port/],
  packages: ['moto=5.1', 'flask', 'flask-cors'],
  advice: `Install moto with "pip install 'moto[server]'".`,
};

const AWS_CLI: Tool = {
  command: 'aws',
  setting: 'FANOUT_AWS',
  probe: ['--version', /^aws-cli\/2\./],
  packages: ['awscli=2'],
  advice: 'Install version 2 of the AWS CLI.',
};

async function vitest(args: readonly string[], env: NodeJS.ProcessEnv): Promise<boolean> {
  const command = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', ...args];
  const child = spawn(process.execPath, command, { cwd: ROOT, env: { ...process.env, ...env }, stdio: 'inherit' });
  const [status] = await once(child, 'exit');
  return status === 0;
}

/** Builds, starts moto, and runs vitest with each list of arguments. `findTools` gives further programs, as variables. */
export async function testOnMoto(findTools: () => NodeJS.ProcessEnv, ...runs: (readonly string[])[]): Promise<void> {
  try {
    const tools = { ...findTools(), FANOUT_AWS: findTool(AWS_CLI) };
    const build = ['--import', 'tsx', 'scripts/build.ts', '--no-types'];
    execFileSync(process.execPath, build, { cwd: ROOT, stdio: 'inherit' });
    const moto = await startMoto(findTool(MOTO));
    try {
      for (const args of runs)
        if (!(await vitest(args, { ...tools, FANOUT_TEST_ENDPOINT: moto.endpoint }))) process.exitCode = 1;
    } finally {
      await moto.stop();
    }
  } catch (error) {
    if (!(error instanceof FanoutError)) throw error;
    console.error(error.message);
    process.exitCode = 2;
  }
}
