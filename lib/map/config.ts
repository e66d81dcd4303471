/** The dependency map as users write it. docs/map.md is its manual. */

import type { ReadPatternConfig, WritePatternConfig } from './access-pattern.js';

export type Named<T> = Readonly<Record<string, T>>;
type Scalar = string | number | boolean | null;

export type Constant = Scalar | readonly Constant[] | { readonly [name: string]: Constant };

export type KeyType = 'S' | 'N' | 'B';

/** `'observe'` counts and logs what would be written, and writes nothing to the application's tables. */
export type Mode = 'write' | 'observe';

/** An attribute's name, for a string key; otherwise its name and type. */
export type KeyAttributeConfig = string | { readonly name: string; readonly type?: KeyType };

/** A path (`avatar.url`) or a template (`{name} ({plan})`), or one of the longer forms. */
export type ValueConfig =
  | string
  | ((
      | { readonly literal: Constant }
      | { readonly value: string; readonly default?: Constant }
      /** An expression, such as `price * quantity`. */
      | { readonly expr: string; readonly default?: Constant }
      /** A map that the rule writes and removes whole. */
      | { readonly map: { readonly [name: string]: ValueConfig } }
    ) & {
      /** Where this fails, the value is missing, whatever its default. */
      readonly when?: PredicateConfig;
    });

/** An expression, such as `userId != ownerId`, or paths with tests, all of which must hold. */
export type PredicateConfig =
  | string
  | Named<
      | Scalar
      | readonly Scalar[]
      | {
          readonly not?: Scalar | readonly Scalar[];
          readonly exists?: boolean;
          readonly lt?: string | number;
          readonly lte?: string | number;
          readonly gt?: string | number;
          readonly gte?: string | number;
        }
    >;

export interface IndexConfig {
  /** A global index may list up to four attributes. */
  readonly partitionKey: KeyAttributeConfig | readonly KeyAttributeConfig[];
  /** A global index may list up to four attributes. */
  readonly sortKey?: KeyAttributeConfig | readonly KeyAttributeConfig[];
  /** A local secondary index, which has the table's partition key and a sort key of its own. @default false */
  readonly local?: boolean;
  /** @default 'ALL' */
  readonly projection?: 'ALL' | 'KEYS_ONLY' | readonly string[];
}

export interface TableConfig {
  readonly partitionKey: KeyAttributeConfig;
  readonly sortKey?: KeyAttributeConfig;
  /** The text between the parts of a key. A placeholder never matches it. @default '#' */
  readonly separator?: string;
  /** The table's time-to-live attribute. */
  readonly ttl?: string;
  /** Secondary indexes. */
  readonly indexes?: Named<IndexConfig>;
}

/** One more than it was, or the time of the write: as ISO 8601 text in UTC, or as a number since 1970. */
export type StampForm = 'increment' | 'iso' | 'milliseconds' | 'seconds';

/** Exists only in the type checker. */
export interface ItemType<Item> {
  readonly '~item': Item;
  readonly '~checks': true;
}

/** Gives an entity the type of its items, so that the editor checks the names in the map. It returns `undefined`. */
export const itemType = <Item extends object>(): ItemType<Item> => undefined as never;

export interface EntityConfig<TableName extends string = string> {
  /** `itemType<User>()`: the type of its items as they are stored. */
  readonly item?: Pick<ItemType<unknown>, '~item'>;
  /** May be left out when the map has one table. */
  readonly table?: TableName;
  /** A template for each key attribute, such as `USER#{userId}`. */
  readonly key: Named<string>;
  /** What an item must also meet to be of this entity. */
  readonly match?: PredicateConfig;
  /** An item that meets this counts as deleted. */
  readonly deletedWhen?: PredicateConfig;
  /** What every write of the service to such an item also sets, such as `{ version: 'increment' }`. */
  readonly onWrite?: Named<StampForm>;
  /** For `fanout check`: key templates per index. */
  readonly indexes?: Named<Named<string>>;
  /** For `fanout check`: the size of a typical item. */
  readonly itemBytes?: number;
  /** For `fanout check`: how many items there are. */
  readonly count?: number;
  /** For `fanout check`: the most items under one partition key. */
  readonly itemsPerPartition?: number;
  /** For `fanout check`: how many values a placeholder takes, such as `{ status: 5 }`. */
  readonly distinctValues?: Named<number>;
  /** For `fanout check`: the most elements in an embedded list or map, by its path. */
  readonly listLengths?: Named<number>;
}

export interface IndexFindConfig {
  readonly index: string;
  /** The index's partition key for a source's copies: a template over the source's key and `{@shard}`. */
  readonly partition: string;
  readonly sortPrefix?: string;
  /** `{@shard}` counts from 0 to one less than this. */
  readonly shards?: number;
  /** How long the index may lag: the copies are walked again after this. At most 900. @default 30 */
  readonly settleSeconds?: number;
}

export interface RuleConfig<EntityName extends string> {
  readonly from: EntityName;
  /** @default 'write' */
  readonly mode?: Mode;
  /** The rule's earlier name, or all of them, oldest first. Its state is kept under the oldest, so this stays in the map. */
  readonly formerly?: string | readonly string[];
  /** Paths that may remove or overwrite values even though no item has been seen to hold them; `true` for all. */
  readonly allowMissing?: boolean | readonly string[];
  /** With `false`, what the rule takes is not saved for `fanout undo`, as erasure on request demands. @default true */
  readonly undo?: boolean;
}

export interface Waiver {
  readonly code: string;
  /** The finding's place, or one that holds it, such as `entities.Order`. */
  readonly path: string;
  readonly reason: string;
}

/** `'valkey'` also serves Redis. */
export type StoreType = 'valkey' | 'opensearch' | 'mongodb';

/** All of a map but its rules, whose sections come with their kinds. */
export interface MapConfig<TableName extends string = string, EntityName extends string = string> {
  readonly tables: Readonly<Record<TableName, TableConfig>>;
  readonly entities: Readonly<Record<EntityName, EntityConfig<NoInfer<TableName>>>>;
  /** Outside DynamoDB, for mirrors. Where each is, is no part of the map. */
  readonly stores?: Named<{ readonly type: StoreType }>;
  readonly accessPatterns?: Named<ReadPatternConfig<NoInfer<EntityName>> | WritePatternConfig<NoInfer<EntityName>>>;
  /** For `fanout check`: dollars per million units. @default on-demand in us-east-1 */
  readonly prices?: { readonly readUnits?: number; readonly writeUnits?: number };
  /** Findings of `fanout check` that you accept. */
  readonly waivers?: readonly Waiver[];
  readonly settings?: {
    /** A target for the application's tables, shared out among the workers. @default 2000 */
    readonly maxWriteUnitsPerSecond?: number;
    /** How long `fanout undo` can bring back what a rule took. From 1 to 365. @default 14 */
    readonly undoDays?: number;
  };
}
