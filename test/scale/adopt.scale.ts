import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { blogWith, byName, written } from '../ops/maps.js';
import { operate, spawnFanout } from '../ops/operate.js';
import { blog, comment, commentKey, user, userKey } from '../support/blog.js';

const map = blogWith({
  copies: blog().copies,
  views: { byName },
  aggregates: { written: { ...written, where: { pinned: true } } },
});

const MEASURED = ['--expose-gc', '--require', fileURLToPath(new URL('report-memory.cjs', import.meta.url))];

/** Adds a user and 99 comments for each id. Five are stale, one is an orphan and ten count. Every 20th count is wrong, too few for a hold. */
async function seed(world, from, to) {
  for (let id = from; id < to; id++) {
    const own = Array.from({ length: 98 }, (_, i) =>
      comment(`${id}-${i}`, `u${id}`, i < 5 ? 'stale' : `Name ${id}`, { pinned: i >= 88 }),
    );
    const author = user(`u${id}`, `Name ${id}`, { comments: id % 20 === 0 ? 3 : 10 });
    await world.put(author, ...own, comment(`${id}-orphan`, 'gone', 'Gone'));
  }
}

/** Renames users, writes comments with a stale name and deletes counted ones, until `stop`. */
function writeLive(world) {
  let stopped = false;
  const writing = (async () => {
    let turn = 0;
    for (; !stopped; turn++) {
      const id = (turn * 37) % 1000;
      await world.update(userKey(`u${id}`), { name: `Name ${id}.${turn}` });
      await world.put(comment(`live-${turn}`, `u${id}`, `Name ${id}`, { pinned: true }));
      await world.remove(commentKey(`${(id + 1) % 1000}-97`));
      await setTimeout(1000);
    }
    return turn * 3;
  })();
  return () => {
    stopped = true;
    return writing;
  };
}

test('100,000 items with drift are audited in flat memory, backfilled beside live writes, and audit clean', async () => {
  const world = await operate(blogWith(), { tuning: { cacheMilliseconds: 8000 } });
  const fanout = async (...args) => {
    const started = Date.now();
    const flags = [...args, '--json', '--deployment', world.file];
    const { status, stdout, stderr } = await spawnFanout(flags, { nodeFlags: MEASURED, cwd: world.path('') }).ended;
    const memory = JSON.parse(stderr.match(/memory (.*)/)[1]);
    console.log(
      `${args.slice(0, 2).join(' ')}: ${Math.round((Date.now() - started) / 1000)} s, MB ${JSON.stringify(memory)}`,
    );
    return { status, memory, ...JSON.parse(stdout) };
  };
  const dryRun = () =>
    fanout('audit', '--table', 'app=app', '--config', world.save('map.json', map), '--out', 'differences.jsonl');
  const drift = (users) => ({
    status: 1,
    scanned: users * 100,
    orphans: users,
    rules: { commentAuthor: { stale: users * 5 }, byName: { stale: users }, written: { stale: users / 20 } },
  });

  await seed(world, 0, 100);
  const small = await dryRun();
  expect(small).toMatchObject(drift(100));
  await seed(world, 100, 1000);
  const large = await dryRun();
  expect(large).toMatchObject(drift(1000));
  expect(large.memory.heap / small.memory.heap).toBeLessThan(1.5);
  expect(large.memory.rss / small.memory.rss).toBeLessThan(1.5);

  world.emulator.stream('app').trim();
  await world.deploy(map, { rollout: { backfill: 'manual', quietSeconds: 0 } });
  const stop = writeLive(world);
  const backfill = await fanout('backfill', '--wait');
  console.log(`live writes meanwhile: ${await stop()}`);
  expect(backfill).toMatchObject({ status: 0, deadLetters: 0 });
  await world.settled({ timeoutMs: 600_000 });

  expect(await fanout('audit')).toMatchObject({ status: 0, stale: 0, unlinked: 0, orphans: 1000 });
  // The same again, by code that shares nothing with the audit.
  const items = await world.scan();
  const users = new Map(
    items.filter(({ SK }) => SK === 'PROFILE').map((item) => [item.PK.slice(5), { ...item, seen: 0 }]),
  );
  const comments = items.filter(({ authorId }) => users.has(authorId));
  for (const { authorId, pinned } of comments) if (pinned) users.get(authorId).seen++;
  expect(comments.filter(({ authorId, authorName }) => authorName !== users.get(authorId).name)).toEqual([]);
  expect([...users.values()].filter((author) => author.comments !== author.seen)).toEqual([]);
  const views = items.filter(({ SK }) => SK === 'NAME').map(({ PK, userId }) => [userId, PK]);
  expect(views.sort()).toEqual(Array.from(users, ([id, { name }]) => [id, `NAME#${name}`]).sort());
});
