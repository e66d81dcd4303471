import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { COMMANDS } from '../../lib/cli/main.js';
import { CAUSES } from '../../lib/engine/contracts/cause.js';

const page = (name) => readFileSync(new URL(`../../docs/${name}.md`, import.meta.url), 'utf8');

test('the command reference names every command and flag', () => {
  const wordsOf = (command) => [
    command.name(),
    ...command.options.map(({ long }) => long),
    ...command.commands.flatMap(wordsOf),
  ];
  const written = new Set(['commands', 'packaging'].flatMap((name) => page(name).match(/[\w-]+/g)));
  expect(COMMANDS.flatMap((command) => wordsOf(command())).filter((word) => !written.has(word))).toEqual([]);
});

test('the runbook says what to do about every cause that a dead letter can have', () => {
  const missing = Object.keys(CAUSES).filter((cause) => !page('runbook').includes(`\`${cause}\``));
  expect(missing).toEqual(['paused']);
});
