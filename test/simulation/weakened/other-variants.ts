import type { Context } from '../../../lib/engine/contracts/context.js';
import type { Write } from '../../../lib/engine/contracts/write.js';
import { sendItemsToDlq } from '../../../lib/engine/jobs/dead-letters.js';
import { tasksOf } from '../../../lib/engine/jobs/dispatch.js';
import { type Found, Store } from '../../../lib/engine/requests/store.js';
import { newBackfill } from '../../../lib/engine/rollout/backfill.js';
import { BACKFILL_STEP } from '../../../lib/engine/rollout/backfill-step.js';
import { isPaused } from '../../../lib/engine/state/pause.js';
import { ruleStateIf } from '../../../lib/engine/state/rule-state.js';
import { STATE_TABLE, stateItem } from '../../../lib/engine/state/state-table.js';
import { matchKey } from '../../../lib/map/match-key.js';
import { storedContribution } from '../../../lib/rules/aggregate/ledger.js';
import { COUNT_CHILDREN } from '../../../lib/rules/aggregate/tasks.js';
import { view } from '../../../lib/rules/view/index.js';
import { planView } from '../../../lib/rules/view/plan.js';
import { alterPlans, readingBy, replace, swap, type Variant } from './variant.js';

/** Changes each contribution that a transaction puts. */
function alterContributions(alter: (write: Extract<Write, { action: 'put' }>) => Write): void {
  replace(
    Store.prototype,
    'transact',
    (real) =>
      function (this: Store, writes) {
        return real.call(
          this,
          writes.map((write) => (write.table === STATE_TABLE && write.action === 'put' ? alter(write) : write)),
        );
      },
  );
}

export const OTHER_VARIANTS: Record<string, Variant> = {
  'view-blind-write': {
    world: 'views',
    caughtAs: ['overwritten-item'],
    weaken: () => alterPlans((write) => ({ write: { ...write, conditions: [] } })),
  },
  'view-records-ignored': {
    world: 'views',
    caughtAs: ['wrong-view'],
    weaken: () =>
      replace(
        view,
        'react',
        (real) => (rule, table, changes) =>
          real(
            rule,
            table,
            changes.filter(({ key }) => !matchKey(rule.to, key)),
          ),
      ),
  },
  'view-old-key-forgotten': {
    world: 'views',
    caughtAs: ['wrong-view'],
    weaken: () =>
      replace(
        view,
        'react',
        (real) => (rule, table, changes) =>
          real(
            rule,
            table,
            changes.map((change) =>
              change.after && matchKey(rule.from, change.key) ? { ...change, before: undefined } : change,
            ),
          ),
      ),
  },
  'view-takes-over': {
    world: 'views',
    caughtAs: ['restless'],
    weaken: () =>
      swap(planView, (real) => (map, rule, situation) => {
        const wanted = real(map, rule, situation);
        const { shape } = wanted;
        const collides = shape?.is === 'unwritable' && shape.cause === 'view-collision';
        return collides ? real(map, rule, { ...situation, stored: undefined }) : wanted;
      }),
  },
  'contribution-unpinned': {
    world: 'aggregates',
    caughtAs: ['wrong-aggregate', 'dip'],
    weaken: () => alterContributions((write) => ({ ...write, conditions: [] })),
  },
  'contribution-nonce-kept': {
    world: 'aggregates',
    caughtAs: ['wrong-aggregate'],
    weaken: () =>
      alterContributions((write) => {
        const nonce = { S: JSON.stringify(storedContribution(write.item) ?? null) };
        return { ...write, item: { ...write.item, nonce } };
      }),
  },
  'child-read-first': {
    world: 'aggregates',
    caughtAs: ['wrong-aggregate'],
    weaken: () =>
      replace(COUNT_CHILDREN, 'run', (real) => (context, rule, task, outcome) => {
        const { store } = context;
        let children: Found | undefined;
        const getAll: Store['getAll'] = async (table, ...rest) => {
          if (table !== STATE_TABLE) return children ?? store.getAll(table, ...rest);
          children = await store.getAll(
            rule.from.table,
            task.targets.map(({ key }) => key),
          );
          return store.getAll(table, ...rest);
        };
        return real(readingBy(context, getAll), rule, task, outcome);
      }),
  },
  'parents-before-backfill': {
    world: 'aggregates',
    caughtAs: ['dip'],
    weaken: () => swap(ruleStateIf, (real) => (context, rule) => real(context, rule, () => true)),
  },
  'backfill-at-once': {
    world: 'deployments',
    caughtAs: ['stale-copy', 'missing-link', 'wrong-view', 'wrong-aggregate'],
    weaken: () => swap(newBackfill, (real) => (context, status) => real(context, status, 0)),
  },
  'backfill-reports-last': {
    world: 'crowd',
    caughtAs: ['stale-copy'],
    weaken() {
      const waiting = new WeakMap<Context, (() => Promise<void>)[]>();
      swap(sendItemsToDlq, (real) => async (context, ...rest) => {
        if (!waiting.get(context)?.push(() => real(context, ...rest))) await real(context, ...rest);
      });
      replace(BACKFILL_STEP, 'run', (real) => async (context, ...rest) => {
        const [own, burials] = [{ ...context }, [] as (() => Promise<void>)[]];
        waiting.set(own, burials);
        await real(own, ...rest);
        for (const sendToDlq of burials) await sendToDlq();
      });
    },
  },
  'key-before-effects': {
    world: 'renames',
    caughtAs: ['stale-copy'],
    weaken: () =>
      replace(
        Store.prototype,
        'get',
        (real) =>
          async function (this: Store, table, key) {
            const item = await real.call(this, table, key);
            if (!item && JSON.stringify(key).includes('"job#')) await this.putState([stateItem(key)]);
            return item;
          },
      ),
  },
  'pause-ignored-by-stream': {
    world: 'renames',
    caughtAs: ['ignored-pause'],
    weaken: () => swap(isPaused, () => async () => false),
  },
  'images-in-jobs': {
    world: 'renames',
    caughtAs: ['leak'],
    weaken: () =>
      swap(
        tasksOf,
        (real) =>
          (...args) =>
            real(...args).map((task) => ({
              ...task,
              targets: task.targets.map((target) => ({ ...target, values: target.image })),
            })),
      ),
  },
};
