import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { createClients, TIMEOUTS } from '../../lib/aws/clients.js';
import { dynamoDatabase } from '../../lib/aws/dynamo-database.js';
import { STATE_TABLE, stateKey } from '../../lib/engine/state/state-table.js';

const ok = (response) => response.end('{}');
const refuse =
  (name, body, headers = {}) =>
  (response) =>
    response.writeHead(400, headers).end(JSON.stringify({ __type: `com.amazon#${name}`, ...body }));

/** The real SDK, against a server that gives these replies in turn. */
async function answering(...replies) {
  const dates = [];
  const server = createServer((request, response) => {
    dates.push(request.headers['x-amz-date']);
    request.resume().on('end', () => replies.shift()(response));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const clients = createClients({ endpoint: `http://127.0.0.1:${server.address().port}` });
  onTestFinished(() => {
    clients.destroy();
    server.close();
  });
  const database = dynamoDatabase(clients.dynamodb, { tables: {}, stateTable: 'state' });
  const key = stateKey('a');
  const read = () => database.get(STATE_TABLE, [key]);
  const write = () => database.write({ action: 'delete', table: STATE_TABLE, key, conditions: [] });
  return { read, write, dates, client: clients.dynamodb };
}

test.each(['read', 'write'])('a %s whose reply stalls after its headers times out', async (operation) => {
  const { socketTimeout } = TIMEOUTS;
  onTestFinished(() => void Object.assign(TIMEOUTS, { socketTimeout }));
  Object.assign(TIMEOUTS, { socketTimeout: socketTimeout / 20 });
  const service = await answering(ok, (response) => response.writeHead(200, { 'content-length': 100 }).write('{'));
  await service[operation]();
  await expect(service[operation]()).rejects.toMatchObject({ reason: 'unavailable' });
});

const expired = refuse(
  'InvalidSignatureException',
  { message: 'Signature expired: it is now earlier than allowed.' },
  { date: 'Sun, 01 Jan 2040 12:30:00 GMT' },
);

test.each(['read', 'write'])(
  'a %s that a wrong clock spoilt is sent once more, by the right one',
  async (operation) => {
    const service = await answering(ok, expired, ok, expired, expired);
    await service[operation]();
    await service[operation]();
    expect(service.dates[2]).toMatch(/^20400101T12/);
    await expect(service[operation]()).rejects.toMatchObject({ reason: 'denied' });
    expect(service.dates).toHaveLength(5);
  },
);

test.each([
  ['ProvisionedThroughputExceededException', 'ThrottlingReasons'],
  ['ThrottlingException', 'throttlingReasons'],
])('a %s names the limit and the index', async (name, field) => {
  const reasons = [{ reason: 'IndexWriteKeyRangeThroughputExceeded', resource: 'table/app/index/ByAuthor' }];
  const { write } = await answering(refuse(name, { message: 'Slow down.', [field]: reasons }));
  await expect(write()).rejects.toThrow('IndexWriteKeyRangeThroughputExceeded on table/app/index/ByAuthor');
});

test('an SDK that works otherwise inside is named as the cause, and not taken for an outage', async () => {
  const { read, write, client } = await answering(ok);
  const otherwise = (next) => async (args) => {
    args.request.headers['content-type'] = 'application/cbor';
    return args.input.RequestItems ? { output: {}, response: {} } : next(args);
  };
  client.middlewareStack.add(otherwise, { step: 'build', priority: 'high' });
  for (const send of [read, write]) await expect(send()).rejects.toMatchObject({ code: 'sdk.unsupported' });
});

test('each SDK client is pinned, since an install has no lock file, and every part runs on Node 20', () => {
  const { packages } = JSON.parse(readFileSync(new URL('../../package-lock.json', import.meta.url), 'utf8'));
  const { dependencies } = packages[''];
  const clients = Object.keys(dependencies).filter((name) => name.startsWith('@aws-sdk/client-'));
  expect(clients.length).toBeGreaterThan(4);
  for (const name of clients) expect(dependencies[name], name).toBe(packages[`node_modules/${name}`].version);
  const parts = Object.entries(packages).filter(([path, { dev }]) => !dev && /@(aws-sdk|smithy)\//.test(path));
  for (const [path, { engines }] of parts) expect(Number(/\d+/.exec(engines.node)), path).toBeLessThanOrEqual(20);
});

test('light-my-request, which only the SQS emulator imports, is held at a release whose cookie runs on Node 20', () => {
  const { dependencies } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  expect(dependencies['light-my-request']).toBe('6.6.0');
});
