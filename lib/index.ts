export type { EntityConfig, ItemType, TableConfig } from './map/config.js';
export { itemType } from './map/config.js';
export { FanoutError } from './map/fanout-error.js';
export { shardOf } from './map/filter.js';
export type { PredicateConfig, ValueConfig } from './map/value-config.js';
export type {
  AggregateConfig,
  CopyConfig,
  EventConfig,
  FanoutConfig,
  FanoutEvent,
  FeedConfig,
  MirrorConfig,
  ViewConfig,
} from './rules/index.js';
export { defineConfig } from './rules/index.js';
