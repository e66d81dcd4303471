import { execFile } from 'node:child_process';
import { ROOT } from '../../scripts/build/write-output.js';
import { loopback } from '../lambdas/load-handler.js';

/** Runs a program with none of the user's AWS settings, so that it can reach only the endpoint. */
export function run(program, args, env, cwd = ROOT) {
  const { PATH, TMPDIR } = process.env;
  const files = { AWS_CONFIG_FILE: '/dev/null', AWS_SHARED_CREDENTIALS_FILE: '/dev/null' };
  const options = { cwd, env: { PATH, TMPDIR, ...files, ...env }, maxBuffer: Number.POSITIVE_INFINITY };
  return new Promise((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

export async function cdk(endpoint, ...args) {
  const { status, stdout, stderr } = await run(
    process.execPath,
    ['node_modules/aws-cdk/bin/cdk', ...args, '--no-notices', '--no-lookups'],
    {
      ...loopback(endpoint, 'deployer'),
      AWS_ENDPOINT_URL_S3: endpoint,
      AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION: endpoint.replace('127.0.0.1', 'localhost'),
      CDK_S3_FORCE_PATH_STYLE: 'true',
      CDK_DISABLE_CLI_TELEMETRY: 'true',
      CDK_DISABLE_VERSION_CHECK: 'true',
    },
  );
  if (status !== 0) throw new Error(`cdk ${args.join(' ')} failed:\n${stdout}${stderr}`);
}

export async function aws(endpoint, ...args) {
  const env = { ...loopback(endpoint, 'deployer'), AWS_DEFAULT_REGION: 'us-east-1' };
  const { status, stdout, stderr } = await run(process.env.FANOUT_AWS, [...args, '--endpoint-url', endpoint], env);
  if (status !== 0) throw new Error(`aws ${args.join(' ')} failed:\n${stdout}${stderr}`);
}

export const fanout = (endpoint, caller, ...args) =>
  run(process.execPath, ['dist/bin/fanout.js', ...args], loopback(endpoint, caller));
