/** The way from an application's own table to mended copies, with nothing but the installed command. */

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocument } from '@aws-sdk/lib-dynamodb';
import { range, sortBy } from 'es-toolkit';
import { startEmulator } from '../../lib/local/emulator/start-emulator.js';
import { printed, type Started, start } from './run.js';

const TableName = 'blog-production';
const NAMES = ['Ada', 'Grace', 'Edsger', 'Barbara', 'Alan', 'Radia', 'Donald', 'Frances'];
const STALE = [7, 29, 52];

const USERS = NAMES.map((name, i) => ({ PK: `USER#u${i}`, SK: 'PROFILE', name }));
const COMMENTS = range(64).map((i) => ({
  PK: `POST#p${i % 5}`,
  SK: `COMMENT#c${i}`,
  text: `Remark ${i}`,
  authorId: `u${i % NAMES.length}`,
  authorName: NAMES[i % NAMES.length],
}));
const RIGHT = [...USERS, ...COMMENTS];
const DRIFTED = [...USERS, ...COMMENTS.map((one, i) => (STALE.includes(i) ? { ...one, authorName: `Old ${i}` } : one))];

/** `command` is the installed `fanout`. The emulator stands where the application's account would. */
export async function adoptTable(folder: string, command: string): Promise<void> {
  mkdirSync(folder);
  const emulator = await startEmulator();
  const { endpoint } = emulator;
  const client = new DynamoDB(emulator.clientConfig());
  const db = DynamoDBDocument.from(client);
  const launch = (...args: string[]): Started => start(folder, { AWS_ENDPOINT_URL: endpoint }, command, ...args);
  // biome-ignore lint/suspicious/noExplicitAny: what is read from it is asserted
  const fanout = async (status: number, ...args: string[]): Promise<any> => {
    const { child, output } = launch(...args, '--json');
    assert.equal((await once(child, 'close'))[0], status, output.stderr + output.stdout);
    return JSON.parse(output.stdout);
  };
  const holds = async (items: readonly Record<string, unknown>[]): Promise<void> => {
    const { Items = [] } = await db.scan({ TableName });
    assert.deepEqual(sortBy(Items, ['PK', 'SK']), sortBy(items, ['PK', 'SK']));
  };
  let dev: Started | undefined;
  try {
    await createTable(client, db);
    const { tables, rules } = await fanout(0, 'init', '--from-table', TableName);
    const [{ name: rule, config, guess }, ...others] = rules;
    assert.deepEqual([config.fields, guess, others], [{ authorName: 'name' }, false, []]);
    const table = ['--table', `${tables[0]}=${TableName}`];
    assert.equal((await fanout(1, 'audit', ...table)).stale, STALE.length);

    dev = launch('dev', '--endpoint', endpoint, ...table);
    await printed(dev, 'stdout', 'Ready');
    // A drafted rule only observes.
    await holds(DRIFTED);

    const writing = readFileSync(join(folder, 'fanout.config.ts'), 'utf8').replace(
      /\bmode: 'observe'/g,
      "mode: 'write'",
    );
    writeFileSync(join(folder, 'next.config.ts'), writing);
    const { changes, writes } = await fanout(1, 'diff', '--config', 'next.config.ts');
    assert.deepEqual([changes[0].rule, changes[0].options, writes], [rule, ['mode'], STALE.length]);
    const { fingerprint, template } = await fanout(0, 'package', '--config', 'next.config.ts', '--out', 'fanout');
    assert.match(readFileSync(join(folder, template), 'utf8'), /AWS::Lambda::EventSourceMapping/);

    writeFileSync(join(folder, 'fanout.config.ts'), writing);
    for (const i of STALE) await printed(dev, 'stderr', `"COMMENT#c${i}"} authorName\n`);
    await holds(RIGHT);
    await fanout(0, 'backfill', '--wait');
    assert.equal(dev.output.stderr.split(`${rule}: update`).length - 1, STALE.length, dev.output.stderr);
    assert.equal((await fanout(0, 'audit')).checked, COMMENTS.length);
    assert.equal((await fanout(0, 'status')).fingerprint, fingerprint, 'What runs must be what was packaged.');
  } finally {
    if (dev?.child.kill()) await once(dev.child, 'close');
    client.destroy();
    await emulator.stop();
  }
}

async function createTable(client: DynamoDB, db: DynamoDBDocument): Promise<void> {
  await client.createTable({
    TableName,
    BillingMode: 'PAY_PER_REQUEST',
    AttributeDefinitions: ['PK', 'SK'].map((AttributeName) => ({ AttributeName, AttributeType: 'S' })),
    KeySchema: [
      { AttributeName: 'PK', KeyType: 'HASH' },
      { AttributeName: 'SK', KeyType: 'RANGE' },
    ],
    StreamSpecification: { StreamEnabled: true, StreamViewType: 'NEW_AND_OLD_IMAGES' },
  });
  for (const Item of DRIFTED) await db.put({ TableName, Item });
}
