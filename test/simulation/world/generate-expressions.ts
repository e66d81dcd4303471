import type { ValueConfig } from '../../../lib/map/value-config.js';
import type { Dice } from '../cloud/dice.js';
import { NUMBERS, TESTS, VALUES } from '../oracle/expressions.js';
import type { Slot } from './generate-rule.js';

/** Gives a rule computed values and tests, in place of some of its plain ones. */
export function withExpressions(dice: Dice, slot: Slot, target: string): Slot {
  if (!slot) return slot;
  const { kind, rule } = slot;
  const test = (): string => dice.pick(Object.keys(TESTS));
  const sometimes = (): object => (dice.chance(0.3) ? { when: dice.pick([test(), { status: 'open' }]) } : {});
  const computed = (texts: readonly string[]): ValueConfig => ({
    expr: dice.pick(texts),
    ...(dice.chance(0.3) && { default: 7 }),
    ...sometimes(),
  });
  const texts = Object.keys(VALUES).filter((one) => kind === 'copy' || !one.includes('$.'));
  const value = dice.pick([
    computed(texts),
    computed(texts),
    { value: 'name', when: test() },
    { map: { name: 'name', tag: 'info.tag', worth: computed(texts) }, ...sometimes() },
  ]);
  const changes = {
    ...('fields' in rule && rule.fields?.[target] && { fields: { ...rule.fields, [target]: value } }),
    ...('sum' in rule && rule.sum && { sum: computed(Object.keys(NUMBERS)) }),
    ...(dice.chance(0.4) && { [kind === 'copy' ? 'while' : 'where']: test() }),
  };
  return { kind, rule: { ...rule, ...changes } as typeof rule };
}
