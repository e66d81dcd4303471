import { uniq } from 'es-toolkit';
import { compare, sameValue } from '../attribute-value.js';
import type { Entity, KeyTemplate } from '../entity.js';
import type { Problem } from '../fanout-error.js';
import { LIMITS } from '../limits.js';
import { formatPath, startsWith } from '../path.js';
import { type Clause, meets, type PathTest, pathTests } from '../predicate.js';
import { renderKeyValue } from '../render-key.js';
import { entitiesOf, type Rule } from '../rule.js';
import { adviseOnKeys, keyFailsMatch } from './key-tests.js';

/** An item of two entities would be written by the rules of both, which the other checks could not see. */
export function checkEntities(rules: readonly Rule[]): Problem[] {
  const used = uniq(rules.flatMap(entitiesOf));
  const budget: Budget = { steps: LIMITS.overlapSteps };
  const problems: Problem[] = [];
  for (const [i, entity] of used.entries()) {
    const rival = used.slice(0, i).find((other) => entitiesOverlap(other, entity, budget));
    if (!rival) continue;
    const path = formatPath(['entities', entity.name]);
    if (budget.steps < 0) {
      const message = 'The keys of the entities are too intricate to tell apart.';
      return [...problems, { code: 'map.limit', path, message, suggestion: 'Begin each key with text of its own.' }];
    }
    problems.push({
      code: 'map.ambiguous-entities',
      path,
      message: `One item could be both ${rival.name} and ${entity.name}.`,
      suggestion:
        adviseOnKeys(rival, entity) ??
        adviseOnKeys(entity, rival) ??
        `Give their keys different text, or add a match to each, such as { type: '${entity.name}' }.`,
    });
  }
  return problems;
}

export function entitiesOverlap(a: Entity, b: Entity, budget?: Budget): boolean {
  if (a.table !== b.table) return false;
  // The sort key goes first: the entities of an item collection differ only there.
  const pairs = a.key.map((template, i) => [template, b.key[i] ?? template] as const).reverse();
  if (pairs.some((pair) => endsDiffer(...pair))) return false;
  if (exclusive(a.match, b.match) || keyFailsMatch(a, b) || keyFailsMatch(b, a)) return false;
  return pairs.every((pair) => templatesOverlap(...pair, a.table.separator, budget));
}

/** Whether no item can meet both predicates. */
export const exclusive = (a: readonly Clause[], b: readonly Clause[]): boolean =>
  pathTests(a).some((one) => pathTests(b).some((other) => exclude(one, other)));

function exclude(a: PathTest, b: PathTest): boolean {
  const [path, other] = [a.input.attribute, b.input.attribute];
  const sameAttribute = path && other?.length === path.length && startsWith(path, other);
  if (!sameAttribute || a.input.placeholder !== undefined || b.input.placeholder !== undefined) return false;
  return rulesOut(a, b) || rulesOut(b, a);
}

function rulesOut(a: PathTest, b: PathTest): boolean {
  if (a.test === 'in') return !a.values.some((value) => meets(value, b));
  if (a.test === 'exists') return !a.exists && !meets(undefined, b);
  if ((a.test !== 'lt' && a.test !== 'lte') || (b.test !== 'gt' && b.test !== 'gte')) return false;
  const order = compare(a.bound, b.bound);
  return !(order > 0 || (order === 0 && a.test === 'lte' && b.test === 'gte'));
}

/** One character of literal text, or a placeholder. */
type Token = string | { readonly rest: boolean };

/** How far a match has come: the token and, inside a placeholder, the end of its run that could begin the separator. */
type State = readonly [token: number, tail: string | null];

/** Stands for every character that neither template nor the separator holds. */
const OTHER = '';

/** The steps that comparisons may still take. Once it is spent, they answer that templates overlap. */
export interface Budget {
  steps: number;
}

/** A quick test that settles most pairs: the text before the first placeholder, or after the last, differs. */
export function endsDiffer(a: KeyTemplate, b: KeyTemplate): boolean {
  const textAt = ({ attribute, parts }: KeyTemplate, index: number): string => {
    const part = parts.at(index);
    return attribute.type === 'S' && typeof part === 'string' ? part : '';
  };
  const [headA, headB, tailA, tailB] = [textAt(a, 0), textAt(b, 0), textAt(a, -1), textAt(b, -1)];
  return !(headA.startsWith(headB) || headB.startsWith(headA)) || !(tailA.endsWith(tailB) || tailB.endsWith(tailA));
}

/** Whether one key value could match both templates. Filters and repeated placeholders are taken to allow anything. */
export function templatesOverlap(
  a: KeyTemplate,
  b: KeyTemplate,
  separator: string,
  budget: Budget = { steps: Number.POSITIVE_INFINITY },
): boolean {
  if (a.attribute.type !== 'S') {
    const [first, second] = [a, b].map((template) => renderKeyValue(template, new Map()));
    return !first || !second || sameValue(first, second);
  }
  const [left, right] = [tokensOf(a), tokensOf(b)];
  const separatorCharacters = new Set(separator.split(''));
  const seen = new Set<string>();
  // Text that both begin with, such as a library's prefix, needs no search.
  const shared = left.findIndex((token, i) => typeof token !== 'string' || token !== right[i]);
  const start: State = [Math.max(0, shared), null];
  const pending: [State, State][] = [[start, start]];
  for (let pair = pending.pop(); pair; pair = pending.pop()) {
    const [here, there] = pair;
    if (--budget.steps < 0) return true;
    if (here[0] === left.length && there[0] === right.length) return true;
    const literals = [left[here[0]], right[there[0]]].filter((token) => typeof token === 'string');
    for (const character of literals.length > 0 ? literals.slice(0, 1) : [OTHER, ...separatorCharacters]) {
      for (const nextHere of advance(left, here, character, separator)) {
        for (const nextThere of advance(right, there, character, separator)) {
          // A tail is a beginning of the separator, so its length names it.
          const id = `${nextHere[0]} ${nextHere[1]?.length} ${nextThere[0]} ${nextThere[1]?.length}`;
          if (!seen.has(id)) pending.push([nextHere, nextThere]);
          seen.add(id);
        }
      }
    }
  }
  return false;
}

function tokensOf({ parts }: KeyTemplate): Token[] {
  return ([] as Token[]).concat(...parts.map((part) => (typeof part === 'string' ? part.split('') : part)));
}

function advance(tokens: readonly Token[], [index, tail]: State, character: string, separator: string): State[] {
  const token = tokens[index];
  if (typeof token !== 'object') return token === character ? [[index + 1, null]] : [];
  let run = token.rest || character === OTHER ? '' : (tail ?? '') + character;
  if (run.endsWith(separator)) return [];
  while (!separator.startsWith(run)) run = run.slice(1);
  return [
    [index, run],
    [index + 1, null],
  ];
}
