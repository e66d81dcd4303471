/** What one entity's key templates show of another's `match`, where that tests the key. */

import type { Entity, KeySlot, KeyTemplate } from '../entity.js';
import type { Expression } from '../expression/expression.js';
import type { Input } from '../input.js';
import { asExpression, pathTests } from '../predicate.js';
import { slotsOf } from './compile-key-template.js';

/** Text with gaps, where `null` stands for any text. No two texts are neighbours, and it starts and ends with one. */
type Pattern = readonly (string | null)[];

type Parts = KeyTemplate['parts'];

const MOST_VARIANTS = 100;

/** Whether every key of `entity` fails the `match` of `other`. Where that cannot be shown, the answer is no. */
export function keyFailsMatch(entity: Entity, other: Entity): boolean {
  if (other.match.length === 0) return false;
  return variantsOf(entity).every((key) =>
    other.match.some((clause) => decide(asExpression(clause), (input) => patternAt(input, other, key)) === false),
  );
}

/** A `match` for `general` that leaves out the keys of `special`, where some text of theirs allows one. */
export function adviseOnKeys(general: Entity, special: Entity): string | undefined {
  for (const [i, { attribute, parts }] of general.key.entries()) {
    const [own, theirs] = [patternOf(parts), patternOf(special.key[i]?.parts ?? [])];
    if (attribute.type !== 'S' || own.length === 1) continue;
    const name = /^[A-Za-z_]\w*$/.test(attribute.name) ? attribute.name : `attr(${spell(attribute.name)})`;
    const [head, tail] = [headOf(theirs), tailOf(theirs)];
    const test =
      (theirs.length === 1 && `${name} != ${spell(head)}`) ||
      (head.length > headOf(own).length && `!startsWith(${name}, ${spell(head)})`) ||
      (tail.length > tailOf(own).length && `!endsWith(${name}, ${spell(tail)})`);
    if (test)
      return `Give ${general.name} the match ${JSON.stringify(test)}. Or add a match to each, such as { type: '${special.name}' }.`;
  }
  return undefined;
}

const spell = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;

const headOf = (pattern: Pattern): string => pattern[0] ?? '';
const tailOf = (pattern: Pattern): string => pattern.at(-1) ?? '';

function patternOf(parts: Parts): Pattern {
  const pattern: (string | null)[] = [''];
  for (const part of parts) {
    if (typeof part === 'string') pattern.push(pattern.pop() + part);
    else pattern.push(null, '');
  }
  return pattern;
}

/** An expression reads an attribute before a placeholder, so there the key does not settle what a name gives. */
function slotOf({ attribute, placeholder = '' }: Input, { placeholders }: Entity): KeySlot | undefined {
  const slot = attribute ? undefined : placeholders.get(placeholder);
  return slot?.typed ? undefined : slot;
}

/** The entity's key, once for each of the texts that its own `match` allows a placeholder. */
function variantsOf(entity: Entity): Parts[][] {
  let variants = [entity.key.map(({ parts }) => parts)];
  for (const clause of pathTests(entity.match)) {
    const slot = slotOf(clause.input, entity);
    if (!slot || clause.test !== 'in' || variants.length * clause.values.length > MOST_VARIANTS) continue;
    const texts = clause.values.flatMap((value) => ('S' in value ? value.S : []));
    variants = variants.flatMap((key) =>
      texts.map((text) => key.map((parts) => parts.map((part) => (part === slot ? text : part)))),
    );
  }
  return variants;
}

/** What `input` gives to the `match` of `reader`, on an item whose key has the form `key`. */
function patternAt(input: Input, reader: Entity, key: readonly Parts[]): Pattern | undefined {
  const slot = slotOf(input, reader);
  const [name, deeper] = input.placeholder === undefined ? (input.attribute ?? []) : [];
  const i = reader.key.findIndex(({ attribute, parts }) =>
    slot ? parts.includes(slot) : attribute.type === 'S' && attribute.name === name && deeper === undefined,
  );
  const [template, parts] = [reader.key[i], key[i]];
  if (!template || !parts) return undefined;
  if (!slot) return patternOf(parts);
  if (slotsOf([template]).length === 1) return within(patternOf(parts), patternOf(template.parts));

  const { separator } = reader.table;
  const [own, theirs] = [segmentsOf(template.parts, separator), segmentsOf(parts, separator)];
  const position = own.findIndex((segment) => segment.includes(slot));
  // A placeholder with a star may hold separators, which shift the segments after it.
  const shifts = (segments: Parts[]): boolean =>
    segments.slice(0, position + 1).some((segment) => segment.some((part) => typeof part !== 'string' && part.rest));
  if (separator.length > 1 || shifts(own) || shifts(theirs)) return undefined;
  const [around, segment] = [patternOf(own[position] ?? []), theirs[position]];
  return segment && around.length === 3 ? within(patternOf(segment), around) : undefined;
}

function segmentsOf(parts: Parts, separator: string): Parts[] {
  const segments: Parts[number][][] = [[]];
  for (const part of parts) {
    const [first = part, ...others] = typeof part === 'string' ? part.split(separator) : [part];
    segments.at(-1)?.push(first);
    segments.push(...others.map((text) => [text]));
  }
  return segments;
}

/** What is left of `pattern` for the one gap of `around`. */
function within(pattern: Pattern, around: Pattern): Pattern | undefined {
  const [head, tail] = [headOf(around), tailOf(around)];
  if (!headOf(pattern).startsWith(head)) return undefined;
  const rest = pattern.with(0, headOf(pattern).slice(head.length));
  const last = tailOf(rest);
  return last.endsWith(tail) ? rest.with(-1, last.slice(0, last.length - tail.length)) : undefined;
}

/** The result of a test for every text that fits the patterns, or `undefined` where that is not known. */
function decide(node: Expression, read: (input: Input) => Pattern | undefined): boolean | undefined {
  if (!('args' in node)) return undefined;
  const { op, args } = node;
  if (op === '!' || op === '&&' || op === '||') {
    const results = args.map((arg) => decide(arg, read));
    return op === '!' ? negated(results[0]) : op === '||' ? some(results) : negated(some(results.map(negated)));
  }
  const input = args.find((arg) => arg.op === 'input')?.input;
  const constant = args.find((arg) => arg.op === 'constant')?.value;
  const pattern = input && read(input);
  if (!pattern || !constant) return undefined;
  const isFixed = pattern.length === 1;
  const [head, tail] = [headOf(pattern), tailOf(pattern)];
  const equals = (text: string): boolean | undefined =>
    isFixed ? text === head : text.startsWith(head) && text.endsWith(tail) && undefined;
  const inputFirst = args[0]?.op === 'input';
  if (op === 'contains' && 'L' in constant && !inputFirst)
    return some(constant.L.map((value) => 'S' in value && equals(value.S)));
  if (!('S' in constant)) return undefined;
  const text = constant.S;
  if (op === '==' || op === '!=') return op === '==' ? equals(text) : negated(equals(text));
  if (!inputFirst) return undefined;
  if (op === 'startsWith') return head.startsWith(text) || (!isFixed && text.startsWith(head) && undefined);
  if (op === 'endsWith') return tail.endsWith(text) || (!isFixed && text.endsWith(tail) && undefined);
  return op === 'contains' ? pattern.some((piece) => piece?.includes(text)) || (!isFixed && undefined) : undefined;
}

const negated = (result: boolean | undefined): boolean | undefined => (result === undefined ? undefined : !result);

const some = (results: readonly (boolean | undefined)[]): boolean | undefined =>
  results.includes(true) || (results.includes(undefined) && undefined);
