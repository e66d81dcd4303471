import { RequestError } from '../../../lib/engine/contracts/cause.js';
import type { Change } from '../../../lib/engine/contracts/change.js';
import { spread } from './dice.js';

export interface Shard {
  readonly id: string;
  readonly stream: MemoryStream;
  readonly parent?: Shard;
  children?: readonly [Shard, Shard];
  /** The records that are not trimmed yet. The first of them is the shard's record number `trimmed`. */
  records: Change[];
  trimmed: number;
  /** The poller's checkpoint, and whether it has a batch in hand. */
  position: number;
  busy: boolean;
}

/** One table's stream. An item's records stay in order along a shard and its descendants, and no further. */
export class MemoryStream {
  readonly shards: Shard[] = [];

  constructor(readonly arn: string) {
    this.newShard();
  }

  append(itemId: string, change: Change): Shard {
    let shard = this.shards[0] as Shard;
    for (let bits = spread(itemId); shard.children; bits >>= 1) shard = shard.children[bits & 1 ? 1 : 0];
    shard.records.push(change);
    return shard;
  }

  split(shard: Shard): void {
    shard.children ??= [this.newShard(shard), this.newShard(shard)];
  }

  /** Drops a shard's records before number `end`, and gives them. */
  trim(shard: Shard, end = shard.trimmed + shard.records.length): Change[] {
    const gone = shard.records.splice(0, end - shard.trimmed);
    shard.trimmed += gone.length;
    shard.position = Math.max(shard.position, shard.trimmed);
    return gone;
  }

  /** Gives the number of the record with this sequence number or, with none, of the oldest. */
  find(shardId: string, sequence: string | undefined): number {
    const { records, trimmed } = this.shards[Number(shardId)] as Shard;
    const index = sequence === undefined ? 0 : records.findIndex((record) => record.sequence === sequence);
    if (index < 0) throw trimmedError();
    return trimmed + index;
  }

  read(shardId: string, position: number, limit: number): Change[] {
    const { records, trimmed } = this.shards[Number(shardId)] as Shard;
    if (position < trimmed) throw trimmedError();
    return records.slice(position - trimmed, position - trimmed + limit);
  }

  private newShard(parent?: Shard): Shard {
    const shard = {
      id: String(this.shards.length),
      stream: this,
      parent,
      records: [],
      trimmed: 0,
      position: 0,
      busy: false,
    };
    this.shards.push(shard);
    return shard;
  }
}

export const unread = ({ trimmed, records, position }: Shard): number => trimmed + records.length - position;

const trimmedError = (): RequestError => new RequestError('trimmed', 'The records are past the trim horizon.');
