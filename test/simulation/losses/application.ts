/** An application that writes each value only once, so that the judge can follow every one of them. */

import type { AttributeValue, Item, Key } from '../../../lib/map/attribute-value.js';
import type { Cloud } from '../cloud/cloud.js';
import type { Dice } from '../cloud/dice.js';
import { text } from '../oracle/values.js';

const USERS = ['1', '2'];

const keyOf = ({ PK, SK }: Item): Key => ({ PK, SK }) as Key;

export class Shopkeeper {
  private values = 0;

  constructor(
    private readonly cloud: Cloud,
    private readonly dice: Dice,
    private readonly orders: number,
  ) {}

  /** The items that are there before the first deployment. */
  first(): Item[] {
    return [...USERS.map((id) => this.user(id)), ...Array.from({ length: this.orders }, (_, id) => this.order(id))];
  }

  /** Does one thing, and gives its name. */
  async act(wait: () => Promise<void>): Promise<string> {
    const { dice } = this;
    const user = this.user(dice.pick(USERS));
    const order = this.order(dice.between(0, this.orders - 1));
    const anyOf = (start: string): Item | undefined =>
      dice.pick([...this.cloud.database.table('app').all()].filter(({ SK }) => text(SK)?.startsWith(start)));
    const actions: Record<string, () => unknown> = {
      'put a user': () => this.put(user),
      'rename a user': () => this.update(user, { [dice.pick(['name', 'price', 'total'])]: this.value() }),
      'delete a user': () => this.remove(user),
      'delete a user, then put': async () => {
        this.remove(user);
        await wait();
        this.put(user);
      },
      'put an order whole': () => this.put(order),
      'save an order as it was read': () => this.update(order, {}),
      'delete an order': () => this.remove(order),
      'move an order on': () => this.update(order, { stage: order.stage as AttributeValue }),
      'edit an order': () => this.update(order, { [dice.pick(['note', 'price', 'label'])]: this.value() }),
      'add to an order': () => this.update(anyOf('ORDER#'), { [`extra${this.values}`]: this.value() }),
      'add to a card': () =>
        this.update(anyOf('CARD#'), { [dice.pick(['note', `extra${this.values}`])]: this.value() }),
    };
    const name = dice.pick([...Object.keys(actions), 'add to an order', 'add to a card']);
    await actions[name]?.();
    return name;
  }

  /** Adds an attribute to an item that the service is about to write, which no condition can notice. */
  addTo(key: Key): void {
    this.update(key, { [`extra${this.values}`]: this.value() });
  }

  private value(): AttributeValue {
    return { S: `own-${++this.values}` };
  }

  private user(id: string): Item {
    return {
      PK: { S: `USER#${id}` },
      SK: { S: 'PROFILE' },
      name: this.value(),
      price: this.value(),
      total: this.value(),
    };
  }

  private order(id: number): Item {
    const { dice } = this;
    const optional = dice.some(['note', 'price', 'label', 'title'], 0.8).map((name) => [name, this.value()]);
    return {
      PK: { S: `USER#${USERS[id % USERS.length]}` },
      SK: { S: `ORDER#${id}` },
      stage: { S: dice.pick(['open', 'shipped']) },
      courier: { S: dice.pick(USERS) },
      ...Object.fromEntries(optional),
    };
  }

  private put(item: Item): void {
    this.cloud.database.store('app', keyOf(item), item);
  }

  private update(key: Key | undefined, attributes: Item): void {
    const item = key && this.cloud.database.table('app').get(keyOf(key));
    if (item) this.put({ ...item, ...attributes });
  }

  private remove(key: Key): void {
    this.cloud.database.store('app', keyOf(key), undefined);
  }
}
