import { compact, pick } from 'es-toolkit';
import { z } from 'zod';
import { assumeTests, assumeValues } from '../../map/assumptions.js';
import type { AttributeValue } from '../../map/attribute-value.js';
import { guardFields, guardSelection, guardValues } from '../../map/compile/compile-guard.js';
import { compilePredicate, compileValue, pastKeyText, type Scope } from '../../map/compile/compile-value.js';
import type { Place } from '../../map/compile/place.js';
import { corrected, ruleFingerprint } from '../../map/compile/rule-fingerprint.js';
import {
  changeable,
  compileFields,
  compileRef,
  compileTarget,
  pathsRead,
  requireRef,
  samplesOf,
  selectionPaths,
} from '../../map/compile/rule-parts.js';
import type { RULE } from '../../map/config.js';
import type { Entity, Field } from '../../map/entity.js';
import { fingerprint } from '../../map/fingerprint.js';
import { existenceOf, nodesAt } from '../../map/graph-node.js';
import type { Input } from '../../map/input.js';
import { LIMITS } from '../../map/limits.js';
import type { Selection } from '../../map/match-key.js';
import { type Edit, edited, type Path } from '../../map/path.js';
import { holds, testedInputs, testedPaths } from '../../map/predicate.js';
import type { Draft, RuleContext, WritingRule } from '../../map/rule.js';
import {
  type ConfigOf,
  flag,
  named,
  nameOf,
  type Options,
  objectOf,
  oneOf,
  required,
  text,
  wholeNumber,
} from '../../map/schema.js';
import { inputsOf, type Value } from '../../map/value.js';
import { anyRef, anyValue, tests } from '../../map/value-config.js';
import type { Contribution } from '../contribution.js';
import { FUNCTIONS, type FunctionName } from './functions.js';

const TOP = {
  by: required(anyValue),
  /** @default 'desc' */
  order: oneOf('asc', 'desc'),
  /** How many children the list in `field` holds, up to 100. Without it, the first child's `fields` go on the parent. */
  limit: wholeNumber(1, LIMITS.top),
};

export const AGGREGATE = {
  to: required(nameOf('an entity')),
  /** For each placeholder of the parent's key, a value from the child. @default the same name */
  ref: anyRef,
  /** The path on the parent that holds the result. */
  field: text('the path on the parent that holds the result'),
  /** `'ever'` counts each child once, and never takes it back. */
  count: z.literal([true, 'ever']).describe("true or 'ever'"),
  sum: anyValue,
  avg: anyValue,
  /** Counts the different values. */
  distinct: anyValue,
  min: anyValue,
  max: anyValue,
  top: objectOf(TOP),
  fields: named('fields with their values', anyValue),
  groupBy: anyValue,
  /** Creates a parent that has children, where no item holds its key. @default false */
  create: flag,
  /** Only children that meet this count. */
  where: tests,
};

type Given<Option extends keyof typeof AGGREGATE> = Pick<ConfigOf<typeof AGGREGATE>, Option>;

/** One function with the option that it `Needs`, and none of the other functions. */
type Only<Name extends FunctionName, Needs extends 'field' | 'fields'> = Name extends unknown
  ? Required<Given<Name | Needs>> & { readonly [Other in Exclude<FunctionName, Name>]?: never }
  : never;

export type AggregateConfig<EntityName extends string = string> = ConfigOf<
  typeof RULE & Pick<typeof AGGREGATE, 'to' | 'ref' | 'where' | 'create'>,
  EntityName
> &
  (
    | (Only<'count' | 'sum' | 'avg', 'field'> & Given<'groupBy'>)
    | Only<'distinct' | 'min' | 'max', 'field'>
    | (Only<'top', 'fields'> & Given<'field'>)
  );

/** What is made of the children, and where it goes. */
interface Result {
  readonly function: FunctionName;
  /** What is taken from each child: the constant 1 for a count. */
  readonly value: Value;
  readonly groupBy: Value | undefined;
  /** Set where children are ranked, and then how many of them are read. */
  readonly order: 'asc' | 'desc' | undefined;
  readonly limit: number;
  /** Missing for a `top` that writes its `fields` onto the parent. */
  readonly field: Path | undefined;
  readonly fields: readonly Field[];
  readonly ever: boolean;
}

export interface AggregateRule extends WritingRule, Selection, Result {
  /** Every attribute of a child that the rule reads. */
  readonly fromInputs: readonly Path[];
  readonly series: string | undefined;
  /** Tells the definitions of `ref` apart. A lifetime count stores it, so its form is fixed. */
  readonly refId: string;
  /** Set where the rule creates parents: what makes a new one meet `match`. */
  readonly constants: readonly Edit[] | undefined;
}

