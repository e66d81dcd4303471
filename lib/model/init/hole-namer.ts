import type { WorkbenchTable } from '../../files/workbench.js';
import { attributeOf } from '../../map/attribute-value.js';
import { keyAttributes } from '../../map/key.js';
import type { Group } from './group-items.js';
import type { Hole, KeyShape } from './key-shape.js';
import { isGeneric, MANY, textOf } from './segments.js';

const LONGEST = 60;

export const wordsOf = (name: string): string[] => name.split(/[^\p{L}\p{N}]+|(?<=\p{Ll})(?=\p{Lu})/u).filter(Boolean);

export function pascalCase(name: string): string {
  const spell = (word: string): string => word.toLowerCase().replace(/^./u, (first) => first.toUpperCase());
  return [...wordsOf(name).map(spell).join('')].slice(0, LONGEST).join('');
}

export const camelCase = (name: string): string => pascalCase(name).replace(/^./u, (first) => first.toLowerCase());

/** A placeholder keeps its attribute's name where it can, so that both mean the same in the map. */
const placeholderFor = (name: string): string => (/^[\p{L}\p{N}_]{1,60}$/u.test(name) ? name : camelCase(name) || 'id');

export function unusedName(name: string, isTaken: (name: string) => boolean): string {
  let candidate = name;
  for (let i = 2; isTaken(candidate); i++) candidate = `${name}${i}`;
  return candidate;
}

const DATE = /^\d{4}-\d\d/;

const holesIn = (shape: KeyShape): Hole[] => shape.filter((part) => typeof part !== 'string');

/** What one table's entities call things, so that a placeholder has the same name in all of them. */
export class Vocabulary {
  /** The labels that begin partition keys. */
  readonly partitionLabels = new Set<string | undefined>();
  private readonly byLabel = new Map<string, string>();

  private readonly ignored: ReadonlySet<string | undefined>;

  constructor(
    table: WorkbenchTable,
    groups: readonly (Group & { readonly shapes: readonly KeyShape[] })[],
    typeAttribute: string | undefined,
    private readonly byValue: Map<string, string>,
  ) {
    const keys = [table, ...table.indexes].flatMap(keyAttributes).map(({ name }) => name);
    this.ignored = new Set([typeAttribute, ...keys.filter(isGeneric), ...keyAttributes(table).map(({ name }) => name)]);
    // The shortest name first: "o" is for order, not for orderItem.
    for (const { name, shapes } of groups.toSorted((a, b) => a.name.length - b.name.length)) {
      this.partitionLabels.add(holesIn(shapes[0] ?? [])[0]?.label);
      for (const hole of shapes.flatMap(holesIn)) {
        const { label, values } = hole;
        const abbreviates = label && label.length <= 3 && name.toLowerCase().startsWith(label.charAt(0).toLowerCase());
        if (abbreviates && !this.byLabel.has(label)) {
          const short = camelCase(`${wordsOf(name)[0]} id`);
          this.byLabel.set(label, [...this.byLabel.values()].includes(short) ? camelCase(`${name} id`) : short);
        }
        const attribute = this.attributeFor(hole);
        if (attribute === undefined) continue;
        const shared = /^(name|id)$/i.test(attribute) ? camelCase(`${name} ${attribute}`) : placeholderFor(attribute);
        for (const value of values.values()) if (!this.byValue.has(value)) this.byValue.set(value, shared);
      }
    }
  }

  nameFor(hole: Hole, entity: string): string {
    const { label, hint } = hole;
    const values = [...hole.values.values()];
    const own = hint ?? this.attributeFor(hole);
    if (own) return placeholderFor(own);
    if (values.length > 0 && values.every((value) => DATE.test(value))) return 'date';
    // Where ids count up from 1, equal values say nothing.
    if (label && label.length > 3 && values.length >= MANY && values.every((value) => /^\d+$/.test(value)))
      return camelCase(`${label} id`);
    const known = (label && this.byLabel.get(label)) || values.map((value) => this.byValue.get(value)).find(Boolean);
    return known ?? camelCase(`${label || entity} id`);
  }

  /** An attribute that repeats the placeholder in every item. */
  private attributeFor({ values }: Hole): string | undefined {
    const [first = {}] = values.keys();
    return Object.keys(first).find(
      (name) =>
        !this.ignored.has(name) && [...values].every(([item, text]) => textOf(attributeOf(item, name)) === text),
    );
  }
}

/** A placeholder is read before an attribute of its name, so it must not hide one that holds something else. */
function hides({ values, lower }: Hole, name: string): boolean {
  return [...values].some(([item, text]) => {
    const attribute = attributeOf(item, name);
    const held = textOf(attribute);
    return attribute !== undefined && (lower ? held?.toLowerCase() : held) !== text;
  });
}

/** Names the placeholders of one entity. Two share a name only if they hold the same thing. */
export class HoleNamer {
  private readonly named = new Map<string, Hole>();

  constructor(
    private readonly vocabulary: Vocabulary,
    private readonly group: Group,
  ) {}

  spell(shape: KeyShape): string {
    return shape
      .map((part) =>
        typeof part === 'string'
          ? part.replace(/[{}]/g, '$&$&')
          : `{${this.name(part)}${part.rest ? '*' : ''}${part.lower ? '|lower' : ''}}`,
      )
      .join('');
  }

  private name(hole: Hole): string {
    const wanted = this.safeName(hole);
    const [twin] = [...this.named].find(([name, other]) => this.same(hole, other, name === wanted)) ?? [];
    const name = twin ?? unusedName(wanted, (candidate) => this.named.has(candidate) || hides(hole, candidate));
    if (!twin) this.named.set(name, hole);
    return name;
  }

  private safeName(hole: Hole): string {
    const usual = this.vocabulary.nameFor(hole, this.group.name);
    return hides(hole, usual) ? `${usual.slice(0, LONGEST - 4)}Part` : usual;
  }

  private same(hole: Hole, other: Hole, sameName: boolean): boolean {
    if (![...hole.values].every(([item, text]) => other.values.get(item) === text)) return false;
    if (sameName || hole.values.size === 0 || hole.hint) return sameName;
    if (hole.values.size >= MANY) return true;
    // Small samples reuse ids: order 12345 of customer 12345 has two placeholders.
    return hole.label === other.label || hole.label === undefined || !this.vocabulary.partitionLabels.has(hole.label);
  }
}
