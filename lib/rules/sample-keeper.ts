import { type Item, itemSize } from '../map/attribute-value.js';
import type { Entity, Table } from '../map/entity.js';
import type { FanoutMap } from '../map/fanout-map.js';
import { matchKey } from '../map/match-key.js';

const MOST = { ofEntity: 500, bytes: 20 * 2 ** 20 };

/** Keeps the first items of each entity from a whole scan or file, for the doubts that a trial draws from its sample. */
export class SampleKeeper {
  readonly items = new Map<Table, Item[]>();
  private readonly room: Map<Entity, number>;
  private bytes = 0;

  constructor({ entities }: FanoutMap) {
    this.room = new Map(Array.from(entities.values(), (entity) => [entity, MOST.ofEntity]));
  }

  add(table: Table, item: Item): void {
    if (this.bytes > MOST.bytes) return;
    // By the key alone, since it may be the entity's match that is misspelt.
    const wanting = [...this.room].filter(
      ([entity, left]) => left > 0 && entity.table === table && matchKey(entity, item),
    );
    if (wanting.length === 0) return;
    for (const [entity, left] of wanting) this.room.set(entity, left - 1);
    this.bytes += itemSize(item);
    const kept = this.items.get(table) ?? [];
    kept.push(item);
    this.items.set(table, kept);
  }
}
