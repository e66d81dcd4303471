import { omit } from 'es-toolkit';
import { assumeTests, assumeValues } from '../../map/assumptions.js';
import { guardFields, guardSelection, guardValues } from '../../map/compile/compile-guard.js';
import { anyValue, compilePredicate } from '../../map/compile/compile-value.js';
import { flag, named, type Options, oneOf, tests, text } from '../../map/compile/place.js';
import { corrected, ruleFingerprint } from '../../map/compile/rule-fingerprint.js';
import {
  changeable,
  compileItemFields,
  compileRef,
  ENDS,
  pathsRead,
  samplesOf,
  selectionPaths,
} from '../../map/compile/rule-parts.js';
import type { Named, PredicateConfig, RuleConfig, ValueConfig } from '../../map/config.js';
import { ENTRY_KEY, VIEW_MARKER } from '../../map/fanout-map.js';
import type { Selection } from '../../map/match-key.js';
import { existenceOf, nodesAt } from '../../map/outputs.js';
import type { Path } from '../../map/path.js';
import { testedInputs } from '../../map/predicate.js';
import type { Draft, RuleContext } from '../../map/rule.js';
import { parsePath } from '../../map/syntax.js';
import { attributesOf, inputsOf, type Value } from '../../map/value.js';
import {
  compileMaterialized,
  MATERIALIZED,
  type MaterializedConfig,
  type MaterializedRule,
} from '../materialized/rule.js';

export interface ViewConfig<EntityName extends string = string> extends RuleConfig<EntityName>, MaterializedConfig {
  readonly to: EntityName;
  /** For each placeholder of the view's key, a value from the source. @default the same name */
  readonly ref?: Named<ValueConfig>;
  /** Path on the view: value from the source. @default none: the view holds only its key */
  readonly fields?: Named<ValueConfig>;
  /** Only sources that meet this have a view. */
  readonly where?: PredicateConfig;
  /** A list, set or map on the source, with an item for each element. Paths start at the element, and `$.` at the source. */
  readonly each?: string;
  /** For an item with no marker, under a key that a source claims. @default 'refuse' */
  readonly existing?: 'refuse' | 'adopt';
  /** Create the item when a source starts to claim its key, and then leave it to the application. @default false */
  readonly once?: boolean;
  /** With `once`, for an item whose source stops claiming it. @default 'delete' */
  readonly onDelete?: 'delete' | 'keep';
}

export interface ViewRule extends MaterializedRule, Selection {
  /** Every attribute of a source that the rule reads. */
  readonly fromInputs: readonly Path[];
  readonly each?: Path | undefined;
  /** The attributes of a source that decide which keys it claims. */
  readonly claimInputs: readonly Path[];
  readonly adopts: boolean;
  /** The map gives the application a share in the items, with `adopt`, `once` or `otherFields: 'keep'`. */
  readonly shared: boolean;
  readonly once: boolean;
  readonly onDelete: 'delete' | 'keep';
}

export const ELEMENT_VALUE = '@value';
const ELEMENT = new Map([ELEMENT_VALUE, ENTRY_KEY].map((name) => [name, { name, rest: true, filters: [] }]));

export const VIEW = {
  each: text('the path of a list, a set or a map'),
  existing: oneOf('refuse', 'adopt'),
  ...MATERIALIZED,
  once: flag,
  onDelete: oneOf('delete', 'keep'),
  ...ENDS,
  fields: named('paths on the view with values from the source', anyValue),
  where: tests,
};

export function compileView(
  options: Options<typeof VIEW>,
  { input, place, entities, from }: RuleContext,
): Draft<ViewRule> | undefined {
  const to = place.at('to').lookUp('entity', entities, options.to);
  const root = from?.placeholders ?? new Map();
  const scope = options.each === undefined ? { subject: root } : { subject: ELEMENT, root };
  const each = options.each === undefined ? undefined : place.at('each').parse(parsePath, options.each)?.path;
  const { once = false, onDelete = 'delete' } = options;
  const adopts = options.existing === 'adopt';
  const defaults = {
    existing: 'refuse',
    // Stored fingerprints do not tell 'remove' from saying nothing, but the rule's meaning does.
    otherFields: adopts || once ? 'keep' : 'remove',
    once: false,
    onDelete: 'delete',
  };
  if (once && options.otherFields === 'remove')
    place
      .at('otherFields')
      .report('conflict', "An item made with once is the application's to edit.", 'Remove otherFields.');
  if (!once && onDelete === 'keep')
    place
      .at('onDelete')
      .report('conflict', 'A view follows its source, and goes with it.', 'Add once: true, or remove onDelete.');
  const ref = compileRef(options.ref, to, scope, place.at('ref'));
  const fields = compileItemFields(options.fields, to, scope, place.at('fields'));
  const where = compilePredicate(options.where, root, place.at('where'));
  if (!from || !to) return undefined;

  const selection = { from, where, to, ref };
  const read = (values: Iterable<Value>): Path[] =>
    each
      ? [each, ...attributesOf([...values].flatMap(inputsOf).filter(({ fromRoot }) => fromRoot))]
      : pathsRead(values);
  const unkeyed = { ...selection, ref: new Map() };
  const claiming = [...selectionPaths(unkeyed), ...read(ref.values())];
  const shared = [existenceOf(from), ...nodesAt(from, claiming)];
  const list: Value[] = each ? [{ kind: 'path', input: { fromRoot: true, attribute: each } }] : [];
  const ground = { subject: from, each };
  const fromInputs = changeable(from, [...claiming, ...read(fields.map(({ value }) => value))]);
  const toInputs = changeable(to, [[VIEW_MARKER], ...fields.map(({ path }) => path.slice(0, 1))]);
  // A copy can have just the same options, and turning one into a view must backfill it.
  const released = ruleFingerprint({ ...omit(input, ['graceSeconds']), kind: 'view' }, [from, to], defaults);
  return {
    ...selection,
    ...compileMaterialized(options),
    fields,
    each,
    adopts,
    once,
    onDelete,
    shared: (options.otherFields ?? defaults.otherFields) === 'keep',
    claimInputs: changeable(from, claiming),
    notifies: once ? { decidedBy: claiming, watched: [], included: [] } : undefined,
    // Records from before it began to write create nothing.
    reach: once ? `once, ${input.mode ?? 'write'}` : undefined,
    fromInputs,
    toInputs,
    reads: [
      { role: 'source', entity: from, paths: fromInputs },
      { role: 'view', entity: to, paths: toInputs },
    ],
    outputs: [
      { ...existenceOf(to), inputs: shared },
      ...fields.map(({ path, value }) => ({
        entity: to,
        path,
        inputs: [...shared, ...nodesAt(from, read([value]))],
        samples: samplesOf(value),
      })),
    ],
    assumptions: [...assumeTests(from, { where }), ...assumeValues([...fields, ...ref.values()], ground)],
    guarded: [
      ...guardSelection(unkeyed),
      ...guardValues([...list, ...ref.values()], ground),
      ...guardFields(fields, ground),
    ],
    fingerprint: corrected(released, from, to, testedInputs(where)),
  };
}
