import type { Kind } from '../kind.js';
import { holdsApplicationValues } from '../materialized/attributes.js';
import { accessToItems, keysIn } from '../materialized/rule.js';
import * as audit from './audit.js';
import { compileFeed, FEED, type FeedRule } from './compile.js';
import { RECONCILE_ENTRIES, releases } from './entries.js';
import * as model from './model.js';
import { passes } from './passes.js';
import { isWrittenBy } from './plan.js';
import { EDGE_CHANGED, react, SOURCE_CHANGED } from './tasks.js';
import { WALK_EDGES, WALK_ENTRIES, WALK_SOURCES } from './walks.js';

/** A view through an edge: stores an entry for each pair of a source and an edge that join. */
export const feed: Kind<FeedRule, typeof FEED> = {
  name: 'feed',
  section: 'views',
  chosenBy: 'through',
  options: FEED,
  required: ['to', 'through'],
  instead: {
    while: 'An entry cannot be frozen. Use where for the source, and through.where for the edge.',
    onDelete: 'An entry goes with its source, and with its edge.',
    each: 'Store each element as an edge of its own.',
    find: 'Each side is found by partition where its key allows, and otherwise by links.',
  },
  compile: compileFeed,
  tasks: [SOURCE_CHANGED, EDGE_CHANGED, WALK_EDGES, WALK_SOURCES, WALK_ENTRIES, RECONCILE_ENTRIES],
  react,
  releases,
  irreplaceable: (rule, item) => isWrittenBy(rule, item) && holdsApplicationValues(rule, item),
  keysIn,
  relations: ({ sources, edges }) => [sources.relation, edges.relation],
  passes,
  access: (rule) => [{ table: rule.to.table, actions: ['Query'] }, accessToItems(rule, true)],
  audit,
  model,
};
