import { defineConfig } from 'vitest/config';
import deploy from '../deploy/vitest.config.js';

/** These need moto and the deployment tools, so `npm run test:recipes` runs them and `npm test` does not. */
export default defineConfig({ ...deploy, test: { ...deploy.test, include: ['test/recipes/*.check.ts'] } });
