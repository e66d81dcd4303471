import { compact, omit, partition } from 'es-toolkit';
import { assumeTests, assumeValues } from '../../map/assumptions.js';
import { compileFind, type Find } from '../../map/compile/compile-find.js';
import { guardFields, guardSelection, guardValues } from '../../map/compile/compile-guard.js';
import { slotsOf } from '../../map/compile/compile-key-template.js';
import { anyValue, compilePredicate, compileValue } from '../../map/compile/compile-value.js';
import { later, named, type Options, objectOf, type Place, tests, text, wholeNumber } from '../../map/compile/place.js';
import { describeEntity, ruleFingerprint } from '../../map/compile/rule-fingerprint.js';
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
import { quote } from '../../map/fanout-error.js';
import { type Entity, type KeySlot, VIEW_MARKER } from '../../map/fanout-map.js';
import { fingerprint } from '../../map/fingerprint.js';
import type { GuardedPath } from '../../map/guard.js';
import { existenceOf, type GraphNode, nodesAt } from '../../map/outputs.js';
import type { Path } from '../../map/path.js';
import { type Draft, type RuleContext, ruleNames } from '../../map/rule.js';
import { type Input, inputsOf, type Value } from '../../map/value.js';
import {
  compileMaterialized,
  MATERIALIZED,
  type MaterializedConfig,
  type MaterializedRule,
} from '../materialized/rule.js';
import { EDGE, joinsOf, type Side } from './side.js';

export interface FeedConfig<EntityName extends string = string> extends RuleConfig<EntityName>, MaterializedConfig {
  /** The edges that lead from a source to those who get an entry for it. */
  readonly through: {
    readonly entity: EntityName;
    /** Path on the edge: the value from the source that it must equal. */
    readonly on: Named<ValueConfig>;
    /** Only edges that meet this count. */
    readonly where?: PredicateConfig;
  };
  readonly to: EntityName;
  /** For each placeholder of an entry's key, a value from the source or from `@edge`. @default the source's, of the same name */
  readonly ref?: Named<ValueConfig>;
  /** Path on the entry: value from the source and `@edge`. @default none: an entry holds only its key */
  readonly fields?: Named<ValueConfig>;
  /** Only sources that meet this have entries. */
  readonly where?: PredicateConfig;
  /** What a new edge brings in: the `latest` 1 to 1,000 sources, `by` a value of theirs. @default all */
  readonly history?: { readonly latest: number; readonly by: ValueConfig };
}

export interface FeedRule extends MaterializedRule {
  readonly sources: Side;
  readonly edges: Side;
  /** How many sources a new edge brings in. Missing for all. */
  readonly latest?: number | undefined;
}

export const FEED = {
  ...ENDS,
  ...MATERIALIZED,
  through: later(() => objectOf(THROUGH, ['entity', 'on'])),
  fields: named('paths on the entry with values from the source or the edge', anyValue),
  where: tests,
  history: later(() => objectOf(HISTORY, ['latest', 'by'])),
};

const THROUGH = {
  entity: text("an entity's name"),
  on: named('paths on the edge with values from the source', anyValue),
  where: tests,
};
const HISTORY = { latest: wholeNumber(1, 1000), by: anyValue };
const MOST_JOINED = 4;