/** The paths that it writes on a parent. */
export const targetsOf = ({ field, fields }: Result): Path[] => (field ? [field] : fields.map(({ path }) => path));

/** Whether each child has a group or an entry, beside its share of the tally. */
export const hasParts = ({ order, groupBy, function: name }: Result): boolean =>
  order !== undefined || groupBy !== undefined || name === 'distinct';

const NAMES = Object.keys(FUNCTIONS) as FunctionName[];
const ONE: Value = { kind: 'literal', literal: { N: '1' } };

export function compileAggregate(
  options: Options<typeof AGGREGATE>,
  context: RuleContext,
): Draft<AggregateRule> | undefined {
  const { input, place, entities, from } = context;
  const to = place.at('to').lookUp('entity', entities, options.to);
  const scope = { subject: from?.placeholders ?? new Map() };
  const ref = compileRef(options.ref, to, scope, place.at('ref'));
  const where = compilePredicate(options.where, scope.subject, place.at('where'));
  const result = compileResult(options, context, to, scope);
  if (from && to && !options.ref?.size) requireRef(from, to, place.at('ref'));
  if (!from || !to || !result) return undefined;

  const { field, fields, value, groupBy } = result;
  const selection = { from, where, to, ref };
  const deciding = compact([value, groupBy]);
  const read = [...selectionPaths(selection), ...pathsRead([...deciding, ...fields.map((one) => one.value)])];
  const written = field
    ? [{ path: field, samples: samplesOfResult(result) }]
    : fields.map((one) => ({ path: one.path, samples: samplesOf(one.value) }));
  const fromInputs = changeable(from, read);
  const toInputs = changeable(to, [...targetsOf(result), ...testedPaths(to.match)]);
  const ofChildren = [existenceOf(from), ...nodesAt(from, read)];
  const inputs = [...ofChildren, ...nodesAt(to, testedPaths(to.match))];
  const constants = options.create ? compileConstants(to, place.at('create')) : undefined;
  const released = ruleFingerprint(input, [from, to], { create: false });
  return {
    ...selection,
    ...result,
    constants,
    series: seriesOf(result, input, to),
    refId: fingerprint(pick(input, ['ref'])),
    fromInputs,
    toInputs,
    reads: [
      { role: 'child', entity: from, paths: fromInputs },
      { role: 'parent', entity: to, paths: toInputs },
    ],
    outputs: [
      ...written.map((output) => ({ entity: to, ...output, inputs })),
      ...(constants ? [{ ...existenceOf(to), inputs: ofChildren, creates: true }] : []),
    ],
    guarded: [
      ...guardSelection(selection),
      ...guardValues(deciding, { subject: from }),
      ...guardFields(fields, { subject: from }).map((one) => ({ ...one, field: field ?? one.field })),
    ],
    assumptions: [
      ...assumeTests(from, { where }),
      ...assumeValues([...deciding, ...fields, ...ref.values()], { subject: from }),
      { is: 'reference', entity: from, where, ref, target: to, absent: constants && 'creates' },
      ...(FUNCTIONS[result.function].takes === 'number'
        ? [{ is: 'amount', option: result.function, entity: from, where, value } as const]
        : []),
    ],
    fingerprint: corrected(released, from, to, [...testedInputs(where), ...inputsOf(value)]),
  };
}

