import type { WorkbenchTable } from '../../files/workbench.js';
import { attributeOf, type Item } from '../../map/attribute-value.js';
import type { EntityConfig } from '../../map/config.js';
import type { KeyAttribute, KeySchema } from '../../map/entity.js';
import { keyAttributes } from '../../map/key.js';
import { type Group, groupItems } from './group-items.js';
import { HoleNamer, pascalCase, Vocabulary } from './hole-namer.js';
import { type KeyShape, keyShape, whole } from './key-shape.js';
import { isGeneric, Segmenter } from './segments.js';

export interface InferredEntity {
  readonly name: string;
  readonly config: EntityConfig;
  readonly items: readonly Item[];
}

/** What one table's items teach about the keys of the tables after it. */
export interface Learnt {
  readonly dataWords: Set<string>;
  readonly namesByValue: Map<string, string>;
}

const hasKey = (schema: KeySchema, item: Item): boolean =>
  keyAttributes(schema).every(({ name, type }) => type in (attributeOf(item, name) ?? {}));

/** Infers a table's separator and its entities, with their key templates, from its facets and items. */
export function inferEntities(
  table: WorkbenchTable,
  learnt: Learnt,
): { separator: string; entities: InferredEntity[] } {
  const items = [table, ...table.facets].flatMap((owner) => owner.items.map(({ item }) => item));
  const aliases = table.facets.flatMap(({ partitionKeyAlias, sortKeyAlias }) => [
    partitionKeyAlias ?? '',
    sortKeyAlias ?? '',
  ]);
  const segmenter = new Segmenter([table, ...table.indexes], items, aliases, learnt.dataWords);
  const loose = table.items.map(({ item }) => item);
  const groups = groupItems(table, loose, segmenter).map((group) => {
    const given = [group.facet?.partitionKeyAlias, group.facet?.sortKeyAlias];
    return {
      ...group,
      shapes: keyAttributes(table).map((attribute, i) => keyShape(attribute, group.items, segmenter, given[i])),
    };
  });
  const vocabulary = new Vocabulary(table, groups, segmenter.typeAttribute, learnt.namesByValue);

  const entities = groups.map((group) => ({
    name: pascalCase(group.name) || 'Item',
    config: templatesOf(table, group, segmenter, new HoleNamer(vocabulary, group)),
    items: group.items,
  }));
  return { separator: segmenter.separator, entities };
}

function templatesOf(
  table: WorkbenchTable,
  { items, shapes }: Group & { readonly shapes: readonly KeyShape[] },
  segmenter: Segmenter,
  namer: HoleNamer,
): Pick<EntityConfig, 'key' | 'indexes'> {
  const spelt = new Map(keyAttributes(table).map(({ name }, i) => [name, namer.spell(shapes[i] ?? [])]));
  const template = (attribute: KeyAttribute): [string, string] => {
    const { name } = attribute;
    const having = items.filter((item) => hasKey({ partitionKey: attribute }, item));
    // An index on a plain attribute is read by that attribute's name.
    const plain = !isGeneric(name) && !name.includes(segmenter.separator);
    const text =
      spelt.get(name) ?? namer.spell(plain ? whole(attribute, having, name) : keyShape(attribute, having, segmenter));
    spelt.set(name, text);
    return [name, text];
  };
  const templates = (schema: KeySchema): Record<string, string> =>
    Object.fromEntries(keyAttributes(schema).map(template));
  const indexes = table.indexes.filter((index) => items.some((item) => hasKey(index, item)));
  return {
    key: templates(table),
    ...(indexes.length > 0 && { indexes: Object.fromEntries(indexes.map((index) => [index.name, templates(index)])) }),
  };
}