export function compileFeed(
  options: Options<typeof FEED>,
  { name, input, place, entities, from }: RuleContext,
): Draft<FeedRule> | undefined {
  const to = place.at('to').lookUp('entity', entities, options.to);
  const through = place.at('through').options(options.through, THROUGH, ['entity', 'on']);
  const edge = place.at('through', 'entity').lookUp('entity', entities, through.entity);
  if (!from || !to || !edge) return undefined;

  const scope = { subject: from.placeholders };
  const ref = compileRef(options.ref, to, scope, place.at('ref'));
  const fields = compileItemFields(options.fields, to, scope, place.at('fields'));
  const where = compilePredicate(options.where, from.placeholders, place.at('where'));
  const edgeWhere = compilePredicate(through.where, edge.placeholders, place.at('through', 'where'));
  const [edgeOn, sourceOn] = compileJoin(through.on, edge, from, place.at('through', 'on'));
  const history =
    'history' in options ? place.at('history').options(options.history, HISTORY, ['latest', 'by']) : undefined;
  const by = history && compileValue(history.by, scope, place.at('history', 'by'));
  const [edgeRef, sourceRef] = splitRef(ref, to, place.at('ref'));

  const values = fields.map(({ value }) => value);
  refuseEdge(place.at('where'), selectionPaths({ from, where, ref: new Map() }));
  refuseEdge(place.at('through'), [
    ...selectionPaths({ from: edge, where: edgeWhere, ref: edgeOn }),
    ...pathsRead(sourceOn.values()),
  ]);
  refuseEdge(place.at('history'), pathsRead(compact([by])));
  if (pathsRead([...ref.values(), ...values]).some((path) => isOnEdge(path) && typeof path[1] !== 'string'))
    place.report('placeholder', `${EDGE} alone is no value.`, `Name a path on the edge, as in ${EDGE}.muted.`);

  /** The attributes that some values read, of the source and of the edge. */
  const readBy = (some: Iterable<Value>): { source: Path[]; edge: Path[] } => {
    const [onEdge, source] = partition(pathsRead(some), isOnEdge);
    return { source, edge: onEdge.map((path) => path.slice(1)).filter((path) => !isInKey(edge, path)) };
  };
  const [inRef, inFields] = [readBy(ref.values()), readBy(values)];
  const choosing = {
    source: [...selectionPaths({ from, where, ref: sourceOn }), ...inRef.source, ...pathsRead(compact([by]))],
    edge: [...selectionPaths({ from: edge, where: edgeWhere, ref: edgeOn }), ...inRef.edge],
  };
  const join = joinEntity(
    from,
    [...sourceOn.keys()],
    (part) => isBinary(from, sourceOn.get(part)) || isBinary(edge, edgeOn.get(part)),
  );
  const { storedName } = ruleNames(name, input.formerly as FeedConfig['formerly']);
  const sideOf = (given: Omit<Side, 'relation' | 'inputs' | 'refInKey'>): Side => {
    const { role, entity } = given;
    const terms = {
      ...given,
      inputs: changeable(entity, [...choosing[role], ...inFields[role]]),
      refInKey: changeable(entity, inRef[role]).length === 0,
    };
    const find = compileFind(undefined, { from: join, to: entity, ref: given.on, embedded: false }, place);
    const relation = {
      // No rule's name holds a control character.
      storedName: `${storedName}\n${role}`,
      from: join,
      to: entity,
      find: !given.by || isInOrder(find, entity, given.by) ? find : ({ by: 'links' } as const),
      walk: `${role}s-of-join`,
      // An edge that loses its link must have its entries looked at afterwards.
      ownsLinks: role === 'edge',
    };
    return { ...terms, relation: { ...relation, sourcesOf: (item) => joinsOf(terms, item) } };
  };
  const sources = sideOf({ role: 'source', entity: from, where, on: sourceOn, ref: sourceRef, by });
  const edges = sideOf({ role: 'edge', entity: edge, where: edgeWhere, on: edgeOn, ref: edgeRef });

  const nodes = (paths: typeof inRef): GraphNode[] => [...nodesAt(from, paths.source), ...nodesAt(edge, paths.edge)];
  const shared = [existenceOf(from), existenceOf(edge), ...nodes(choosing)];
  const toInputs = changeable(to, [[VIEW_MARKER], ...fields.map(({ path }) => path.slice(0, 1))]);
  const guarded = [
    ...guardSelection({ from, where, ref: sourceOn }),
    ...guardValues(ref.values(), { subject: from }),
    ...guardFields(fields, { subject: from }),
  ];
  const meaning = { ...omit(input, ['graceSeconds']), through: { ...(input.through as object), entity: '' } };
  return {
    ...compileMaterialized(options),
    from,
    to,
    sources,
    edges,
    fields,
    latest: history?.latest,
    toInputs,
    reads: [
      ...[sources, edges].map(({ role, entity, inputs }) => ({ role, entity, paths: inputs })),
      { role: 'entry', entity: to, paths: toInputs },
    ],
    outputs: [
      { ...existenceOf(to), inputs: shared },
      ...fields.map(({ path, value }) => ({
        entity: to,
        path,
        inputs: [...shared, ...nodes(readBy([value]))],
        samples: samplesOf(value),
      })),
    ],
    assumptions: [
      ...assumeTests(from, { where }),
      ...assumeTests(edge, { 'through.where': edgeWhere }),
      ...assumeValues([...fields, ...ref.values()], { subject: from }),
    ],
    guarded: [
      ...guarded.flatMap((one) => guardOnEdge(edge, one)),
      ...guardSelection({ from: edge, where: edgeWhere, ref: edgeOn }),
    ],
    fingerprint: ruleFingerprint(meaning, [from, edge, to], { otherFields: 'keep' }),
  };
}

