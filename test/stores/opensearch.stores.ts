import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { omit, range } from 'es-toolkit';
import { expect, test } from 'vitest';
import { openStore } from '../../lib/stores/open-store.js';
import { withOpensearch } from './by-hand.js';
import { contractCases } from './contract.js';
import { storeFixture, TICKET } from './fixture.js';
import { mirrorCases, mirrorWorld, source } from './mirror-cases.js';
import { startOpensearch } from './servers.js';

const document = { name: { S: 'a' } };

const the = storeFixture('opensearch', startOpensearch, { tls: true });
const { at, put, remove, write } = the;
const hand = (use) => withOpensearch(the.server.url, use);
const putVersioned = (key, version) => the.hand.put(at(key), { name: 'theirs' }, { version, version_type: 'external' });

async function withPipeline(...processors) {
  const id = the.region.collection;
  await hand((client) => client.ingest.putPipeline({ id, body: { processors } }));
  await the.hand.create(the.region, { settings: { default_pipeline: id } });
}

contractCases(the);
mirrorCases(the);

test("another tool's document, versioned in microseconds, is no stray and is not taken over", async () => {
  for (const key of [1, 2]) await putVersioned(key, TICKET);
  const world = await mirrorWorld(the, { items: [source(1, 'Ada')] });
  expect(await world.causes()).toEqual(['foreign-document']);
  expect((await world.audit('--fix')).json).toMatchObject({ fixed: 0, unfixed: 2, orphans: 1 });
  for (const key of [1, 2]) expect(await the.hand.get(at(key))).toEqual({ name: 'theirs' });
});

test('what a release without markers wrote stays its own, and gets its marker', async () => {
  for (const key of [1, 2, 3]) await putVersioned(key, TICKET);
  const asReleased = async ({ state }) => {
    const item = await state.get({ pk: 'rules', sk: 'names' });
    await state.put({ ...item, json: JSON.stringify(omit(JSON.parse(item.json), ['released'])) });
  };
  const world = await mirrorWorld(the, { before: asReleased, items: [source(1, 'Ada'), source(2, 'Bo')] });
  await world.remove(source(2));
  await world.settled();
  expect(await world.causes()).toEqual([]);
  expect(await the.store.read([1, 2].map(at))).toEqual([
    { document: { name: { S: 'Ada' } }, ticketed: true },
    undefined,
  ]);
  // With no source, nothing shows whose it is.
  expect((await world.audit('--fix')).json).toMatchObject({ fixed: 0, orphans: 1 });
  expect(await the.hand.get(at(3))).toEqual({ name: 'theirs' });
});

test('only a version that could be a ticket looks like the work of a release that left no proof', async () => {
  await putVersioned('ticket', TICKET);
  await putVersioned('count', 7);
  await putVersioned('huge', '7300000000000000000');
  const found = await the.store.read(['ticket', 'count', 'huge'].map(at));
  expect(found.map(({ ticketed, presumed = false }) => [ticketed, presumed])).toEqual([
    [false, true],
    [false, false],
    [false, false],
  ]);
});

test.each([
  ['refuse', 'foreign-document'],
  ['adopt', 'store-refused'],
])('a version above any ticket is a dead letter, and is not said to be fixed: %s', async (existing, cause) => {
  await putVersioned(1, '7300000000000000000');
  const world = await mirrorWorld(the, { items: [source(1, 'Ada')], options: { existing } });
  expect(await world.causes()).toContain(cause);
  expect((await world.audit('--fix')).json).toMatchObject({ fixed: 0, unfixed: 1 });
  expect(await write({ ...remove(1, 1), replaces: await the.snapshot(1) })).toEqual(['store-refused']);
});

test("a copy of a mirror's document under another id is not the mirror's", async () => {
  await write(put('k', 1, 'a'));
  await the.hand.put(at('copy'), await the.hand.getNative(at('k')));
  expect(await write(remove('copy', 2))).toEqual(['foreign-document']);
});

test('an index with custom routing is neither written nor believed', async () => {
  await the.hand.create(the.region, { settings: { number_of_shards: 4 } });
  for (const key of range(8)) await the.hand.put(at(key), { name: 'theirs' }, { routing: 'tenant', refresh: true });
  const unfit = { reason: 'store-unfit', message: expect.stringMatching(/custom routing.* Reindex/) };
  await expect(write(put(1, 1, 'a'), remove(2, 1))).rejects.toMatchObject(unfit);
  await expect(the.store.read([at(1)])).rejects.toMatchObject(unfit);
  await expect(the.listed()).rejects.toMatchObject(unfit);
  expect(await the.hand.all(the.region)).toHaveLength(8);
  const audited = await (await mirrorWorld(the)).command('audit', '--restart');
  expect([audited.status, audited.stderr]).toEqual([2, expect.stringMatching(/^(?!.*\n\s+at ).*custom routing/s)]);
});

test.each([
  ['a strict mapping', { mappings: { dynamic: 'strict', properties: { name: { type: 'text' } } } }, true],
  ['several shards', { settings: { number_of_shards: 4 } }, true],
  ['no _source', { mappings: { _source: { enabled: false } } }, 'store-unfit'],
  ['a _source without the marker', { mappings: { _source: { includes: ['name'] } } }, 'store-unfit'],
])('whether an index with %s fits', async (_, body, result) => {
  await the.hand.create(the.region, body);
  expect(await write(put('k', 1, 'a')).catch(({ reason }) => [reason])).toEqual([result]);
});

