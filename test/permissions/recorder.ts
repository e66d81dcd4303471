/** Proxies on loopback that note what IAM would have to allow for each request. */

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as httpRequest } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { escape as escapeXml } from 'es-toolkit';
import { onTestFinished } from 'vitest';
import { permissionsNeeded } from '../deploy/permissions-needed.js';
import { STACK_ID } from './resources.js';

/** A caller's access key is its role's logical id. */
const signerOf = ({ headers }) => /Credential=([^/]*)/.exec(headers.authorization ?? '')?.[1];

/**
 * Stands before the emulator, and answers for Secrets Manager and CloudFormation, which that lacks. It delivers a
 * delayed message at once, and moves the clock on by its delay.
 */
export async function recordAws(cloud) {
  const iterators = new Map();
  const port = await serve(createServer(), async (request, body, signal) => {
    const target = request.headers['x-amz-target'];
    const needs = permissionsNeeded(target, body, { stackId: STACK_ID, iterators });
    const refusal = await cloud.authorize(signerOf(request), needs);
    if (refusal) return json({ __type: 'AccessDeniedException', message: refusal }, 400);
    if (!target) return { status: 200, type: 'text/xml', body: describeStacks(cloud.template.outputs) };
    const input = JSON.parse(body);
    if (target.startsWith('secretsmanager')) return json({ SecretString: cloud.secret(input.SecretId) });

    const delayed = [input, ...(input.Entries ?? [])].filter(({ DelaySeconds }) => DelaySeconds > 0);
    cloud.skip(Math.max(0, ...delayed.map(({ DelaySeconds }) => DelaySeconds)));
    for (const message of delayed) message.DelaySeconds = 0;
    const reply = await forward(cloud.emulator.endpoint, request, JSON.stringify(input), signal);
    if (target.startsWith('DynamoDBStreams') && reply.status === 200) {
      const { ShardIterator, NextShardIterator } = JSON.parse(reply.body);
      iterators.set(ShardIterator ?? NextShardIterator, needs[0][1]);
    }
    return reply;
  });
  return `http://127.0.0.1:${port}`;
}

/**
 * Stands before a real OpenSearch server as the domain `domainArn`, and gives its host. The commands sign only for
 * Amazon's own host names, so a request with no signature is the operator's.
 */
export async function recordDomain(cloud, domainArn, serverUrl) {
  const pem = readFileSync(process.env.FANOUT_TEST_CERTIFICATE);
  const port = await serve(createTlsServer({ key: pem, cert: pem }), async (request, body, signal) => {
    const action = `es:ESHttp${request.method[0]}${request.method.slice(1).toLowerCase()}`;
    const needs = [[action, domainArn + request.url.split('?')[0]]];
    const refusal = await cloud.authorize(signerOf(request) ?? cloud.roleOf('Operator'), needs);
    return refusal ? json({ Message: refusal }, 403) : forward(serverUrl, request, body, signal);
  });
  return `localhost:${port}`;
}

async function serve(server, answer) {
  server.keepAliveTimeout = 0;
  server.on('request', async (request, response) => {
    const left = new AbortController();
    response.on('close', () => response.writableEnded || left.abort());
    const { status, type, body } = await text(request)
      .then((sent) => answer(request, sent, left.signal))
      .catch((error) => ({ status: 500, type: 'text/plain', body: String(error) }));
    // The SDK would set its clock by the date.
    response.sendDate = false;
    response.writeHead(status, { 'content-type': type }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

async function forward(origin, { method, url, headers }, body, signal) {
  const { 'transfer-encoding': _, ...kept } = headers;
  const options = { method, signal, headers: { ...kept, 'content-length': Buffer.byteLength(body) } };
  const [reply] = await once(httpRequest(origin + url, options).end(body), 'response');
  return { status: reply.statusCode, type: reply.headers['content-type'] ?? 'text/plain', body: await text(reply) };
}

const json = (value, status = 200) => ({ status, type: 'application/json', body: JSON.stringify(value) });

function describeStacks(outputs) {
  const tag = (name, content) => `<${name}>${content}</${name}>`;
  const members = outputs.map(({ Description = '', Value }, i) =>
    tag('member', tag('OutputKey', i) + tag('OutputValue', escapeXml(Value)) + tag('Description', Description)),
  );
  const stack = tag('member', tag('Outputs', members.join('')));
  return tag('DescribeStacksResponse', tag('DescribeStacksResult', tag('Stacks', stack)));
}
