/**
 * A view keeps one item for each source that claims a key. A feed is a view through edges: it keeps one item, an entry,
 * for each pair of a source and an edge that join. The source, or the pair, is the item's **owner**.
 */

import type { Relation } from '../../engine/contracts/relation.js';
import type { Field } from '../../map/entity.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import type { Selection } from '../../map/match-key.js';
import type { Path } from '../../map/path.js';
import type { Rule, WritingRule } from '../../map/rule.js';
import type { Side } from './side.js';

export interface ViewRule extends WritingRule, Selection {
  readonly fields: readonly Field[];
  /** Every attribute of a source that the rule reads. */
  readonly fromInputs: readonly Path[];
  readonly each?: Path | undefined;
  /** The attributes of a source that decide which keys it claims. */
  readonly claimInputs: readonly Path[];
  readonly adopts: boolean;
  /** The map gives the application a share in the items, with `adopt`, `once` or `otherFields: 'keep'`. */
  readonly shared: boolean;
  /** The map says `otherFields: 'remove'`. */
  readonly strips: boolean;
  readonly once: boolean;
  readonly onDelete: 'delete' | 'keep';
  readonly graceSeconds?: number | undefined;
}

export interface FeedRule extends ViewRule {
  readonly sources: Side;
  readonly edges: Side;
  /** From an edge to its entries, by links. Missing where the edge gives their partition key. */
  readonly entries?: Relation | undefined;
  /** How many sources a new edge brings in. Missing for all. */
  readonly latest?: number | undefined;
}

export const isFeed = (rule: Rule): rule is FeedRule => rule.kind === 'feed';

/** Feeds are views too. */
export const isView = (rule: Rule): rule is ViewRule => rule.kind === 'view' || isFeed(rule);

/** What reports call the rule's items, which is also the name of the task that makes them right. */
export const roleOf = (rule: Rule): 'entry' | 'view' => (isFeed(rule) ? 'entry' : 'view');

export const pathsOf = ({ fields }: ViewRule): Path[] => fields.map(({ path }) => path);

/** A marker holds its rule's stored name. */
export const ruleOfMarker = (map: FanoutMap, name: string): Rule | undefined =>
  [...map.rules.values()].find(({ storedName }) => storedName === name);

/** The other rules that create items of the rule's entity. */
export const siblingsOf = (map: FanoutMap, rule: ViewRule): ViewRule[] =>
  [...map.rules.values()].filter(isView).filter((other) => other !== rule && other.to === rule.to);
