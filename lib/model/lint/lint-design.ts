/** Findings in the rules, the items and the indexes. */

import { MAX_ITEM_BYTES } from '../../map/attribute-value.js';
import type { Entity, Index, Table } from '../../map/entity.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import { keyAttributes, partitionAttributes, sortAttributes } from '../../map/key.js';
import { formatPath } from '../../map/path.js';
import type { Rule } from '../../map/rule.js';
import { type Finding, finding, lintArithmetic, lintTests } from '../../rules/finding.js';
import { modelOf } from '../../rules/kind.js';
import { figure, size } from '../../rules/wording.js';
import { projects, traitsOf, writersOf } from '../layouts.js';
import type { Model } from '../model.js';
import { copiedPaths, returns } from './lint-patterns.js';

export function lintRules(map: FanoutMap): Finding[] {
  const { entities, rules } = map;
  return [
    ...[...entities.values()].flatMap(({ name, match, deletedWhen = [] }) => [
      ...lintTests(formatPath(['entities', name, 'match']), match),
      ...lintTests(formatPath(['entities', name, 'deletedWhen']), deletedWhen),
    ]),
    ...[...rules.values()].flatMap((rule) => [
      ...(modelOf(rule).lint?.(rule, map) ?? []),
      ...lintArithmetic(rule),
      ...unpriced(rule),
    ]),
  ];
}

function unpriced(rule: Rule): Finding[] {
  if (modelOf(rule).effects) return [];
  const message = `${rule.name} is not priced: the costs and times leave out its work, and all that it sets off.`;
  return [finding('rule.unpriced', rule.place, message, 'Allow for it yourself, and waive this.')];
}

/** Past this, a list is on its way to filling its item, and every change to it pays for all of it. */
const LONG_LIST = 1000;

export const SHRINK = 'Split the item within its partition, or keep large values in S3.';

export function lintItems(model: Model): Finding[] {
  return [...model.map.entities.values()].flatMap((entity) => [...tooLarge(entity), ...unboundedLists(model, entity)]);
}

function tooLarge({ name, itemBytes = 0 }: Entity): Finding[] {
  if (itemBytes <= MAX_ITEM_BYTES) return [];
  const message = `An item of ${size(itemBytes)} is over DynamoDB's limit of 400 KB.`;
  return [finding('item.too-large', formatPath(['entities', name, 'itemBytes']), message, SHRINK)];
}

function unboundedLists(model: Model, entity: Entity): Finding[] {
  const { map } = model;
  const lengths = new Map<string, number | undefined>();
  // A list with no stated bound is held only against an entity whose use is modelled.
  if (map.accessPatterns.some((pattern) => pattern.entity === entity)) {
    for (const { list } of writersOf(map, entity).map(traitsOf)) if (list) lengths.set(formatPath(list), undefined);
  }
  for (const [path, length] of entity.listLengths) lengths.set(path, length);
  for (const { path, max } of model.measured(entity)?.lists ?? []) if (max > LONG_LIST) lengths.set(path, max);

  const place = formatPath(['entities', entity.name]);
  const reference = 'Store each element as an item of its own that refers to this one.';
  return [...lengths].flatMap(([path, length]) => {
    if (length !== undefined && length <= LONG_LIST) return [];
    const [state, remedy] =
      length === undefined
        ? ['has no bound', `${reference} If it has a bound, set listLengths.`]
        : [`reaches ${figure(length)} elements`, reference];
    const message = `The embedded list ${path} ${state}. Every write pays for all of it, and an item holds 400 KB.`;
    return finding('list.unbounded', place, message, remedy);
  });
}

export function lintIndexes(model: Model): Finding[] {
  return [...model.map.tables.values()].flatMap((table) =>
    [...table.indexes.values()].flatMap((index) => {
      const place = formatPath(['tables', table.name, 'indexes', index.name]);
      // Where no read is listed, there is no telling what an index is for.
      const modelled = model.routes.size > 0;
      const ofUse = modelled ? [unused(model, index, place), projectsCopies(model, table, index, place)] : [];
      return [duplicate(table, index, place), ...ofUse].filter((found) => found !== undefined);
    }),
  );
}

function duplicate(table: Table, index: Index, place: string): Finding | undefined {
  const keys = (schema: Table | Index): string[] =>
    [partitionAttributes(schema), sortAttributes(schema)].flatMap(
      (key) => key.map(({ name }) => name).join(' + ') || [],
    );
  const schemas = [table, ...table.indexes.values()];
  const twin = schemas.find((other) => JSON.stringify(keys(other)) === JSON.stringify(keys(index)));
  if (!twin || twin === index) return undefined;
  return finding(
    'index.duplicate',
    place,
    `${index.name} duplicates ${twin === table ? 'the table' : twin.name}: both are keyed by ${keys(index).join(' and ')}, so items are written to both.`,
    twin === table
      ? 'Read the table, and delete the index.'
      : 'Keep one, with a projection that serves the readers of both.',
  );
}

function unused({ map, routes }: Model, index: Index, place: string): Finding | undefined {
  const read = [...routes.values()].some((route) => route?.layout.index === index);
  const walked = [...map.rules.values()].some((rule) => traitsOf(rule).index === index);
  if (read || walked) return undefined;
  const message = `${index.name} is unused: no pattern reads it and no rule finds copies by it, yet writes pay for it.`;
  return finding(
    'index.unused',
    place,
    message,
    "Delete it, or add the pattern that reads it and its entity's key templates.",
  );
}

function projectsCopies(model: Model, table: Table, index: Index, place: string): Finding | undefined {
  const keys = keyAttributes(index).map(({ name }) => name);
  const needless = [...model.map.entities.values()].flatMap((entity) => {
    const layout = model.layoutsOf(entity).find((candidate) => candidate.index === index);
    const readers = [...model.routes].filter(([, route]) => layout && route?.layout === layout);
    return (entity.table === table ? copiedPaths(model.map, entity) : []).flatMap(({ path }) => {
      const name = String(path[0]);
      const listed = typeof index.projection !== 'string' && index.projection.includes(name);
      const held = layout ? projects(layout, path) : listed;
      const wanted = keys.includes(name) || readers.some(([pattern]) => layout && returns(pattern, layout, path));
      return held && !wanted ? `${entity.name}.${name}` : [];
    });
  });
  if (needless.length === 0) return undefined;
  return finding(
    'index.projects-copies',
    place,
    `${index.name} projects the copied ${[...new Set(needless)].join(', ')}, which no pattern reads from it. Every fan-out is written to the index too.`,
    "Narrow its projection to 'KEYS_ONLY', or to a list without them.",
  );
}
