import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  ...base,
  // A hook may have a server to install.
  test: {
    ...base.test,
    include: ['test/**/*.stores.ts'],
    globalSetup: [base.test?.globalSetup as string, 'test/stores/trust-certificate.ts'],
    maxWorkers: 1,
    testTimeout: 600_000,
    hookTimeout: 1_200_000,
  },
});
