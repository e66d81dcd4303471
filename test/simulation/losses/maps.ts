/** Right and wrong rules over one small shop. Each name has several definitions, so that rules also change and come back. */

import { compileMap, type FanoutConfig } from '../../../lib/rules/index.js';
import type { Dice } from '../cloud/dice.js';
import type { Release } from '../world/map-generator.js';

const ofOrder = { from: 'User', to: 'Order' };
const ofCourier = { ...ofOrder, ref: { userId: 'courier' } };
const card = { from: 'Order', to: 'Card', fields: { title: 'title' } };
const frozenAt = (stage: string): object => ({
  ...ofOrder,
  fields: { price: 'price' },
  while: { stage: { not: stage } },
});

const DEFINITIONS: Record<string, Record<string, readonly object[]>> = {
  copies: {
    label: [
      { ...ofOrder, fields: { label: 'by {name}' } },
      { ...ofOrder, fields: { label: 'for {name}' } },
      { ...ofOrder, fields: { note: 'name' } },
      { ...ofOrder, fields: { label: 'name', note: 'nickname' }, allowMissing: true },
      { ...ofOrder, fields: { label: 'name' }, onDelete: { set: { note: 'cancelled' } } },
    ],
    price: [frozenAt('shipped'), frozenAt('shiped'), frozenAt('open')],
    cascade: [
      { ...ofOrder, onDelete: 'delete' },
      { ...ofOrder, onDelete: 'delete', graceSeconds: 0 },
      { ...ofCourier, onDelete: 'delete', graceSeconds: 0 },
      { ...ofCourier, onDelete: 'unlink', graceSeconds: 0 },
    ],
    expiry: [
      { from: 'Order', to: 'Order', fields: { expiresAt: { literal: 2_000_000_000, when: "stage != 'piad'" } } },
    ],
  },
  views: {
    cards: [
      card,
      { ...card, where: { stage: 'open' } },
      { ...card, where: { stage: 'opne' }, existing: 'adopt' },
      { ...card, where: { stage: 'open' }, graceSeconds: 0 },
      { ...card, otherFields: 'remove' },
    ],
  },
  aggregates: { total: [{ from: 'Order', to: 'User', field: 'total', count: true }] },
};

export const RULES = Object.values(DEFINITIONS).flatMap(Object.keys);

/** For each rule in the map, which of its definitions. */
export type Choice = ReadonlyMap<string, number>;

/** Adds, changes or removes one or two rules. */
export function changed(dice: Dice, choice: Choice): Choice {
  const next = new Map(choice);
  for (let left = dice.between(1, 2); left > 0; left--) {
    const name = dice.pick(RULES);
    if (next.has(name) && dice.chance(0.3)) next.delete(name);
    else next.set(name, dice.between(0, 59));
  }
  return next;
}

export function releaseOf(choice: Choice): Release {
  const sections = Object.entries(DEFINITIONS).map(([section, rules]) => {
    const chosen = Object.entries(rules).filter(([name]) => choice.has(name));
    return [
      section,
      Object.fromEntries(chosen.map(([name, all]) => [name, all[(choice.get(name) ?? 0) % all.length]])),
    ];
  });
  const config: FanoutConfig = {
    tables: { app: { partitionKey: 'PK', sortKey: 'SK', ttl: 'expiresAt' } },
    entities: {
      User: { key: { PK: 'USER#{userId}', SK: 'PROFILE' } },
      Order: { key: { PK: 'USER#{userId}', SK: 'ORDER#{orderId}' } },
      Card: { key: { PK: 'STAGE#{stage}', SK: 'CARD#{orderId}' } },
    },
    ...Object.fromEntries(sections),
  };
  return { config, map: compileMap(config) };
}
