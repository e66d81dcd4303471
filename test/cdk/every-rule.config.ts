import { blog } from '../support/blog.js';

const { entities, copies } = blog();
/** The deployed handlers wait it out in real time. */
const graceSeconds = 1;
const keys = { partitionKey: 'PK', sortKey: 'SK' };

/** One rule for each kind of request, with the tables arranged so that no rule's permission covers another's. */
export default {
  tables: {
    app: { ...keys, ttl: 'expiresAt' },
    likes: { ...keys, indexes: { ByUser: { partitionKey: 'userRef', projection: 'KEYS_ONLY' } } },
    sessions: keys,
    views: keys,
  },
  entities: {
    ...Object.fromEntries(Object.entries(entities).map(([name, entity]) => [name, { ...entity, table: 'app' }])),
    Like: {
      table: 'likes',
      key: { PK: 'LIKE#{likeId}', SK: 'LIKE' },
      onWrite: { version: 'increment', updatedAt: 'iso' },
    },
    Session: { table: 'sessions', key: { PK: 'USER#{userId}', SK: 'SESSION#{sessionId}' } },
    UserByAlias: { table: 'views', key: { PK: 'ALIAS#{alias}', SK: 'USER' } },
    Welcome: { table: 'views', key: { PK: 'WELCOME#{userId}', SK: 'NOTICE' } },
    Story: { table: 'views', key: { PK: 'AUTHOR#{authorId}', SK: 'STORY#{storyId}' } },
    Follow: { table: 'views', key: { PK: 'READER#{readerId}', SK: 'FOLLOWS#{authorId}' } },
    FeedEntry: { table: 'views', key: { PK: 'FEED#{readerId}', SK: 'ENTRY#{storyId}' } },
    UserByEmail: { table: 'views', key: { PK: 'EMAIL#{email}', SK: 'USER' }, onWrite: { version: 'increment' } },
  },
  copies: {
    ...copies,
    likeUser: {
      from: 'User',
      to: 'Like',
      ref: { userId: 'userRef' },
      fields: { userName: 'name' },
      find: { index: 'ByUser', partition: '{userId}', settleSeconds: 1 },
      onDelete: 'unlink',
      cascadeWhen: { banned: true },
      graceSeconds,
    },
    postReaders: {
      from: 'User',
      to: 'Post',
      each: 'readers',
      ref: { userId: '@value' },
      onDelete: 'delete',
      graceSeconds,
    },
    sessionUser: { from: 'User', to: 'Session', fields: { userName: 'name' }, onDelete: 'delete', graceSeconds },
  },
  views: {
    userByEmail: { from: 'User', to: 'UserByEmail', fields: { name: 'name' }, graceSeconds },
    userByAlias: {
      from: 'User',
      to: 'UserByAlias',
      each: 'aliases',
      ref: { alias: '@value' },
      existing: 'adopt',
      graceSeconds,
    },
    welcome: { from: 'User', to: 'Welcome', where: { invited: true }, once: true, graceSeconds },
    timeline: {
      from: 'Story',
      through: { entity: 'Follow', on: { authorId: 'authorId' } },
      to: 'FeedEntry',
      ref: { readerId: '@edge.readerId' },
      history: { latest: 1, by: 'storyId' },
      graceSeconds,
    },
  },
  aggregates: {
    commentCount: { from: 'Comment', to: 'Post', field: 'comments', count: true },
    lastComment: { from: 'Comment', to: 'Post', top: { by: 'commentId' }, fields: { last: 'commentId' }, create: true },
    commenters: { from: 'Comment', to: 'Post', field: 'commenters', count: true, groupBy: 'authorId' },
  },
};
