import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findTool } from '../../scripts/deploy/find-tool.js';

/** Makes a certificate for `localhost`, with its key in the same file. The tests' processes trust it as users' would. */
export default function setup(): () => void {
  const openssl = findTool({
    command: 'openssl',
    setting: 'FANOUT_OPENSSL',
    probe: ['version', /^OpenSSL/],
    packages: ['openssl'],
    advice: 'Install OpenSSL.',
  });
  const folder = mkdtempSync(join(tmpdir(), 'fanout-tls-'));
  const file = join(folder, 'localhost.pem');
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -addext subjectAltName=DNS:localhost';
  execFileSync(openssl, [...request.split(' '), '-keyout', file, '-out', file], { stdio: 'pipe' });
  process.env.NODE_EXTRA_CA_CERTS = file;
  process.env.FANOUT_TEST_CERTIFICATE = file;
  return () => rmSync(folder, { recursive: true });
}
