/** Users and their orders, for tests of what a wrong rule does. */

export const shop = (rules = {}, user = {}) => ({
  tables: { app: { partitionKey: 'PK', sortKey: 'SK', ttl: 'expiresAt' } },
  entities: {
    User: { key: { PK: 'USER#{userId}', SK: 'PROFILE' }, ...user },
    Order: { key: { PK: 'USER#{userId}', SK: 'ORDER#{orderId}' } },
  },
  ...rules,
});

/** A map with one copy rule from users to their orders. */
export const copying = (rule, user = {}) =>
  shop({ copies: { orderState: { from: 'User', to: 'Order', ...rule } } }, user);

export const customer = (id, rest = {}) => ({ PK: `USER#${id}`, SK: 'PROFILE', name: id, status: 'active', ...rest });

export const orderKey = (id, userId = 'ada') => ({ PK: `USER#${userId}`, SK: `ORDER#${String(id).padStart(5, '0')}` });

export const orders = (count, rest = () => ({}), userId = 'ada') =>
  Array.from({ length: count }, (_, i) => ({ ...orderKey(i, userId), status: i % 2 ? 'paid' : 'shipped', ...rest(i) }));
