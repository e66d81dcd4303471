import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { expect, onTestFinished } from 'vitest';
import { commandFile } from './command.js';
import { tableOf } from './start-world.js';

/** Runs the real `fanout dev` for one test, and resolves once it is ready. */
export async function runDev(config, seed, ...flags) {
  const folder = mkdtempSync(join(tmpdir(), 'fanout-example-'));
  const out = join(folder, 'local.json');
  const command = [commandFile(), 'dev', '--config', config, '--seed', seed, '--out', out, ...flags];
  const child = spawn(process.execPath, command);
  const closed = once(child, 'close');
  const notes = [];
  child.stderr.on('data', (text) => notes.push(text));
  onTestFinished(async () => {
    child.kill('SIGTERM');
    await closed;
    rmSync(folder, { recursive: true });
  });
  await Promise.race([once(child.stdout, 'data'), closed]);
  if (child.exitCode !== null) throw new Error(`fanout dev ended early: ${notes.join('')}`);

  const { endpoint, tables } = JSON.parse(readFileSync(out, 'utf8'));
  const client = new DynamoDBClient({ endpoint });
  onTestFinished(() => client.destroy());
  const stop = () => child.kill('SIGTERM') && closed;
  return { client, folder, stop, table: (name) => tableOf(client, tables[name]), notes: () => notes.join('') };
}

/** Another process cannot be asked whether it has settled. */
export const eventually = (read) => expect.poll(read, { timeout: 60_000 });
