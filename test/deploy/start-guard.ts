import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { permissionsNeeded } from './permissions-needed.js';

/**
 * Stands between the callers and moto, where IAM would. A caller's access key is its role's name in `policies`, which
 * give the actions allowed on each resource. Only an exact match counts, so it is stricter than IAM.
 */
export async function startGuard(moto, stackId, policies) {
  const iterators = new Map();
  const denied = [];
  // Moto is not safe under threads: side by side, a failed transaction can undo another request's write.
  let turn = Promise.resolve();
  const inTurn = (send) => {
    const reply = turn.then(send);
    turn = reply.catch(() => {});
    return reply;
  };

  async function answer(request) {
    const body = await text(request);
    const { authorization, 'x-amz-target': target, 'content-type': type } = request.headers;
    const role = /Credential=([^/]*)/.exec(authorization)[1];
    const needs = permissionsNeeded(target, body, { stackId, iterators });
    const missing = needs.find(([action, resource]) => !policies[role]?.[resource]?.includes(action));
    if (missing) {
      denied.push([role, ...missing]);
      const message = `${role} is not authorized to perform: ${missing[0]} on resource: ${missing[1]}`;
      return { status: 400, type, body: JSON.stringify({ __type: 'AccessDeniedException', message }) };
    }

    const headers = { authorization, 'content-type': type, ...(target && { 'x-amz-target': target }) };
    const send = async () => {
      const reply = await fetch(moto, { method: 'POST', headers, body });
      return { status: reply.status, type: reply.headers.get('content-type'), body: await reply.text() };
    };
    const reply = await (target?.startsWith('DynamoDB') ? inTurn(send) : send());
    if (target?.startsWith('DynamoDBStreams') && reply.status === 200) {
      const { ShardIterator, NextShardIterator } = JSON.parse(reply.body);
      iterators.set(ShardIterator ?? NextShardIterator, needs[0][1]);
    }
    return reply;
  }

  const server = createServer(async (request, response) => {
    const { status, type, body } = await answer(request).catch((error) => {
      return { status: 500, type: 'text/plain', body: String(error) };
    });
    response.writeHead(status, { 'content-type': type }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    denied,
    stop: () => server.close().closeAllConnections(),
  };
}
