import { compact } from 'es-toolkit';
import type { Pass } from '../../engine/contracts/kind.js';
import type { Target } from '../../engine/contracts/task.js';
import { observe, plan } from '../../engine/reconcile/reconcile.js';
import { STATE_TABLE } from '../../engine/state/state-table.js';
import type { Key } from '../../map/attribute-value.js';
import { keyOf } from '../../map/key.js';
import { matchEntity, matchKey } from '../../map/match-key.js';
import type { Kind } from '../kind.js';
import * as audit from './audit.js';
import { AGGREGATE, type AggregateRule, compileAggregate, hasParts } from './compile.js';
import { childOfContribution, inspectChildren } from './ledger.js';
import * as model from './model.js';
import { contributionOf, parentPlanner } from './plan.js';
import { sweep } from './sweep.js';
import { parentOfTally } from './tally.js';
import { COUNT_CHILDREN, countingOf, RECONCILE_PARENTS, react } from './tasks.js';

/** Keeps on a parent what its children come to. */
export const aggregate: Kind<AggregateRule, typeof AGGREGATE> = {
  name: 'aggregate',
  section: 'aggregates',
  options: AGGREGATE,
  instead: { while: 'An aggregate cannot be frozen. Its where tests each child, which counts only inside it.' },
  compile: compileAggregate,
  tasks: [COUNT_CHILDREN, RECONCILE_PARENTS],
  react,
  sweep,
  passes: (rule) => [...childPasses(rule), ...parentPasses(rule)],

  access: (rule) => [
    { table: STATE_TABLE, actions: compact(['UpdateItem', hasParts(rule) && 'DeleteItem']) },
    { table: rule.to.table, actions: compact(['UpdateItem', rule.constants && 'PutItem']) },
  ],
  audit,
  model,
};

const asTarget = (key: Key | undefined): Target | undefined => key && { key };
const targetsOf = (scanned: readonly { target: Target }[]): Target[] => scanned.map(({ target }) => target);

function childPasses(rule: AggregateRule): Pass[] {
  const { from } = rule;
  const children: Pass = {
    name: 'children',
    role: 'child',
    task: 'count',
    table: from.table,
    entity: from,
    ledger: 'counts',
    target: (item) => contributionOf(rule, item) && { key: keyOf(from.table, item) },
    inspect: (context, scanned) => inspectChildren(context, countingOf(rule), targetsOf(scanned)),
  };
  const target: Pass['target'] = (item) => asTarget(childOfContribution(rule, item));
  return [children, { ...children, name: 'contributions', table: STATE_TABLE, revisits: true, target }];
}

function parentPasses(rule: AggregateRule): Pass[] {
  const { to } = rule;
  const parents: Pass = {
    name: 'parents',
    role: 'parent',
    task: 'parent',
    table: to.table,
    entity: to,
    ledger: 'reads',
    target: (item) => matchEntity(to, item) && { key: keyOf(to.table, item) },
    inspect: (context, scanned) => plan(context, rule, parentPlanner(context, rule), scanned),
  };
  // A parent that is yet to be created has only its tally to be found by.
  const tallies: Pass = {
    ...parents,
    name: 'tallies',
    table: STATE_TABLE,
    revisits: true,
    target(item) {
      const key = parentOfTally(rule, item);
      return key && matchKey(to, key) && { key };
    },
    inspect: async (context, scanned) => parents.inspect(context, await observe(context, to.table, targetsOf(scanned))),
  };
  return rule.constants ? [parents, tallies] : [parents];
}
