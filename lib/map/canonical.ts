/** One form for all the spellings of a compiled value or predicate. It is only ever compared, never evaluated. */

import { isEqual } from 'es-toolkit';
import { type AttributeValue, canonicalNumber } from './attribute-value.js';
import type { Expression } from './expression/expression.js';
import { fingerprint } from './fingerprint.js';
import type { Input } from './input.js';
import { asClauses, asExpression, type Clause, type PathTest } from './predicate.js';
import type { Value } from './value.js';

/** For a list whose order and repeats mean nothing. */
export const asSet = (elements: readonly unknown[]): string[] => [...new Set(elements.map(fingerprint))].sort();

/** `isText` says whether an input can give nothing but a string. */
export function canonicalValue(value: Value, isText: (input: Input) => boolean): unknown {
  const { fallback } = value;
  switch (value.kind) {
    case 'literal':
      return canonicalExpression({ op: 'constant', value: value.literal });
    case 'path':
      return { ...canonicalExpression({ op: 'input', input: value.input }), fallback };
    case 'expr':
      return { ...canonicalExpression(value.expression), fallback };
    case 'template': {
      const [only, ...rest] = value.parts;
      const isPath = typeof only === 'object' && rest.length === 0 && only.filters.length === 0 && isText(only.input);
      return isPath ? canonicalValue({ ...value, kind: 'path', input: only.input }, isText) : value;
    }
    case 'map':
      return { members: asSet(Array.from(value.members, ([name, one]) => [name, canonicalValue(one, isText)])) };
    case 'when':
      return {
        when: asSet(asClauses(value.test, '').map(canonicalClause)),
        value: canonicalValue(value.value, isText),
      };
  }
}

export function canonicalClause(clause: Clause): unknown {
  const test = clause.test === 'expr' ? asOneList(clause.expression) : clause;
  if (!test || !('values' in test)) return canonicalExpression(asExpression(clause));
  return { ...test, values: asSet(test.values.map(canonicalConstant)) };
}

/** `a == 1 || a == 2` is `{ a: [1, 2] }`. */
function asOneList(expression: Expression): PathTest | undefined {
  if (expression.op !== '||') {
    const [only, ...rest] = asClauses(expression, '');
    return only?.test === 'in' && rest.length === 0 ? only : undefined;
  }
  const [a, b] = expression.args.map(asOneList);
  if (a?.test !== 'in' || b?.test !== 'in' || !isEqual(a.input, b.input)) return undefined;
  return { ...a, values: [...a.values, ...b.values] };
}

const MIRRORED = { '>': '<', '>=': '<=' } as const;

function canonicalExpression(node: Expression): object {
  if (node.op === 'constant') return { constant: canonicalConstant(node.value) };
  if (!('args' in node)) return node;
  const args = node.args.map(canonicalExpression);
  if (node.op === '>' || node.op === '>=') return { op: MIRRORED[node.op], args: args.toReversed() };
  return { op: node.op, args };
}

const canonicalConstant = (value: AttributeValue): AttributeValue =>
  'N' in value ? { N: canonicalNumber(value.N) } : value;
