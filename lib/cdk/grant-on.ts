import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { chunk, uniq } from 'es-toolkit';

/** CDK spreads a large role's statements over managed policies of 6 KB, but never splits one. Three of these fill a policy. */
const ARNS_PER_STATEMENT = 10;

/** CDK takes an ARN that is known only at deployment to have 150 characters. That of a table's index or stream is often longer. */
export function allowForLongArns({ node }: Construct): void {
  const key = '@aws-cdk/aws-iam.arnSizeEstimate';
  node.setContext(key, node.tryGetContext(key) ?? 175);
}

/** Grants the same actions on many resources, in few enough characters that 200 of them fit on one role. */
export function grantOn(grantee: IGrantable, actions: readonly string[], arns: readonly string[]): Grant[] {
  return chunk(uniq(arns), ARNS_PER_STATEMENT).map((resourceArns) =>
    Grant.addToPrincipal({ grantee, actions: [...actions], resourceArns }),
  );
}
