import type { Pass } from '../../engine/contracts/kind.js';
import { plan } from '../../engine/reconcile/reconcile.js';
import { keyOf } from '../../map/key.js';
import type { Kind } from '../kind.js';
import * as audit from './audit.js';
import { type CopyRule, compileCopy } from './compile.js';
import { COPY } from './config.js';
import { liveCopy, neededSources } from './holders.js';
import * as model from './model.js';
import { relationOf } from './plan.js';
import { noteChanges, react } from './react.js';
import type { CopyTarget } from './targets.js';
import { CHECK_COPIES, copyPlanner, WALK_COPIES } from './tasks.js';

/** Keeps attributes of a source on the items that refer to it. */
export const copy: Kind<CopyRule, typeof COPY> = {
  name: 'copy',
  section: 'copies',
  options: COPY,
  instead: {
    where:
      "To choose sources, give the source's entity a match or deletedWhen. To freeze some copies, use while, which tests the copy and not the source.",
    field: 'A copy has fields: { path on the copy: value from the source }.',
  },
  compile: compileCopy,
  reachProperties: ['from', 'to', 'ref', 'each', 'while', 'onDelete', 'cascadeWhen', 'mode'],
  tuningProperties: ['graceSeconds', 'maxDeletes'],
  tasks: [WALK_COPIES, CHECK_COPIES],
  react,
  noteChanges,
  irreplaceable: (rule, item) => rule.onDelete.action === 'delete' && !rule.each && !!liveCopy(rule, item),
  relations: (rule) => (rule.self ? [] : [relationOf(rule)]),

  passes(rule) {
    const { to: entity, find } = rule;
    const { table } = entity;
    const copies: Pass<CopyTarget> = {
      name: 'copies',
      role: 'copy',
      task: 'check',
      table,
      entity,
      target: (item) =>
        liveCopy(rule, item) && {
          key: keyOf(table, item),
          link: find.by === 'links' ? neededSources(rule, item) : undefined,
        },
      inspect: (context, scanned) => plan(context, rule, copyPlanner(context, rule), scanned),
    };
    return [copies];
  },

  access({ from, to, each, onDelete, cascades }) {
    const updating = { table: to.table, actions: ['UpdateItem'] };
    if (!cascades) return [updating];
    // A cascade checks in its transaction that the source is still gone. With `each` it removes only an element.
    return [
      updating,
      { table: from.table, actions: ['ConditionCheckItem'] },
      { table: to.table, actions: each || onDelete.action === 'unlink' ? [] : ['DeleteItem'] },
    ];
  },

  audit,
  model,
};
