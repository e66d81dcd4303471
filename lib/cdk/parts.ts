import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Table } from '../map/entity.js';
import type { FanoutMap } from '../map/fanout-map.js';
import type { Queues } from './create-queues.js';

/** What a deployment stores things in. */
export interface Parts extends Queues {
  readonly map: FanoutMap;
  /** The map's tables, the state table and the undo journal. */
  tableOf(table: Table): ITable;
}
