/** What a map may hold: well above real use, and low enough to keep every expression within DynamoDB's limits. */
export const LIMITS = {
  mapBytes: 256 * 1024,
  nesting: 32,
  tables: 20,
  /** Each is a queue and a function, with what those need, and a stack has room for 500 resources. */
  stores: 20,
  entities: 200,
  rules: 200,
  fieldsPerRule: 64,
  testsPerPredicate: 32,
  /** To tell the keys of all the entities apart. */
  overlapSteps: 500_000,
  /** To split one key in which a placeholder is repeated. */
  matchSteps: 100_000,
  /** To evaluate one expression on one item. Without it, a `sum` in a `sum` could hold a worker for hours. */
  expressionSteps: 250_000,
  nameLength: 100,
  /** Of one path, template or expression. */
  textLength: 1024,
  pad: 1024,
  shards: 1000,
  /** Of one parent of an aggregate. */
  groups: 1000,
  top: 100,
  settleSeconds: 900,
  /** Well within the life of a tombstone. */
  graceSeconds: 7 * 86_400,
  /** One item of the state table lists them. */
  maxDeletes: 10_000,
} as const;
