/** The permissions of a store's own function, and of the commands on a domain, with the real driver and server. */

import { Key } from 'aws-cdk-lib/aws-kms';
import { Domain } from 'aws-cdk-lib/aws-opensearchservice';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { mapValues } from 'es-toolkit';
import { expect, onTestFinished, test } from 'vitest';
import { ACCOUNT, REGION } from '../../lib/local/emulator/request.js';
import { bundleHandlers } from '../../scripts/build/bundle-handlers.js';
import { withOpensearch } from '../stores/by-hand.js';
import { startOpensearch } from '../stores/servers.js';
import { Cloud } from './cloud.js';
import { recordDomain } from './recorder.js';
import { secretArn } from './resources.js';
import { grantedAndNotUsed, neededAndNotGranted, withEachActionTakenOut } from './verdict.js';

const DOMAIN = `arn:aws:es:${REGION}:${ACCOUNT}:domain/search`;

/** Each store has a mirror, a table and an index of its name. One is a domain, and the other's URL is in a secret. */
const STORES = ['signed', 'plain'];
const forEach = (make) => Object.fromEntries(STORES.map((name) => [name, make(name)]));

const config = {
  tables: { ...forEach(() => ({ partitionKey: 'PK' })), teams: { partitionKey: 'PK' } },
  entities: {
    ...forEach((table) => ({ table, key: { PK: '{id}' } })),
    Team: { table: 'teams', key: { PK: '{teamId}' } },
  },
  stores: forEach(() => ({ type: 'opensearch' })),
  // The mirrors pass on a derived value, whose source is in another table.
  copies: Object.fromEntries(
    STORES.map((to) => [`${to}Team`, { from: 'Team', to, ref: { teamId: 'team' }, fields: { teamName: 'name' } }]),
  ),
  mirrors: forEach((name) => ({
    from: name,
    store: name,
    collection: name,
    key: '{id}',
    fields: { name: 'name', teamName: 'teamName' },
    existing: 'adopt',
  })),
};

test("a store's function and an operator are granted all that they ask for, and nothing else", async () => {
  await bundleHandlers();
  const server = await startOpensearch();
  onTestFinished(server.stop);
  const cloud = await Cloud.start();
  const domainEndpoint = await recordDomain(cloud, DOMAIN, server.url);
  cloud.secrets.set(secretArn('plain'), server.url);
  const deploy = (map, seed) =>
    cloud.deploy(
      (stack) => ({
        config: map,
        encryptionKey: new Key(stack, 'Key'),
        stores: {
          signed: { domain: Domain.fromDomainAttributes(stack, 'Domain', { domainArn: DOMAIN, domainEndpoint }) },
          plain: { secret: Secret.fromSecretCompleteArn(stack, 'Url', secretArn('plain')) },
        },
      }),
      seed,
    );
  const urls = ['--store', `signed=https://${domainEndpoint}`, '--store', `plain=${server.url}`];
  const fanout = (...args) => cloud.fanout(...args, ...urls);
  const byHand = (use) =>
    withOpensearch(server.url, (client) => Promise.all(STORES.map((index) => use(client, index))));
  const put = (item) => Promise.all(STORES.map((name) => cloud.table(name).put({ team: 'red', ...item })));
  const names = (id) => byHand(async (client, index) => (await client.get({ index, id })).body._source.name);

  /** Each state in which a writer can find its index: someone else's, made again by a write in flight, and missing. */
  const INDEXES = [
    { settings: { number_of_shards: 2, gc_deletes: '15m' } },
    { mappings: { properties: { _fanout: { type: 'object', enabled: false } } } },
    undefined,
  ];
  async function replaceIndexes(body) {
    await byHand(async (client, index) => {
      await client.indices.delete({ index }, { ignore: [404] });
      if (body) await client.indices.create({ index, body });
      if (body) await client.index({ index, id: 'ada', body: { name: 'theirs' } });
    });
    // What a function knows of an index lasts a minute.
    cloud.skip(61);
  }

  await deploy(config, async () => {
    await cloud.table('teams').put({ PK: 'red', name: 'Red' });
    await put({ PK: 'bo', name: 'Bo' });
  });
  for (const [i, body] of INDEXES.entries()) {
    await replaceIndexes(body);
    await cloud.with('handled', () => put({ PK: 'ada', name: `Ada ${i}` }));
    expect(await names('ada')).toEqual([`Ada ${i}`, `Ada ${i}`]);
    await replaceIndexes(body);
    await cloud.with('handled', () => fanout('audit', '--fix', '--yes'));
    expect(await names('bo')).toEqual(['Bo', 'Bo']);
  }
  // The index refuses an object where it has text, which makes a dead letter.
  await cloud.with('handled', () => put({ PK: 'cy', name: { first: 'Cy' } }));
  await cloud.with('failed', () => put({ PK: 'cy', name: 'Cy' }));
  await cloud.fire('Audit');
  for (const command of [
    ['status'],
    ['dlq', 'replay'],
    ['explain', '{"PK":"ada"}', '--table', 'signed'],
    ['backfill', '--estimate'],
    ...STORES.map((rule) => ['backfill', '--rule', rule, '--wait']),
  ])
    await fanout(...command);
  await cloud.settled();

  // A document that was taken over comes back, also once its mirror only observes.
  await byHand((client, index) => client.index({ index, id: 'di', body: { name: 'theirs' } }));
  await cloud.with('handled', () => put({ PK: 'di', name: 'Di' }));
  await deploy({ ...config, mirrors: mapValues(config.mirrors, (mirror) => ({ ...mirror, mode: 'observe' })) });
  await fanout('undo', '--rule', 'signed', '--yes');
  expect(await names('di')).toEqual(['theirs', 'Di']);

  // permissions.test.ts answers for the other grants of the worker, the stream handler and the operator.
  const ofStores = (grant) => /Store| es:/.test(grant);
  expect.soft(await neededAndNotGranted(cloud)).toEqual([]);
  expect.soft((await grantedAndNotUsed(cloud)).filter(ofStores)).toEqual([]);
  const { found, unnoticed } = await withEachActionTakenOut(cloud);
  expect(unnoticed.filter(ofStores)).toEqual([]);
  expect(found).toEqual(expect.arrayContaining(['StoresignedRole es:ESHttpPut', 'Operator es:ESHttpDelete']));
});
