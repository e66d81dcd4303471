/** The aggregate functions: what each takes from a child, and what it makes of them all. Pure. */

import Big from 'big.js';
import { type AttributeValue, canonicalNumber } from '../../map/attribute-value.js';
import { hash } from '../../map/fingerprint.js';
import { keyId } from '../../map/key.js';
import type { Contribution } from '../contribution.js';
import type { Figures } from './tally.js';

export interface AggregateFunction {
  /** What its option holds: a number to add up, any value, or a word of its own. */
  readonly takes?: 'number' | 'value';
  /** What a child with this value adds. With nothing, the child is left out. */
  share(value: AttributeValue): Pick<Contribution, 'amount' | 'group'> | undefined;
  /** From a tally or one of its groups, and from the value of the first child where they have an order. */
  result(figures: Figures, first?: AttributeValue): AttributeValue | undefined;
  readonly order?: 'asc' | 'desc';
  /** It can take `groupBy`. */
  readonly groups?: boolean;
  /** The total alone gives its result. */
  readonly plain?: boolean;
}

const amount: AggregateFunction['share'] = (value) => ('N' in value ? { amount: canonicalNumber(value.N) } : undefined);
const total: AggregateFunction['result'] = (figures) => ({ N: figures.total });
const ranked: AggregateFunction = { takes: 'value', share: () => ({ amount: '0' }), result: (_, first) => first };

const TABLE = {
  count: { share: amount, result: total, groups: true, plain: true },
  sum: { takes: 'number', share: amount, result: total, groups: true, plain: true },
  avg: {
    takes: 'number',
    share: amount,
    result: ({ total, children }) => (children > 0 ? quotient(total, children) : undefined),
    groups: true,
  },
  distinct: {
    takes: 'value',
    share: (value) => (isScalar(value) ? { amount: '0', group: hash(keyId({ value })) } : undefined),
    result: ({ groups }) => ({ N: String(groups) }),
  },
  min: { ...ranked, order: 'asc' },
  max: { ...ranked, order: 'desc' },
  top: { ...ranked, order: 'desc' },
} satisfies Record<string, AggregateFunction>;

export type FunctionName = keyof typeof TABLE;

export const FUNCTIONS: Readonly<Record<FunctionName, AggregateFunction>> = TABLE;

/** It divides to more places than the least of DynamoDB's numbers has. */
const Fine = Object.assign(Big(), { DP: 200 });

function quotient(total: string, children: number): AttributeValue {
  return { N: new Fine(total).div(children).prec(38, Big.roundHalfEven).toFixed() };
}

const isScalar = (value: AttributeValue): boolean => ['S', 'N', 'B', 'BOOL'].some((type) => type in value);
