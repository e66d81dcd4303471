import { Command, InvalidArgumentError, Option } from 'commander';
import { outliveReaders } from '../../lib/cli/print.js';
import type { Counts, Detail } from './journal.js';
import { bundleSimulation } from './load-simulation.js';
import type { World } from './simulate.js';

const SHORT_TRACE = 40;

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to 999999999.`);
  };
}

function printCounts(counts: Counts): void {
  const topics = new Map<string, string[]>();
  for (const [name, count] of [...counts].sort()) {
    const [topic, what] = name.split(': ') as [string, string];
    topics.set(topic, [...(topics.get(topic) ?? []), `${what} ${count.toLocaleString('en')}`]);
  }
  for (const [topic, entries] of topics) console.log(`${topic}: ${entries.join(', ')}\n`);
}

outliveReaders();
const { simulate, WORLDS } = await (await bundleSimulation())();
const { seed, runs, world, trace, keepGoing } = new Command('npm run simulate --')
  .description('Runs the engine in virtual time, with generated maps, writes and faults. See docs/simulation.md.')
  .option('--seed <n>', 'the first seed', wholeNumber(0), 1)
  .option('--runs <n>', 'how many seeds to run', wholeNumber(1), 300)
  .addOption(new Option('--world <name>', 'run only this kind of world').choices(WORLDS))
  .addOption(new Option('--trace <detail>', 'print the whole trace of every run').choices(['writes', 'requests']))
  .option('--keep-going', 'list every failing seed, without traces')
  .parse()
  .opts<{ seed: number; runs: number; world?: World; trace?: Detail; keepGoing?: boolean }>();

const counts: Counts = new Map();
let [done, requests, busiest, failures, stopping] = [0, 0, 0, 0, false];
for (const signal of ['SIGINT', 'SIGTERM'])
  process.on(signal, () => {
    stopping = true;
  });
for (let current = seed; done < runs && !stopping && (keepGoing || failures === 0); current++) {
  const run = await simulate(current, { world, counts, trace });
  requests += run.requests;
  busiest = Math.max(busiest, run.requests);
  if (trace) console.log([...run.setting, ...run.trace].join('\n'));
  if (++done % 5000 === 0) console.error(`${done} runs`);
  if (!run.violation) continue;
  failures++;
  if (!trace && !keepGoing) {
    const again = await simulate(current, { world, trace: 'writes' });
    console.log([...again.setting, ...again.trace.slice(-SHORT_TRACE), ''].join('\n'));
  }
  console.log(`Seed ${current} failed in the world "${run.world}" (${run.violation.code}): ${run.violation.message}`);
  if (!keepGoing)
    console.log(`To repeat it: npm run simulate -- --seed ${current} --runs 1 --world ${run.world} --trace requests`);
}

if (failures > 0) {
  process.exitCode = 1;
} else {
  printCounts(counts);
  const { user, system } = process.cpuUsage();
  const cost = `${requests.toLocaleString('en')} requests (${busiest} in the busiest run), ${((user + system) / 1e6).toFixed(1)} s of CPU`;
  console.log(`${done.toLocaleString('en')} runs from seed ${seed} passed: ${cost}.`);
  if (done < runs) process.exitCode = 2;
}
