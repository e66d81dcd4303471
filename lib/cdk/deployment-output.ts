import { CfnOutput, type CfnOutputProps, Names, Stack } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import type { Resources } from '../aws/resources.js';
import { templateJson } from './template-text.js';

/** The stack that `cdk deploy` and `--stack` name, however deeply the construct is nested. */
export function topStackOf(construct: Construct): Stack {
  const stack = Stack.of(construct);
  return stack.nestedStackParent ? topStackOf(stack.nestedStackParent) : stack;
}

/** The commands find this output by its description. Both that and the value are a stored format. */
export function addDeploymentOutput(scope: Construct, resources: Resources, fingerprint: string): void {
  const value = templateJson({ v: 1, ...resources, fingerprint });
  addOutput(scope, 'Deployment', { description: 'dynamo-fanout deployment', value });
}

/** From a nested stack it goes to the top one. */
export function addOutput(scope: Construct, id: string, props: CfnOutputProps): void {
  if (Stack.of(scope).nested) new CfnOutput(topStackOf(scope), `${Names.uniqueId(scope).slice(-200)}${id}`, props);
  else new CfnOutput(scope, id, props);
}
