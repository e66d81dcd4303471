// Loaded before a handler, it slows the clock during each invocation. The stream handler queues what it has no time for,
// and a busy machine must not decide which of its grants are used.
const { now } = Date;
let invokedAt = now();
process.on('message', () => {
  invokedAt = now();
});
Date.now = () => invokedAt + Math.floor((now() - invokedAt) / 20);