function compileResult(
  options: Options<typeof AGGREGATE>,
  { input, place }: RuleContext,
  to: Entity | undefined,
  scope: Scope,
): Result | undefined {
  const has = (option: string): boolean => Object.hasOwn(input, option);
  const refuse = (option: string, message: string, advice: string): undefined =>
    has(option) ? place.at(option).report('conflict', message, advice) : undefined;
  const [name, ...others] = NAMES.filter(has);
  const top = name === 'top' ? place.at('top').options(options.top, TOP) : undefined;
  const ontoParent = top !== undefined && !Object.hasOwn(top, 'limit');
  if (ontoParent)
    refuse('field', 'Without a limit, top writes its fields onto the parent.', 'Give top a limit, or remove field.');
  else if (!has('field')) place.at('field').read(AGGREGATE.field, undefined);
  const field = options.field === undefined ? undefined : compileTarget(options.field, to?.table, place.at('field'));
  if (!name || others.length > 0)
    return place.report('conflict', 'An aggregate has one function.', `Give one of ${NAMES.join(', ')}.`);

  const { takes, groups, order } = FUNCTIONS[name];
  const ever = options.count === 'ever';
  if (!groups || ever)
    refuse(
      'groupBy',
      'Only count: true, sum and avg can be grouped.',
      'Give each group a parent of its own, with create.',
    );
  if (!top)
    refuse('fields', 'Only top takes fields.', 'This writes one path, its field. Give each result a rule of its own.');
  else if (!has('fields') || options.fields?.size === 0)
    place.at('fields').report('missing-option', 'This is required.', 'Say what top keeps of each child.');
  const fields = top
    ? compileFields(options.fields, ontoParent ? to?.table : undefined, scope, place.at('fields'))
    : [];
  const groupBy = has('groupBy') ? compileScalar(options.groupBy, scope, place.at('groupBy')) : undefined;
  const [operand, at] = top ? [top.by, place.at('top', 'by')] : [options[name], place.at(name)];
  const value = !takes ? ONE : (takes === 'number' ? compileAmount : compileScalar)(operand, scope, at);
  return (
    value && { function: name, value, groupBy, order: top?.order ?? order, limit: top?.limit ?? 1, field, fields, ever }
  );
}

function compileAmount(input: unknown, scope: Scope, place: Place): Value | undefined {
  const value = compileValue(input, scope, place);
  const advice = 'Give the path of a number, or an { expr }.';
  if (value?.kind === 'template')
    return place.report('wrong-type', 'A template gives text, which adds nothing.', advice);
  if (value && samplesOf(value).some((sample) => !('N' in sample)))
    return place.report('wrong-type', 'This can give what is not a number, which adds nothing.', advice);
  return value && rereading(value, (input) => pastKeyText(input, scope.subject));
}

/** A string key holds only a number's text, in which 9 comes after 10. So an attribute of the same name wins. */
function compileScalar(input: unknown, scope: Scope, place: Place): Value | undefined {
  const value = compileValue(input, scope, place);
  if (value && samplesOf(value).some((sample) => 'M' in sample || 'L' in sample))
    return place.report('wrong-type', 'A map or a list cannot be compared.', 'Give a number or a text.');
  const attributeFirst = (one: Input): Input =>
    one.placeholder === undefined ? one : { attribute: [one.placeholder], ...one };
  return value && rereading(value, attributeFirst);
}

/** Changes what a plain path reads. */
function rereading(value: Value, change: (input: Input) => Input): Value {
  if (value.kind === 'when') return { ...value, value: rereading(value.value, change) };
  return value.kind === 'path' ? { ...value, input: change(value.input) } : value;
}

function samplesOfResult({ groupBy, fields, order, value }: Result): AttributeValue[] {
  if (groupBy) return [{ M: {} }];
  if (fields.length > 0) return [{ L: [] }];
  return order ? samplesOf(value) : [{ N: '0' }];
}

/** It is stored, so its form is fixed. A lifetime count keeps its history for as long as it has the same parents. */
function seriesOf(result: Result, input: RuleContext['input'], to: Entity): string | undefined {
  const { function: name, groupBy, ever } = result;
  if (ever) return fingerprint(['ever', to.table.name, to.key.map(({ parts }) => parts.map(spelling))]);
  if (FUNCTIONS[name].plain && !groupBy && !input.create) return undefined;
  return fingerprint([name, pick(input, ['groupBy', 'distinct'])]);
}

const UNGROUPED_SERIES = NAMES.map((name) => fingerprint([name, {}]));

/** A series is a hash, so a lifetime count's is known by being no other function's. */
export const isLifetime = ({ series, group }: Contribution): boolean =>
  series !== undefined && group === undefined && !UNGROUPED_SERIES.includes(series);

const spelling = (part: string | object): string => (typeof part === 'string' ? part : '');

function compileConstants({ name, match }: Entity, place: Place): Edit[] | undefined {
  const constants = match.flatMap((clause) =>
    clause.test === 'in' && clause.input.attribute && clause.values.length === 1
      ? { path: clause.input.attribute, value: clause.values[0] }
      : [],
  );
  const onAttributes = match.filter((clause) => testedPaths([clause]).length > 0);
  if (holds(onAttributes, { item: edited({}, constants) ?? {}, placeholders: new Map() })) return constants;
  const advice = 'Give each attribute of its match one constant, or have the application create the item.';
  return place.report('conflict', `The map does not say what would make a new item a ${name}.`, advice);
}
