/**
 * For every request, `client.send` works out the endpoint, the headers and the signer anew, and that is half of a
 * worker's computing. Writes come in long runs that differ only in their bodies. So the SDK builds one request, and the
 * next ones reuse it, with the SDK's own signer and connections. The SDK still decodes every refusal.
 */

import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { DynamoDBClient, UpdateItemCommand } from '@aws-sdk/client-dynamodb';

type Signer = Awaited<ReturnType<DynamoDBClient['config']['signer']>>;
type Request = Parameters<Signer['sign']>[0];

interface Response {
  readonly statusCode: number;
  readonly body: Readable;
}

/** A request that succeeded, as it was before it was signed. */
interface Model {
  readonly request: Request;
  readonly signer: Signer;
}

/** Sends one kind of write, whose reply is of no interest. It fails as `client.send` does. The client must not retry. */
export function writeSender<Input extends { TableName: string | undefined }>(
  client: DynamoDBClient,
  Command: new (input: Input) => object,
): (input: Input) => Promise<void> {
  // The table is one of the things that the SDK chooses an endpoint by.
  const models = new Map<Input['TableName'], Model | undefined>();
  return async (input) => {
    const command = (): UpdateItemCommand => new Command(input) as UpdateItemCommand;
    const model = models.get(input.TableName);
    if (!model) return void models.set(input.TableName, await sendAsModel(client, command()));
    try {
      const response = await sendLike(client, model, input);
      await (response.statusCode === 200 ? finished(response.body.resume()) : decode(client, command(), response));
    } catch (error) {
      // The SDK may learn from a failure, as it does of a wrong clock or of revoked credentials.
      models.delete(input.TableName);
      throw error;
    }
  };
}

async function sendAsModel(client: DynamoDBClient, command: UpdateItemCommand): Promise<Model | undefined> {
  let model: Model | undefined;
  command.middlewareStack.add(
    (next, { endpointV2 }) =>
      async (args) => {
        const request = args.request as Request;
        // The trace is this invocation's alone.
        const { 'X-Amzn-Trace-Id': _trace, ...headers } = request.headers;
        const signer = await client.config.signer(endpointV2?.properties?.authSchemes?.[0]);
        model = { request: { ...request, headers, body: undefined }, signer };
        return next(args);
      },
    { step: 'build', priority: 'low' },
  );
  await client.send(command);
  return model;
}

async function sendLike({ config }: DynamoDBClient, { request, signer }: Model, input: object): Promise<Response> {
  const body = JSON.stringify(input, bytesAsBase64);
  const headers = { ...request.headers, 'content-length': String(Buffer.byteLength(body)) };
  const signingDate = new Date(Date.now() + config.systemClockOffset);
  const signed = await signer.sign({ ...request, headers, body }, { signingDate });
  return (await config.requestHandler.handle(signed)).response;
}

/** Gives the SDK a response that has already come, in place of sending the command. */
function decode(client: DynamoDBClient, command: UpdateItemCommand, response: Response): Promise<unknown> {
  command.middlewareStack.add(() => async () => ({ response }), { step: 'deserialize', priority: 'low' });
  return client.send(command);
}

function bytesAsBase64(this: Record<string, unknown>, name: string, value: unknown): unknown {
  // `value` has already been through its own `toJSON`.
  const original = this[name];
  return original instanceof Uint8Array ? Buffer.from(original).toString('base64') : value;
}
