/** Views with `each`, `adopt`, `otherFields` and `once`, and several views into one entity. */

import type { FeedConfig, ViewConfig } from '../../../lib/rules/view/options.js';
import type { Dice } from '../cloud/dice.js';
import { isOwn } from './entities.js';
import type { Slot } from './generate-rule.js';

/** The chance of each option in a view, that all the views of a run share one entity, and that a feed draws them too. */
export type ViewChances = Readonly<
  Partial<Record<'each' | 'adopt' | 'keep' | 'once' | 'siblings' | 'strip' | 'grace' | 'feeds', number>>
>;

const BY_SLUG = { id: 'slug', part: { literal: 'only' } };
const ELEMENT_IDS = { list: 'ref', dict: '@key', ids: '@value' };

export class ViewGenerator {
  private readonly siblings: boolean;

  constructor(
    private readonly dice: Dice,
    private readonly chances: ViewChances = {},
  ) {
    this.siblings = this.draws('siblings');
  }

  /** Varies rule number n. */
  vary(plain: ViewConfig, n: number): ViewConfig {
    const placed = this.siblings ? { ...plain, to: 'V0', ref: BY_SLUG } : plain;
    return {
      ...this.varyAttributes(placed),
      ...(isOwn(plain.from) && this.draws('each') && this.forEachElement(plain, n)),
      ...this.sharing(),
    };
  }

  /** With its placeholders swapped, a feed's partition key comes from the source, and its entries are found by links. */
  varyFeed(feed: FeedConfig): FeedConfig {
    const varied = this.varyAttributes(feed);
    if (!this.draws('feeds')) return varied;
    const { id = 'id', part = 'part' } = feed.ref ?? {};
    return { ...varied, ...this.sharing(), ...(this.dice.chance(0.5) && { ref: { id: part, part: id } }) };
  }

  private sharing(): Pick<ViewConfig, 'existing' | 'otherFields' | 'once' | 'onDelete'> {
    const { dice } = this;
    return {
      ...(this.draws('adopt') && { existing: 'adopt', otherFields: dice.pick(['keep', 'keep', 'remove'] as const) }),
      ...(this.draws('keep') && { otherFields: 'keep' }),
      ...(this.draws('once') && { once: true, otherFields: 'keep', onDelete: dice.chance(0.25) ? 'keep' : 'delete' }),
    };
  }

  /** What becomes of the application's attributes, in a view or a feed. */
  private varyAttributes<T extends object>(rule: T): T {
    return {
      ...rule,
      ...(this.draws('strip') && { otherFields: 'remove' }),
      ...(this.draws('grace') && { graceSeconds: this.dice.pick([0, 20, 1000]) }),
    };
  }

  /** Siblings with one source, or whose sources copy a slug, would collide however the operator mends the items. */
  fits(slots: readonly Slot[]): boolean {
    if (!this.siblings) return true;
    // A feed has its entity to itself, and a rule's name keeps its entity.
    if (slots.some((slot) => slot?.kind === 'feed')) return false;
    const sources = slots.flatMap((slot) => (slot?.kind === 'view' ? slot.rule.from : []));
    return sources.every((from, i) => isOwn(from) && sources.indexOf(from) === i);
  }

  private forEachElement({ from }: ViewConfig, n: number): Partial<ViewConfig> {
    const { dice } = this;
    const each = dice.pick(['list', 'list', 'dict', 'ids'] as const);
    const part = dice.chance(0.3) ? BY_SLUG.part : from === 'C' ? '{$.id}-{$.sub}' : '$.id';
    const fields = { [`t${n}`]: '$.name', ...(each !== 'ids' && { amount: 'quantity' }) };
    return { each, ref: { id: ELEMENT_IDS[each], part }, fields };
  }

  /** A world without the option spends no dice on it. */
  private draws(option: keyof ViewChances): boolean {
    const chance = this.chances[option];
    return chance !== undefined && this.dice.chance(chance);
  }
}
