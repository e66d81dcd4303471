import assert from 'node:assert/strict';
import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** The CDK CLI asks who it is even to synthesize. This stands where AWS would, and refuses. */
const noAws = createServer((_, response) => response.writeHead(403).end()).unref();
await once(noAws.listen(0, '127.0.0.1'), 'listening');

/** An npm script's own settings must not follow it into another project. */
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^(AWS_|npm_package_|npm_config_local_prefix)/.test(name),
);

const env = {
  ...Object.fromEntries(inherited),
  AWS_ACCESS_KEY_ID: 'local',
  AWS_SECRET_ACCESS_KEY: 'local',
  AWS_REGION: 'us-east-1',
  AWS_ENDPOINT_URL: `http://127.0.0.1:${(noAws.address() as AddressInfo).port}`,
  AWS_EC2_METADATA_DISABLED: 'true',
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  CDK_DISABLE_VERSION_CHECK: 'true',
};

/** Runs a command and gives what it printed. Its output is shown only if it fails. */
export function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  console.log(`  ${[command, ...args].join(' ')}`);
  return new Promise((resolve, reject) => {
    execFile(command, args, { cwd, env, timeout: 900_000, maxBuffer: Number.POSITIVE_INFINITY }, (error, stdout) =>
      error ? reject(new Error(`${error.message}${stdout}`)) : resolve(stdout),
    );
  });
}

export interface Started {
  readonly child: ChildProcess;
  /** What it has printed so far. */
  readonly output: { stdout: string; stderr: string };
}

/** Starts a script of Node's with no wrapper, so that a signal reaches it. */
export function start(cwd: string, settings: NodeJS.ProcessEnv, script: string, ...args: string[]): Started {
  console.log(`  ${[basename(script), ...args].join(' ')}`);
  const child = spawn(process.execPath, [script, ...args], { cwd, env: { ...env, ...settings }, timeout: 900_000 });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name].on('data', (text) => {
      output[name] += text;
    });
  return { child, output };
}

export const PATIENCE_MILLISECONDS = 120_000;

export async function printed({ child, output }: Started, stream: 'stdout' | 'stderr', text: string): Promise<void> {
  const until = Date.now() + PATIENCE_MILLISECONDS;
  while (!output[stream].includes(text)) {
    assert(child.exitCode === null && Date.now() < until, `"${text}" was never printed.\n${output.stderr}`);
    await sleep(100);
  }
}
