/** Judges what the roles needed against their policies, with an evaluator of IAM's policy language. */

import { runSimulation } from '@cloud-copilot/iam-simulate';
import { memoize } from 'es-toolkit';
import { ACCOUNT } from '../../lib/local/emulator/request.js';

/** From each role's logical id to its statements. */
export function policiesOf(template) {
  const policies = [...template.all('IAM::Policy'), ...template.all('IAM::ManagedPolicy')];
  const roles = template.all('IAM::Role').map(({ id, Policies = [], ManagedPolicyArns }) => {
    if (ManagedPolicyArns) throw new Error(`${id} has a policy that is not in the template.`);
    const own = [...Policies, ...policies.filter(({ Roles }) => Roles?.includes(id))];
    return [id, own.flatMap(({ PolicyDocument }) => PolicyDocument.Statement)];
  });
  return Object.fromEntries(roles);
}

const evaluate = memoize(async (question) => {
  const [Statement, action, resource] = JSON.parse(question);
  const result = await runSimulation(
    {
      request: {
        principal: `arn:aws:iam::${ACCOUNT}:role/caller`,
        action,
        resource: { resource, accountId: ACCOUNT },
        contextVariables: {},
      },
      identityPolicies: [{ name: 'policy', policy: { Version: '2012-10-17', Statement } }],
      serviceControlPolicies: [],
      resourceControlPolicies: [],
      // A key's default policy leaves the decision to IAM.
      resourcePolicy: action.startsWith('kms:') ? KEY_POLICY : undefined,
    },
    {},
  );
  if (result.resultType === 'error') throw new Error(`${action} on ${resource}: ${JSON.stringify(result.errors)}`);
  return result.overallResult === 'Allowed';
});

const KEY_POLICY = {
  Version: '2012-10-17',
  Statement: [{ Effect: 'Allow', Principal: { AWS: `arn:aws:iam::${ACCOUNT}:root` }, Action: 'kms:*', Resource: '*' }],
};

export const allows = async (statements, { action, resource }) =>
  statements.length > 0 && evaluate(JSON.stringify([statements, action, resource]));

export const actionsOf = (statements) => [...new Set(statements.flatMap(({ Action }) => Action))];

export const withoutAction = (statements, action) =>
  statements
    .map((statement) => ({ ...statement, Action: [statement.Action].flat().filter((one) => one !== action) }))
    .filter(({ Action }) => Action.length > 0);

/** The needs that their role's policy does not allow. */
export async function missingGrants(policies, needs) {
  const missing = [];
  for (const need of needs) if (!(await allows(policies[need.role] ?? [], need))) missing.push(need);
  return missing;
}

/** Each action on each resource that allows none of its role's needs. A wildcard in an action is never used. */
export async function unusedGrants(policies, needs) {
  const unused = [];
  for (const [role, statements] of Object.entries(policies)) {
    for (const statement of statements) {
      for (const action of [statement.Action].flat()) {
        const alike = needs.filter((need) => need.role === role && need.action === action);
        for (const resource of [statement.Resource].flat()) {
          const grant = [{ ...statement, Action: action, Resource: resource }];
          // Only a pattern can allow a resource other than itself.
          const candidates = alike.filter((need) => /[*?]/.test(resource) || need.resource === resource);
          const missing = await missingGrants({ [role]: grant }, candidates);
          if (missing.length === candidates.length) unused.push({ role, action, resource });
        }
      }
    }
  }
  return unused;
}
