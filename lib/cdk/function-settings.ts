/** How a handler is told where its resources are: in its environment or, where they do not fit there, in a secret. */

import { SecretValue, Validations } from 'aws-cdk-lib';
import type { IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import type { Construct } from 'constructs';
import { type FunctionSettings, type Resources, SETTINGS_VARIABLE } from '../aws/resources.js';
import { FanoutError } from '../map/fanout-error.js';
import { grantSecret } from './grant-outside.js';
import { templateJson } from './template-text.js';

const ENVIRONMENT_BYTES = 4096;
/** For the variables that CDK, the application and the construct's other props add. */
const OTHER_VARIABLES_BYTES = 200;
const SECRET_BYTES = 65_536;
/** For a name or a URL that is known only at deployment. No queue's URL is longer. */
const TOKEN_BYTES = 138;
/** For the partition, region and account in the ARN of what was imported by its name. */
const PLACE_BYTES = 48;

const TOKEN = /\$\{Token\[[^\]]*\]\}/g;

/** A text with tokens in it is one name, URL or ARN, however many they are. */
function bytesOf(json: string): number {
  const deployed = (text: string): string => {
    const known = text.replace(TOKEN, '');
    return known === text ? text : ' '.repeat(Math.max(TOKEN_BYTES, known.length + PLACE_BYTES));
  };
  return json.replace(/"[^"]*"/g, deployed).length;
}

/** A handler's settings, but for where its resources are. */
export type OwnSettings = Omit<FunctionSettings, 'resources'>;

/** Gives each handler its environment, and creates the secret for the first that needs it. */
export class Environments {
  /** It is no secret, but CloudFormation can fill one with 64 KB, and a parameter of Systems Manager with only 8. */
  secret: Secret | undefined;

  constructor(
    private readonly scope: Construct,
    private readonly resources: Resources,
    private readonly encryptionKey: IKey | undefined,
  ) {}

  /** Only the worker sends events, so no other handler is told their destinations. */
  for(role: IGrantable, own: OwnSettings, sendsEvents: boolean): Record<string, string> {
    const resources = { ...this.resources, ...(!sendsEvents && { events: undefined }) };
    const json = templateJson({ ...own, resources });
    if (bytesOf(json) <= ENVIRONMENT_BYTES - OTHER_VARIABLES_BYTES) return { [SETTINGS_VARIABLE]: json };
    this.secret ??= this.createSecret();
    grantSecret(role, this.secret);
    return { [SETTINGS_VARIABLE]: templateJson({ ...own, resourcesSecret: this.secret.secretArn }) };
  }

  private createSecret(): Secret {
    const json = templateJson(this.resources);
    if (bytesOf(json) > SECRET_BYTES) {
      const message = 'The names of the tables, stores and event rules take more than 64 KB, with their addresses.';
      throw new FanoutError('construct.environment', `${message} Give them shorter names in the map, in ASCII.`);
    }
    const secret = new Secret(this.scope, 'Addresses', {
      description: "dynamo-fanout: the tables' names and the queues' URLs, too many for a function's environment",
      secretStringValue: SecretValue.unsafePlainText(json),
      encryptionKey: this.encryptionKey,
    });
    Validations.of(secret).acknowledge({ id: 'AwsSolutions-SMG4', reason: 'It holds addresses, and no credential.' });
    return secret;
  }
}
