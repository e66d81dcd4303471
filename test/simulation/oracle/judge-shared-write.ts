import type { AttributeValue, Item } from '../../../lib/map/attribute-value.js';
import { judgeStamps } from './judge-stamps.js';
import { judgeWrite, type ServiceWrite } from './judge-write.js';
import { equal } from './values.js';
import { Violation } from './violation.js';

type Value = AttributeValue | undefined;

/** Gives the rules that justify the write between them, or throws. What no one rule explains is taken apart. */
export function judgeSharedWrite(stamped: ServiceWrite): string[] {
  const write = judgeStamps(stamped);
  const judge = (before: Value, after: Value, whole: (value: Value) => Item | undefined): string[] => {
    try {
      return [judgeWrite({ ...write, after: whole(after) })];
    } catch (error) {
      const parts = error instanceof Violation && error.code === 'collateral' ? changedParts(before, after) : [];
      if (parts.length === 0) throw error;
      return parts.flatMap(([was, is, within]) => judge(was, is, (value) => whole(within(value))));
    }
  };
  const { before, after } = write;
  if (!before || !after) return [judgeWrite(write)];
  return judge({ M: before }, { M: after }, (item) => (item as { M: Item }).M);
}

/** Each member or element that differs, with the way to put another value in its place in `before`. */
function changedParts(before: Value = { M: {} }, after: Value): [Value, Value, (value: Value) => AttributeValue][] {
  if ('M' in before && after && 'M' in after) {
    const names = Object.keys({ ...before.M, ...after.M }).filter((name) => !equal(before.M[name], after.M[name]));
    return names.map((name) => {
      const { [name]: was, ...others } = before.M;
      return [was, after.M[name], (value) => ({ M: value ? { ...others, [name]: value } : others })];
    });
  }
  if (!('L' in before && after && 'L' in after) || before.L.length !== after.L.length) return [];
  return [...before.L.keys()]
    .filter((i) => !equal(before.L[i], after.L[i]))
    .map((i) => [before.L[i], after.L[i], (value) => ({ L: before.L.with(i, value as AttributeValue) })]);
}
