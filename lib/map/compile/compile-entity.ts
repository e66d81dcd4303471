import { ENTITY, keyTemplates } from '../config.js';
import type { Entity, KeySlot, KeyTemplate, Table } from '../entity.js';
import { suggest } from '../fanout-error.js';
import { isRepeatable } from '../filter.js';
import { compileHints } from './compile-hints.js';
import { compileKeyTemplates, slotsOf } from './compile-key-template.js';
import { compileStamps } from './compile-stamps.js';
import { compilePredicate } from './compile-value.js';
import type { Place } from './place.js';

/** `itemType()` gives `undefined`, which is gone by now. */
const adviseOnItem = (option: string): string | undefined =>
  option === 'item' ? 'Only a map in TypeScript has one, written as item: itemType<User>().' : undefined;

export function compileEntity(
  name: string,
  input: unknown,
  tables: ReadonlyMap<string, Table | undefined>,
  place: Place,
): Entity | undefined {
  const options = place.options(input, ENTITY, adviseOnItem);
  if (options.table === undefined && tables.size > 1) {
    place
      .at('table')
      .report('missing-option', 'This is required where there are several tables.', suggest('', tables.keys()));
  }
  const onlyTable = tables.size === 1 ? [...tables.keys()][0] : undefined;
  const table = place.at('table').lookUp('table', tables, options.table ?? onlyTable);
  const key = table && options.key && compileKeyTemplates(table, options.key, place.at('key'));
  const placeholders = placeholdersOf(key ?? []);
  const match = compilePredicate(options.match, placeholders, place.at('match'));
  const deletedWhen =
    options.deletedWhen === undefined
      ? undefined
      : compilePredicate(options.deletedWhen, placeholders, place.at('deletedWhen'));
  if (options.deletedWhen instanceof Map && options.deletedWhen.size === 0) {
    place
      .at('deletedWhen')
      .report('empty', 'With no test, every item would count as deleted.', 'Add a test, or remove it.');
  }
  const onWrite = compileStamps(options.onWrite, table, place.at('onWrite'));
  const hints = compileHints(options, place);
  if (!table || !key) return undefined;

  const indexes = new Map<string, KeyTemplate[]>();
  for (const [indexName, indexInput] of options.indexes ?? []) {
    const at = place.at('indexes', indexName);
    const index = at.lookUp('index', table.indexes, indexName);
    const templates = at.read(keyTemplates, indexInput);
    const compiled = index && templates && compileKeyTemplates(index, templates, at);
    if (compiled) indexes.set(indexName, compiled);
  }
  const { itemBytes, count, itemsPerPartition } = options;
  return {
    name,
    table,
    key,
    placeholders,
    match,
    deletedWhen,
    onWrite,
    indexes,
    itemBytes,
    count,
    itemsPerPartition,
    ...hints,
  };
}

/** Reads each placeholder from the slot that keeps the most of it. */
function placeholdersOf(key: readonly KeyTemplate[]): Map<string, KeySlot | undefined> {
  const slots = slotsOf(key);
  const loss = ({ filters }: KeySlot): number =>
    filters.length + (filters.some((filter) => filter.name === 'slice') ? 1000 : 0);
  const usable = slots.filter(({ filters }) => filters.every(isRepeatable)).sort((a, b) => loss(a) - loss(b));
  return new Map(slots.map(({ name }) => [name, usable.find((slot) => slot.name === name)]));
}
