import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { join } from 'node:path';
import type { ClientConfig } from '../../lib/local/emulator/start-emulator.js';
import type { Controls } from './serve-endpoint.js';

/** The emulator, in a process of its own: DynamoDB does not stop serving while one of Lambda's pollers parses records. */
export interface Endpoint {
  /** Settings for a client that the meter knows as `caller`. */
  clientConfig(caller: string): ClientConfig;
  call<Name extends keyof Controls>(
    name: Name,
    ...input: Parameters<Controls[Name]>
  ): Promise<ReturnType<Controls[Name]>>;
  stop(): Promise<void>;
}

const ENDED = "The emulator's process ended.";

export async function startEndpoint(): Promise<Endpoint> {
  const child = fork(join(import.meta.dirname, 'serve-endpoint.ts'), {
    execArgv: ['--import', import.meta.resolve('tsx')],
  });
  const replies = on(child, 'message', { close: ['exit'] });
  const nextReply = async <Result>(): Promise<Result> => {
    const { done, value } = await replies.next();
    if (done) throw new Error(ENDED);
    return value[0].result;
  };
  const config = await nextReply<ClientConfig>();
  return {
    clientConfig: (caller) => ({ ...config, credentials: { ...config.credentials, accessKeyId: caller } }),
    async call(...message) {
      if (!child.connected) throw new Error(ENDED);
      child.send(message);
      return nextReply();
    },
    async stop() {
      if (child.kill()) await once(child, 'exit');
    },
  };
}
