import { closeStores, openStores, parseStoreUrls } from '../../stores/open-store.js';
import { withDeployment } from './with-deployment.js';

/** As `withDeployment`, for a command on a removed mirror: `--store` may name a store that the deployed map lacks. */
export const withAnyStores: typeof withDeployment = ({ store, ...flags }, access, act) =>
  withDeployment(flags, access, async (deployment, watch) => {
    const { context, clients } = deployment;
    const urls = parseStoreUrls(context.map, store);
    const stores = await openStores(context.map, urls, clients.dynamodb.config.credentials, true);
    return act({ ...deployment, context: { ...context, stores } }, watch).finally(() => closeStores(stores));
  });
