#!/usr/bin/env node
import { main } from '../lib/cli/main.js';
import { outliveReaders } from '../lib/cli/print.js';

outliveReaders();
main(process.argv.slice(2)).then((status) => {
  process.exitCode = status;
});
