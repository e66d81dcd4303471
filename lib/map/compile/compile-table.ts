import { attributeName, INDEX, KEY_ATTRIBUTE, MAX_KEY_ATTRIBUTES, TABLE } from '../config.js';
import type { Index, KeyAttribute, KeySchema, Table } from '../entity.js';
import { quote } from '../fanout-error.js';
import { keyAttributes } from '../key.js';
import { isObject, type Place } from './place.js';

const MAX_LOCAL_INDEXES = 5;

export function compileTable(name: string, input: unknown, place: Place): Table | undefined {
  const options = place.options(input, TABLE);
  if (!isObject(input)) return undefined;
  const schema = compileKeySchema(options, 1, place);
  const indexes = new Map<string, Index>();
  const types = new Map(schema && keyAttributes(schema).map((attribute) => [attribute.name, attribute.type]));
  for (const [indexName, indexInput] of options.indexes ?? []) {
    const at = place.at('indexes', indexName);
    const { local = false, projection = 'ALL', ...indexOptions } = at.options(indexInput, INDEX);
    const indexSchema = isObject(indexInput) && compileKeySchema(indexOptions, local ? 1 : MAX_KEY_ATTRIBUTES, at);
    if (!indexSchema) continue;
    indexes.set(indexName, { name: indexName, ...indexSchema, projection, ...(local && { local }) });
    if (local && schema) checkLocal(schema, indexSchema, at);
    for (const attribute of keyAttributes(indexSchema)) {
      const type = types.get(attribute.name) ?? attribute.type;
      types.set(attribute.name, type);
      if (type === attribute.type) continue;
      const message = `${quote(attribute.name)} has type ${attribute.type} here and ${type} in another key.`;
      at.report('key-type', message, `Write { name: ${quote(attribute.name)}, type: "${type}" }.`);
    }
  }
  if ([...indexes.values()].filter(({ local }) => local).length > MAX_LOCAL_INDEXES) {
    place.at('indexes').report('key', `A table has at most ${MAX_LOCAL_INDEXES} local indexes.`, 'Make one global.');
  }
  return schema && { name, ...schema, separator: options.separator ?? '#', ttl: options.ttl, indexes };
}

function checkLocal(table: KeySchema, index: KeySchema, place: Place): void {
  if (table.sortKey && index.sortKey && index.partitionKey.name === table.partitionKey.name) return;
  const message = `A local index has the partition key ${quote(table.partitionKey.name)} of its table, and both have a sort key.`;
  place.at('local').report('key', message, 'For a global index, remove local.');
}

function compileKeySchema(
  options: { partitionKey?: unknown; sortKey?: unknown },
  most: number,
  place: Place,
): KeySchema | undefined {
  return place.whole(() => {
    const partition = compileKey(options.partitionKey, most, place.at('partitionKey'));
    const sort = options.sortKey === undefined ? [] : compileKey(options.sortKey, most, place.at('sortKey'));
    if (sort.some(({ name }) => partition.some((other) => other.name === name))) {
      place.at('sortKey').report('key', 'The sort key is also the partition key.', 'Name another attribute.');
    }
    const [[partitionKey, ...morePartitionKeys], [sortKey, ...moreSortKeys]] = [partition, sort];
    const isWide = morePartitionKeys.length + moreSortKeys.length > 0;
    return partitionKey && { partitionKey, sortKey, ...(isWide && { morePartitionKeys, moreSortKeys }) };
  });
}

function compileKey(input: unknown, most: number, place: Place): KeyAttribute[] {
  if (!Array.isArray(input)) return [compileKeyAttribute(input, place) ?? []].flat();
  const attributes = input.flatMap((one, i) => compileKeyAttribute(one, place.at(i)) ?? []);
  if (most === 1) {
    place.report('key', "Only a global index's key can be a list of attributes.", 'Name one attribute.');
  } else if (
    input.length < 1 ||
    input.length > most ||
    new Set(attributes.map(({ name }) => name)).size < attributes.length
  ) {
    place.report(
      'key',
      `A key has 1 to ${most} attributes, all different.`,
      'List each once, in the order of the index.',
    );
  }
  return attributes;
}

function compileKeyAttribute(input: unknown, place: Place): KeyAttribute | undefined {
  const { name, type = 'S' } = isObject(input)
    ? place.options(input, KEY_ATTRIBUTE)
    : { name: place.read(attributeName, input) };
  return name === undefined ? undefined : { name, type };
}
