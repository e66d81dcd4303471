import type { Pass } from '../../engine/kind.js';
import { observe, plan } from '../../engine/reconcile.js';
import type { Kind } from '../kind.js';
import { accessToItems, keysIn } from '../materialized/rule.js';
import * as audit from './audit.js';
import { compileView, VIEW, type ViewRule } from './compile.js';
import * as model from './model.js';
import { irreplaceable } from './plan.js';
import {
  RECONCILE_VIEWS,
  react,
  releases,
  targetOfView,
  targetsOfSource,
  type ViewTarget,
  viewPlanner,
} from './tasks.js';

/** Stores an item again under another key. */
export const view: Kind<ViewRule, typeof VIEW> = {
  name: 'view',
  section: 'views',
  options: VIEW,
  required: ['to'],
  instead: {
    while: 'A view cannot be frozen. Its where tests the source, and deletes the view outside it.',
    field: 'A view has fields, copied from one source.',
  },
  compile: compileView,
  tasks: [RECONCILE_VIEWS],
  react,
  releases,
  irreplaceable,
  keysIn,

  passes(rule): Pass<ViewTarget>[] {
    const { from, to } = rule;
    const common = { role: 'view', task: 'view', entity: to };
    const inspect: Pass<ViewTarget>['inspect'] = (context, views) =>
      plan(context, rule, viewPlanner(context, rule), views);
    return [
      {
        ...common,
        name: 'sources',
        table: from.table,
        // With `once`, an old source is owed no item, so its key need not be legal.
        target: (item) => targetsOfSource(rule, item).filter(({ source }) => source || !rule.once),
        inspect: async (context, scanned) =>
          inspect(
            context,
            await observe(
              context,
              to.table,
              scanned.map(({ target }) => target),
            ),
          ),
      },
      {
        ...common,
        name: 'views',
        table: to.table,
        revisits: true,
        target: (item) => targetOfView(rule, item),
        inspect,
      },
    ];
  },

  access: (rule) => [
    accessToItems(rule, rule.onDelete === 'delete'),
    // A deletion checks in its transaction that the source has not claimed the key again.
    { table: rule.from.table, actions: rule.shared && rule.onDelete === 'delete' ? ['ConditionCheckItem'] : [] },
  ],
  audit,
  model,
};