test('an index that is replaced by a strict one is written at once', async () => {
  for (const ticket of [1, 2]) await write(put('k', ticket, 'a'));
  await the.hand.drop(the.region);
  await the.hand.create(the.region, { mappings: { dynamic: 'strict', properties: { name: { type: 'text' } } } });
  expect(await write(put('k', 3, 'b'))).toEqual([true]);
});

test('what a pipeline adds or changes is no drift, and a later edit is', async () => {
  await withPipeline({ set: { field: 'indexedAt', value: '{{_ingest.timestamp}}' } }, { uppercase: { field: 'name' } });
  const world = await mirrorWorld(the, { items: [source(1, 'Ada'), source(2, 'Bo')] });
  expect(await the.hand.get(at(1))).toEqual({ name: 'ADA', indexedAt: expect.any(String) });
  expect(await world.audit()).toMatchObject({ status: 0, json: { stale: 0 } });
  await the.hand.edit(at(1), { name: 'Wrong' });
  await world.behindItsBack(() => world.put(source(2, 'Cy')));
  expect((await world.audit('--fix')).json).toMatchObject({ unfixed: 0 });
  expect([(await the.hand.get(at(1))).name, (await the.hand.get(at(2))).name]).toEqual(['ADA', 'CY']);
  expect(await world.audit()).toMatchObject({ status: 0, json: { stale: 0 } });
});

test('a document that a pipeline fails on or drops is refused alone', async () => {
  await withPipeline({ fail: { if: "ctx.name == 'fail'", message: 'No' } }, { drop: { if: "ctx.name == 'drop'" } });
  expect(await write(put(1, 1, 'fail'), put(2, 1, 'a'), put(3, 1, 'drop'))).toEqual([
    'store-refused',
    true,
    'store-refused',
  ]);
});

test('an index that it makes keeps fractions, though its first number was whole', async () => {
  const price = (key, N) => ({ ...put(key, 1), document: { price: { N }, size: { M: { kg: { N } } } } });
  await write(price('whole', '10'));
  await write(price('fraction', '10.5'));
  await the.listed();
  for (const field of ['price', 'size.kg']) {
    const query = { range: { [field]: { gt: 10.25 } } };
    const { body } = await hand((client) => client.search({ index: the.region.collection, body: { query } }));
    expect(body.hits.hits.map(({ _id }) => _id)).toEqual([at('fraction').key]);
  }
});

test('an index that a write in flight made again, after it was dropped, is mended', async () => {
  await write(put('k', 1, 'a'));
  const body = await the.hand.getNative(at('k'));
  await the.hand.drop(the.region);
  await hand((client) => client.index({ index: the.region.collection, id: at('k').key, body }));
  await the.store.close();
  expect(await write(put('k', 2, 'b'))).toEqual([true]);
  const settings = await hand((client) => client.indices.getSettings({ index: the.region.collection }));
  expect(settings.body[the.region.collection].settings.index.gc_deletes).toBe('900s');
});

test('an index that forgets its deletes too soon is not written, until that is mended', async () => {
  const writes = [{ place: { collection: 'forgetful', key: 'k' }, ticket: TICKET, document }];
  await hand((client) => client.indices.create({ index: 'forgetful' }));
  await expect(the.store.write(writes)).rejects.toThrow('forgets a delete after 60s. Send PUT /forgetful/_settings');
  expect(await the.store.read([writes[0].place])).toEqual([undefined]);
  await hand((client) => client.indices.putSettings({ index: 'forgetful', body: { 'index.gc_deletes': '15m' } }));
  expect(await the.store.write(writes)).toEqual([true]);
});

test('an id past 512 bytes is refused alone', async () => {
  const write = (key, document) => ({ place: { collection: 'ids', key }, ticket: TICKET, document });
  const results = await the.store.write([
    write('é'.repeat(257), document),
    write('é'.repeat(256), document),
    write('x'.repeat(513)),
  ]);
  expect(results.map((result) => result.reason ?? result)).toEqual(['store-refused', true, true]);
  expect(await the.store.read([write('x'.repeat(513)).place])).toEqual([undefined]);
});

test('requests to a domain are signed', async () => {
  const seen = [];
  const relay = createServer((incoming, reply) => {
    seen.push(incoming.headers.authorization);
    const { method, headers } = incoming;
    incoming.pipe(
      request(the.server.url + incoming.url, { method, headers }, (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
      ),
    );
  }).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  const signing = {
    region: 'eu-west-1',
    credentials: async () => ({ accessKeyId: 'local', secretAccessKey: 'local' }),
  };
  const store = await openStore('opensearch', async () => ({
    url: `http://127.0.0.1:${relay.address().port}`,
    signing,
  }));
  expect(await store.write([{ place: { collection: 'signed', key: 'k' }, ticket: TICKET, document }])).toEqual([true]);
  await store.close();
  relay.close();
  expect(new Set(seen.map((header) => /Credential=local\/\d+\/([^,]*)/.exec(header)?.[1]))).toEqual(
    new Set(['eu-west-1/es/aws4_request']),
  );
});
