/** The maps and items that every scenario works on. */

import type { Item, Key } from '../lib/map/attribute-value.js';

export const TABLE = 'app';
export const AUTHOR_INDEX = 'byAuthor';

const table = { partitionKey: 'pk', sortKey: 'sk' };
const User = { key: { pk: 'USER#{userId}', sk: 'PROFILE' } };
const Comment = { key: { pk: 'POST#{postId}', sk: 'COMMENT#{commentId}' } };
const blog = { tables: { [TABLE]: table }, entities: { User, Comment } };
const byAuthor = { userId: 'authorId' };

export const COPY_MAP = {
  ...blog,
  copies: { commentAuthor: { from: 'User', to: 'Comment', ref: byAuthor, fields: { authorName: 'name' } } },
};

/** The peer finds copies through an index. With keys only, a rename does not write to it. */
export const INDEXED_MAP = {
  ...COPY_MAP,
  tables: { [TABLE]: { ...table, indexes: { [AUTHOR_INDEX]: { partitionKey: 'authorId', projection: 'KEYS_ONLY' } } } },
};

export const COUNT_MAP = {
  ...blog,
  aggregates: { commentCount: { from: 'Comment', to: 'User', ref: byAuthor, field: 'comments', count: true } },
};

export const VIEW_MAP = {
  ...blog,
  entities: { Comment, CommentByAuthor: { key: { pk: 'AUTHOR#{authorId}', sk: 'BY#{postId}#{commentId}' } } },
  views: { commentsByAuthor: { from: 'Comment', to: 'CommentByAuthor', fields: { text: 'text' } } },
};

export const FIRST_NAME = 'Ada';
const TEXT = 'A comment of ordinary length, well inside the kilobyte that one write unit pays for. '.repeat(2);

export const userKey = (id: string): Key => ({ pk: { S: `USER#${id}` }, sk: { S: 'PROFILE' } });

export const user = (id: string, name = FIRST_NAME): Item => ({ ...userKey(id), name: { S: name } });

/** Unless a post is given, each of an author's comments is under a partition key of its own. */
export const commentKey = (author: string, number: number, post = number): Key => ({
  pk: { S: `POST#${post}` },
  sk: { S: `COMMENT#${author}-${number}` },
});

export const authorOfComment = (key: Key): string | undefined => /#(.+)-/.exec(textOf(key, 'sk') ?? '')?.[1];

export const comment = (author: string, number: number, post = number): Item => ({
  ...commentKey(author, number, post),
  authorId: { S: author },
  authorName: { S: FIRST_NAME },
  text: { S: TEXT },
});

export const comments = (author: string, count: number): Item[] =>
  Array.from({ length: count }, (_, number) => comment(author, number));

export function textOf(item: Item | undefined, name: string): string | undefined {
  const value = item?.[name];
  return value && 'S' in value ? value.S : undefined;
}
