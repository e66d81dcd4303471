import { defineConfig } from 'dynamo-fanout';

/** An organisation, its users and their addresses in one item collection. A name travels down a chain of two rules. */
export default defineConfig({
  tables: { app: { partitionKey: 'PK', sortKey: 'SK' } },

  entities: {
    Org: { key: { PK: 'ORG#{orgId}', SK: 'ORG' } },
    // A placeholder never holds a #, so an address is not taken for a user.
    User: {
      key: { PK: 'ORG#{orgId}', SK: 'USER#{userId}' },
      itemsPerPartition: 2000,
      onWrite: { version: 'increment' },
    },
    Team: { key: { PK: 'ORG#{orgId}', SK: 'TEAM#{teamId}' }, itemsPerPartition: 100 },
    Address: { key: { PK: 'ORG#{orgId}', SK: 'USER#{userId}#ADDRESS#{label}' }, itemsPerPartition: 6000 },
  },

  copies: {
    userOrg: { from: 'Org', to: 'User', fields: { orgName: 'name' } },
    // This reads what userOrg writes.
    addressee: { from: 'User', to: 'Address', fields: { addressee: '{name}, {orgName}' }, onDelete: 'delete' },
    manager: {
      from: 'User',
      to: 'User',
      ref: { userId: 'managerId' },
      fields: { managerName: 'name' },
      onNoRef: 'clear',
      // A deleted manager takes managerId with her, and managerName.
      onDelete: 'unlink',
    },
    // A deleted user goes from each team's list of ids.
    members: {
      from: 'User',
      to: 'Team',
      each: 'memberIds',
      ref: { orgId: '$.orgId', userId: '@value' },
      onDelete: 'delete',
    },
    // So does one who leaves.
    leavers: {
      from: 'User',
      to: 'Team',
      each: 'memberIds',
      ref: { orgId: '$.orgId', userId: '@value' },
      onDelete: 'delete',
      cascadeWhen: { status: 'left' },
    },
  },

  accessPatterns: {
    user: { read: 'User', given: ['orgId', 'userId'], perSecond: 100 },
    addressesOfUser: { read: 'Address', given: ['orgId', 'userId'], items: 3, perSecond: 20 },
    addUser: { write: 'User', perSecond: 0.1 },
    renameOrg: {
      write: 'Org',
      changes: ['name'],
      perSecond: 0.0001,
      copies: { userOrg: { typical: 50, max: 2000 }, addressee: { typical: 2, max: 3 } },
      withinSeconds: 60,
    },
  },
});
