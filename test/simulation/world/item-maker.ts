import type { Clock } from '../../../lib/engine/contracts/ports.js';
import type { AttributeValue, Item } from '../../../lib/map/attribute-value.js';
import type { Dice } from '../cloud/dice.js';
import type { History } from '../oracle/history.js';
import { constant, equal, type Maybe, members, put, text, without } from '../oracle/values.js';
import { attributeMakers, SECRET } from './attributes.js';
import { entityOfKey } from './entities.js';

export const MAX_ITEM_BYTES = 4000;
const WRITTEN_BY_RULES = /^([tm]\d|via|label)$/;

/** Makes the items that the application writes. */
export class ItemMaker {
  private readonly makers: Record<string, () => Maybe>;
  /** Those that some map has used. Writing more would test nothing. */
  private readonly attributes = new Set(['name', 'own']);
  private names = 0;

  constructor(
    private readonly dice: Dice,
    private readonly history: History,
    clock: Clock,
    ids: readonly string[],
  ) {
    this.makers = attributeMakers({ dice, ids, now: () => clock.now(), name: () => this.name() });
  }

  learn(words: readonly string[]): void {
    for (const word of words) if (Object.hasOwn(this.makers, word)) this.attributes.add(word);
  }

  fresh(key: Item): Item {
    return [...this.attributes].reduce((item, name) => put(item, name, this.makers[name]?.()), key);
  }

  updated(item: Item): Item {
    const name = this.dice.pick([...this.attributes]);
    return put(item, name, this.makers[name]?.());
  }

  renamed(item: Item): Item {
    const name = this.name();
    return equal(name, item.name) ? this.renamed(item) : { ...item, name };
  }

  /** Adds a name that an A has had, or what the rules once wrote to some item of the entity. */
  withOldCopies(item: Item): Item {
    const read = this.dice.pick(
      this.history
        .everWritten()
        .filter((other) => entityOfKey(other) === 'A')
        .slice(-3),
    );
    if (read && this.dice.chance(0.5)) return put(item, 't0', read.name);
    const alike = this.history.everWritten().filter((other) => entityOfKey(other) === entityOfKey(item));
    const recent = alike.filter((other) => other.t0 ?? other.t1).slice(-3);
    const old = Object.entries(this.dice.pick(this.dice.chance(0.8) ? recent : alike) ?? {});
    return { ...item, ...Object.fromEntries(old.filter(([name]) => WRITTEN_BY_RULES.test(name))) };
  }

  unwritable(item: Item): Item {
    const tooLarge = { ballast: constant('.'.repeat(MAX_ITEM_BYTES)) };
    return { ...item, ...(this.dice.chance(0.5) ? tooLarge : { m0: constant(0), m1: constant(0) }) };
  }

  /** Writable, with a value that an index takes, and a slug that makes a legal view key of its own. */
  mended(item: Item, slug: string): Item {
    const faults = ['ballast', 'm0', 'm1'].filter((name) => !members(item[name]));
    // A lifetime count never lowers a figure.
    faults.push(...Object.keys(item).filter((name) => /^e\d$/.test(name)));
    return { ...without(item, faults), slug: constant(slug), extra: constant(SECRET) };
  }

  /** The application keeps its own index of `ref`, with a shard and a sort key of its choosing. */
  indexed(item: Item, shards: number): Item {
    const prefix = `${entityOfKey(item)}#${text(item.ref)}#`;
    if (!/^\d+$/.test(text(item.ref) ?? '')) return without(item, ['GPK', 'GSK']);
    if (text(item.GPK)?.startsWith(prefix)) return item;
    const [shard, position] = [this.dice.between(0, shards - 1), this.dice.between(1, 9)];
    return { ...item, GPK: constant(prefix + shard), GSK: constant(`at${position}`) };
  }

  private name(): AttributeValue {
    return constant(`${SECRET}-${this.history.distinctNames ? ++this.names : this.dice.between(1, 2)}`);
  }
}