const isOnEdge = ([first]: Path): boolean => first === EDGE;

const isInKey = ({ placeholders }: Entity, [name]: Path): boolean =>
  placeholders.get(String(name))?.filters.length === 0;

function refuseEdge(place: Place, paths: readonly Path[]): void {
  if (!paths.some(isOnEdge)) return;
  place.report(
    'placeholder',
    `Only ref and fields can read ${EDGE}.`,
    `To test the edge, use through.where, with no "${EDGE}.".`,
  );
}

/** The edge's values, and the source's. The parts are sorted, since links are stored under their positions. */
function compileJoin(
  given: ReadonlyMap<string, unknown> | undefined,
  edge: Entity,
  from: Entity,
  place: Place,
): [Map<string, Value>, Map<string, Value>] {
  if (given && (given.size === 0 || given.size > MOST_JOINED))
    place.report('limit', `A feed joins on 1 to ${MOST_JOINED} values.`, "Write on: { followeeId: 'authorId' }.");
  const paths = [...(given?.keys() ?? [])].sort();
  const compile = ({ placeholders }: Entity, inputOf: (path: string) => unknown): Map<string, Value> =>
    new Map(
      paths.flatMap((path, i) => {
        const value = compileValue(inputOf(path), { subject: placeholders }, place.at(path));
        return value ? [[String(i), value]] : [];
      }),
    );
  return [compile(edge, (path) => path), compile(from, (path) => given?.get(path))];
}

/** The placeholders that the edge gives, with the constants, and those that the source gives. */
function splitRef(ref: ReadonlyMap<string, Value>, to: Entity, place: Place): [Map<string, Value>, Map<string, Value>] {
  const readsEdge = ({ attribute = [] }: Input): boolean => isOnEdge(attribute);
  const [ofEdge, ofSource] = partition([...ref], ([, value]) => inputsOf(value).every(readsEdge));
  for (const [name, value] of ofSource) {
    if (slotsOf(to.key.slice(0, 1)).some((slot) => slot.name === name)) {
      const message = `The partition key of ${to.name} must come from the edge alone: that is where an edge's entries are found when it goes.`;
      place
        .at(name)
        .report('feed-key', message, `Give ${quote(name)} as '${EDGE}.${name}', or move it to the sort key.`);
    } else if (inputsOf(value).some(readsEdge)) {
      place
        .at(name)
        .report(
          'feed-key',
          'A placeholder comes from the source or from the edge, not both.',
          'Make it two placeholders.',
        );
    }
  }
  return [new Map(ofEdge), new Map(ofSource)];
}

const placeholderOf = (value: Value | undefined): string | undefined =>
  value?.kind === 'path' && !value.input.attribute ? value.input.placeholder : undefined;

const isBinary = ({ key }: Entity, value: Value | undefined): boolean =>
  key.some((template) => template.attribute.type === 'B' && slotsOf([template])[0]?.name === placeholderOf(value));

/** A join is given the form of an entity's key, so that each side is found as a source's copies are. It has no items. */
function joinEntity(like: Entity, names: readonly string[], binary: (name: string) => boolean): Entity {
  const slots = names.map((name): KeySlot => ({ name, rest: true, filters: [] }));
  return {
    ...like,
    name: 'join',
    key: slots.map((slot) => ({ attribute: { name: slot.name, type: binary(slot.name) ? 'B' : 'S' }, parts: [slot] })),
    placeholders: new Map(slots.map((slot) => [slot.name, slot])),
  };
}

/** Whether the sort key goes on with `by`, straight after what the join gives. */
function isInOrder(find: Find, { key }: Entity, by: Value): boolean {
  const next = find.by === 'links' ? undefined : key[1]?.parts[find.sort?.template.parts.length ?? 0];
  return typeof next === 'object' && next.filters.length === 0 && next.name === placeholderOf(by);
}

/** A path behind `@edge.` is looked for on the edges. */
function guardOnEdge(edge: Entity, one: GuardedPath): GuardedPath[] {
  if (!isOnEdge(one.path)) return [one];
  const path = one.path.slice(1);
  if (edge.placeholders.get(String(path[0]))) return [];
  return [{ ...one, entity: edge, path, id: fingerprint([describeEntity(edge), path]) }];
}
