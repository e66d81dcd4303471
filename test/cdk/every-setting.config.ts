import config from './every-rule.config.js';

const rule = { from: 'User' };
const mirror = { from: 'User', fields: { name: 'name' } };

/** A map with something for each setting of every-setting.yaml to name. */
export default {
  ...config,
  events: { userChanged: rule, toBus: rule, alsoToBus: rule, toQueue: rule, toKnown: rule },
  stores: { cache: { type: 'valkey' }, search: { type: 'opensearch' } },
  mirrors: {
    profile: { ...mirror, store: 'cache', key: 'user:{userId}' },
    people: { ...mirror, store: 'search', collection: 'people', key: '{userId}' },
  },
};
