import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { request, TIMEOUTS } from '../lib/aws/clients.js';

export const secrets = new SecretsManagerClient({ requestHandler: TIMEOUTS });

export async function readSecret(what: string, SecretId: string | undefined): Promise<string | undefined> {
  return (await request(what, () => secrets.send(new GetSecretValueCommand({ SecretId })))).SecretString;
}
