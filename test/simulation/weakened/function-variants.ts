import { uniqBy } from 'es-toolkit';
import { ruleStateIf } from '../../../lib/engine/state/rule-state.js';
import { STATE_TABLE } from '../../../lib/engine/state/state-table.js';
import { matchKey } from '../../../lib/map/match-key.js';
import { aggregate } from '../../../lib/rules/aggregate/index.js';
import { postings } from '../../../lib/rules/aggregate/tally.js';
import { COUNT_CHILDREN, countingOf } from '../../../lib/rules/aggregate/tasks.js';
import { alterPlans, replace, swap, type Variant } from './variant.js';

export const FUNCTION_VARIANTS: Record<string, Variant> = {
  'leader-edits-ignored': {
    world: 'leaders',
    caughtAs: ['wrong-aggregate'],
    weaken: () =>
      replace(aggregate, 'react', (real) => (rule, table, changes) => {
        const ofParents = changes.filter(({ key }) => table === STATE_TABLE || matchKey(rule.to, key));
        return [...real(rule, table, changes).slice(0, 1), ...real(rule, table, ofParents).slice(1)];
      }),
  },
  'leader-returns-unnoticed': {
    world: 'leaders',
    caughtAs: ['wrong-aggregate'],
    weaken: () =>
      swap(postings, (real) => async (context, rule, differences, most) => {
        const unchanged = uniqBy(differences, (one) => JSON.stringify([one.parent, one.position])).length;
        return differences.length === 2 * unchanged ? [] : real(context, rule, differences, most);
      }),
  },
  'leaders-before-backfill': {
    world: 'rankings',
    caughtAs: ['dip'],
    weaken: () => swap(ruleStateIf, (real) => (context, rule) => real(context, rule, () => true)),
  },
  'group-unpinned': {
    world: 'groups',
    caughtAs: ['wrong-aggregate', 'dip'],
    weaken: () =>
      swap(
        postings,
        (real) =>
          async (...args) =>
            (await real(...args)).map((write) => ({ ...write, conditions: [] })),
      ),
  },
  'lifetime-by-reading': {
    world: 'lifetimes',
    caughtAs: ['wrong-aggregate'],
    weaken: () =>
      replace(COUNT_CHILDREN, 'run', (real) => (context, rule, task, outcome) => {
        for (const target of task.targets) Object.assign(target, { seen: undefined });
        return real(context, rule, task, outcome);
      }),
  },
  'lifetime-taken-back': {
    world: 'lifetimes',
    caughtAs: ['wrong-aggregate', 'dip'],
    weaken: () =>
      swap(countingOf, (real) => (rule) => ({
        ...real(rule),
        contribution: (child) => real(rule).contribution({ ...child, target: { key: child.target.key } }, undefined),
      })),
  },
  'lifetime-history-dropped': {
    world: 'histories',
    caughtAs: ['wrong-aggregate'],
    weaken: () => swap(countingOf, (real) => (rule) => ({ ...real(rule), isHistory: () => false })),
  },
  'parent-created-blindly': {
    world: 'creations',
    caughtAs: ['collateral'],
    weaken: () => alterPlans((write) => (write.action === 'put' ? { write: { ...write, conditions: [] } } : {})),
  },
  'missing-parents-unscanned': {
    world: 'creations',
    caughtAs: ['wrong-aggregate'],
    weaken: () => replace(aggregate, 'passes', (real) => (rule) => real(rule).slice(0, 3)),
  },
};
