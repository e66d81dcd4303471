/** What the names in values, predicates and expressions read. */

import type { AttributeValue, Item } from './attribute-value.js';
import { type Path, readPath } from './path.js';

export type Placeholders = ReadonlyMap<string, AttributeValue>;

/** An item, or an element of an `each`, with the values of its key's placeholders. */
export interface Subject {
  readonly item: Item;
  readonly placeholders: Placeholders;
}

/** Where a name in the map leads. With both set, the attribute wins and the placeholder is the fallback. */
export interface Input {
  /** On the item being written (`$.`), not on the subject. */
  readonly fromRoot: boolean;
  readonly attribute?: Path;
  readonly placeholder?: string;
  /** The placeholder of the same name, which was passed over: it is text, and a number or a boolean is wanted. */
  readonly insteadOf?: string;
}

export function readInput(input: Input, subject: Subject, root: Subject = subject): AttributeValue | undefined {
  const { item, placeholders } = input.fromRoot ? root : subject;
  const attribute = input.attribute && readPath(item, input.attribute);
  return attribute ?? (input.placeholder === undefined ? undefined : placeholders.get(input.placeholder));
}

export function attributesOf(inputs: readonly Input[]): Path[] {
  return inputs.flatMap(({ attribute }) => (attribute ? [attribute] : []));
}
