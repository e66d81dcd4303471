import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';

/** Ends TLS in front of a server on loopback, as a managed service does. It notes the names that clients ask for (SNI). */
export async function tlsRelay(certificate: string, to: number) {
  const pem = readFileSync(certificate);
  const names: unknown[] = [];
  const relay = createServer({ key: pem, cert: pem }, (socket) => {
    names.push(socket.servername);
    // Each end learns of a failure when its socket closes.
    pipeline(socket, connect(to, '127.0.0.1'), socket, () => {});
  }).listen(0, '127.0.0.1');
  await once(relay.unref(), 'listening');
  return { port: (relay.address() as AddressInfo).port, names, close: () => void relay.close() };
}
