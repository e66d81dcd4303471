/**
 * A template's resources and outputs, with every reference as text. `lookUp(logicalId, attribute)` gives the text:
 * a real name after a deployment, or a readable stand-in.
 */
export function readTemplate(template, lookUp) {
  const evaluate = (value) => {
    if (Array.isArray(value)) return value.map(evaluate);
    if (typeof value !== 'object' || value === null) return value;
    if (value.Ref) return lookUp(value.Ref);
    if (value['Fn::GetAtt']) return lookUp(...value['Fn::GetAtt']);
    if (value['Fn::Join']) return evaluate(value['Fn::Join'][1]).join(value['Fn::Join'][0]);
    if (value['Fn::Select']) return evaluate(value['Fn::Select'][1])[value['Fn::Select'][0]];
    if (value['Fn::Split']) return evaluate(value['Fn::Split'][1]).split(value['Fn::Split'][0]);
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, evaluate(member)]));
  };
  const resources = Object.entries(template.Resources).map(([id, { Properties, ...rest }]) => ({
    id,
    ...rest,
    ...evaluate(Properties),
  }));
  const all = (type) => resources.filter(({ Type }) => Type === `AWS::${type}`);
  return {
    all,
    outputs: Object.values(evaluate(template.Outputs ?? {})),
    /** The one resource of the type whose logical id holds `part`. */
    one(type, part = '') {
      const found = all(type).filter(({ id }) => id.includes(part));
      if (found.length !== 1) throw new Error(`${found.length} resources are a ${type} named like "${part}".`);
      return found[0];
    },
    /** From each resource to the actions that a role is allowed on it. */
    allowed(roleId) {
      const policies = [...all('IAM::Policy'), ...all('IAM::ManagedPolicy')];
      const own = policies.filter(({ Roles }) => Roles?.includes(lookUp(roleId)));
      const allowed = {};
      for (const { Effect, Action, Resource, ...rest } of own.flatMap((policy) => policy.PolicyDocument.Statement)) {
        if (Effect !== 'Allow' || Object.keys(rest).length > 0) throw new Error('Only plain grants can be read.');
        for (const arn of [Resource].flat()) allowed[arn] = [...new Set([allowed[arn] ?? [], Action].flat())].sort();
      }
      return allowed;
    },
  };
}
