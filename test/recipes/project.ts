import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/build/write-output.js';
import { run } from '../deploy/run.js';
import { folderWith } from '../files/scratch.js';
import { loopback } from '../lambdas/load-handler.js';

export const moto = process.env.FANOUT_TEST_ENDPOINT;

/** The first block of code in a language after a heading of docs/packaging.md. */
export function recipe(heading, language) {
  const page = readFileSync(join(ROOT, 'docs/packaging.md'), 'utf8');
  const section = page.split(new RegExp(`^#+ ${heading}\n`, 'm'))[1]?.split(/^#+ /m)[0];
  const code = section?.split(`\`\`\`${language}\n`)[1]?.split('```')[0];
  if (!code) throw new Error(`docs/packaging.md has no ${language} under "${heading}".`);
  return code;
}

/** A folder with a map, in which `fanout package --out fanout` has run. Its shell has the tools, and reaches only moto. */
export async function packagedProject(map, files = {}) {
  const cwd = folderWith({ 'fanout.config.json': JSON.stringify(map), ...files });
  // Or SAM would ask PyPI for its latest release.
  mkdirSync(join(cwd, '.aws-sam'));
  writeFileSync(
    join(cwd, '.aws-sam/metadata.json'),
    JSON.stringify({ lastVersionCheck: Math.floor(Date.now() / 1000) + 0.5 }),
  );
  const { FANOUT_AWS, FANOUT_LINTERS, FANOUT_TOFU, PATH } = process.env;
  const env = {
    ...loopback(moto, 'deployer'),
    AWS_DEFAULT_REGION: 'us-east-1',
    HOME: cwd,
    PATH: [FANOUT_LINTERS, join(FANOUT_TOFU, 'bin'), PATH].join(':'),
    SAM_CLI_TELEMETRY: '0',
    // Nothing here needs Docker, and nothing may find the machine's.
    DOCKER_HOST: moto.replace('http', 'tcp'),
    CHECKPOINT_DISABLE: '1',
  };
  const sh = async (script, variables = {}) => {
    const prelude = `aws() { command "${FANOUT_AWS}" "$@"; }\n`;
    const { status, stdout, stderr } = await run(
      'bash',
      ['--norc', '-ec', prelude + script],
      { ...env, ...variables },
      cwd,
    );
    if (status !== 0) throw new Error(`${script}\nended with ${status}:\n${stdout}${stderr}`);
    return stdout.trim();
  };
  await sh(`"${process.execPath}" "${join(ROOT, 'dist/bin/fanout.js')}" package --out fanout`);
  return {
    sh,
    read: (name) => readFileSync(join(cwd, name), 'utf8'),
  };
}
