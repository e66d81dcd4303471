/**
 * Installs the package into empty projects, and uses it there as a newcomer would.
 * `npm run test:install -- tarball` tries only the tarball, `git` only the git URL, and `tutorial` only the tutorial.
 */

import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from './build/write-output.js';
import { adoptTable } from './install/adopt-table.js';
import { followTutorial } from './install/follow-tutorial.js';
import { publish } from './install/publish.js';
import { run } from './install/run.js';

const { version, devDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const TOOLS = ['aws-cdk-lib', 'constructs', 'aws-cdk', 'typescript', 'tsx', 'vitest', '@types/node']
  .map((name) => `${name}@${devDependencies[name]}`)
  .concat('jest@30');

async function tryProject(project: string, source: string): Promise<void> {
  const npx = (...args: string[]): Promise<string> => run(project, 'npx', '--no', '--', ...args);
  const install = (...args: string[]): Promise<string> =>
    run(project, 'npm', 'install', '--prefer-offline', '--no-audit', ...args);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "private": true }\n');
  await install(source);
  assert(!existsSync(join(project, 'node_modules/aws-cdk-lib')), 'The command alone must not bring in CDK.');
  assert.equal((await npx('fanout', '--version')).trim(), version);
  await npx('fanout', 'demo');
  await npx('fanout', 'init');
  await assert.rejects(npx('fanout', 'package', '--out', 'fanout'), /npm install --save-dev aws-cdk-lib constructs/);

  await install('--save-dev', ...TOOLS);
  assert.match(await npx('fanout', 'package', '--out', 'fanout'), /AppStreamArn/);
  const adopting = join(project, 'adopting');
  await adoptTable(adopting, join(project, 'node_modules/.bin/fanout'));
  rmSync(adopting, { recursive: true });
  cpSync(join(ROOT, 'test/install/project'), project, { recursive: true });
  await run(project, 'node', 'one-error-class.mjs');
  await npx('jest', '--testMatch', '**/*.jest.cjs');
  for (const type of ['commonjs', 'module']) {
    await run(project, 'npm', 'pkg', 'set', `type=${type}`);
    await npx('fanout', 'check');
    await npx('tsc');
    assert.match(await npx('cdk', 'synth', '--no-notices', '--no-lookups'), /dynamo-fanout deployment/);
    await npx('vitest', 'run');
  }
}

const folder = mkdtempSync(join(tmpdir(), 'fanout-install-'));
try {
  const wanted = process.argv.length > 2 ? process.argv.slice(2) : ['tutorial', 'tarball', 'git'];
  console.log('Packing');
  const { tarball, git } = await publish(join(folder, 'package'));
  const trials = new Map([
    ['tutorial', (project: string) => followTutorial(project, tarball)],
    ['tarball', (project: string) => tryProject(project, tarball)],
    ['git', (project: string) => tryProject(project, git)],
  ]);
  for (const name of wanted) {
    const trial = trials.get(name);
    assert(trial, `"${name}" is not "tutorial", "tarball" or "git".`);
    console.log(`Trying the ${name}`);
    await trial(join(folder, name));
  }
  rmSync(folder, { recursive: true });
} catch (error) {
  console.error(`${error instanceof Error ? error.message : error}\nThe projects are left in ${folder}.`);
  process.exitCode = 1;
}
