/**
 * A frozen price, a coupon and an event all depend on `n`, which other rules derive. The application keeps putting the user
 * whole, without `n` or with a wrong one. Between two rests the true `n` moves at most one way, so what is owed is known.
 */

import { demand, keyOf, type Plain, type Rules, releaseOf, type Scene } from './scene.js';

const LOYAL = 2;
const where = { n: { gte: LOYAL } };
const count = { from: 'Order', field: 'n', count: true } as const;
const copy = { from: 'Account', to: 'User', fields: { n: 'n' } };

/** How `n` comes to be on the user. With `copied`, the application keeps it on the account. */
const UPSTREAM = {
  counted: { aggregates: { count: { ...count, to: 'User' } } },
  copied: { copies: { copy } },
  chained: { aggregates: { count: { ...count, to: 'Account' } }, copies: { copy } },
} satisfies Record<string, Rules>;

const [USER, ACCOUNT, PRODUCT, COUPON] = [
  keyOf('User', 1),
  keyOf('Account', 1),
  keyOf('Product', 1),
  keyOf('Coupon', 1),
];

function rulesFor(upstream: Rules): Rules {
  const price = { from: 'Product', to: 'User', fields: { price: 'price' }, while: { n: { not: LOYAL } } };
  return {
    ...upstream,
    copies: { ...upstream.copies, price },
    views: { coupon: { from: 'User', to: 'Coupon', once: true, onDelete: 'keep', where } },
    events: { told: { from: 'User', where, watch: ['name'] } },
  };
}

export async function playDerived(scene: Scene): Promise<void> {
  const { dice, operator, journal } = scene;
  const way = dice.pick(['counted', 'copied', 'chained'] as const);
  journal.note('map', `a value that is ${way}`);
  let [n, version, wrote] = [0, 0, false];
  const step = (by: 1 | -1): void => {
    n += by;
    if (way === 'copied') scene.update(ACCOUNT, { n });
    else scene.put(keyOf('Order', 1, by > 0 ? n : n + 1), by > 0 ? {} : undefined);
  };
  /** The application's own attributes, and a derived one that is missing or wrong. */
  const putWhole = (key: Plain): void => {
    const { n: _, ...own } = scene.get(key) ?? {};
    const wrong = dice.pick([undefined, undefined, 0, 3]);
    wrote ||= wrong !== undefined;
    scene.put(key, { ...own, n: wrong });
  };

  scene.put(ACCOUNT, way === 'copied' ? { n } : {});
  // Without any order, the count would be held for a misspelt entity.
  scene.put(keyOf('Order', 2), {});
  scene.put(PRODUCT, { price: 1 });
  scene.put(USER, { name: 0, price: 0 });
  for (let left = dice.between(0, 3); left > 0; left--) step(1);
  await scene.cloud.clock.run(2000);
  await operator.deploy(releaseOf(rulesFor(UPSTREAM[way])), true);
  await scene.rest();
  judge(scene, { was: n, is: n, names: 0, price: 0, inOrder: true, steady: true });

  for (let bursts = dice.between(1, 4); bursts > 0; bursts--) {
    scene.put(COUPON);
    wrote = false;
    const [was, price, by] = [n, scene.get(USER)?.price, dice.pick([1, 1, -1] as const)];
    let names = 0;
    const skipped = scene.cloud.streamPoller.skipped.size;
    const actions = {
      'put the user whole': () => putWhole(USER),
      'put the account whole': () => way === 'chained' && putWhole(ACCOUNT),
      'change the true value': () => n + by >= 0 && step(by),
      'write the true value ahead'() {
        if (n + by < 0) return;
        wrote = true;
        step(by);
        scene.update(USER, { n });
      },
      'change the price': () => scene.update(PRODUCT, { price: ++version + 1 }),
      rename() {
        names++;
        scene.update(USER, { name: ++version });
      },
      backfill: () => scene.backfill(dice.pick(Object.values(UPSTREAM[way]).flatMap(Object.keys))),
    };
    const habits = dice.some(Object.entries(actions), 0.6);
    for (let left = habits.length > 0 ? dice.between(1, 5) : 0; left > 0; left--) {
      const [name, act] = dice.pick(habits);
      journal.count('application', name);
      await act();
      await scene.moment();
    }
    await scene.rest();
    const inOrder = scene.cloud.streamPoller.skipped.size === skipped;
    judge(scene, { was, is: n, names, price, inOrder, steady: !wrote });
  }
}

interface Burst {
  /** The true `n` at the rest before, and now. */
  readonly was: number;
  readonly is: number;
  /** How often the user was renamed. */
  readonly names: number;
  /** On the user, at the rest before. */
  readonly price: unknown;
  /** Lambda gave up on no record. A later one is otherwise read before the put that it followed. */
  readonly inOrder: boolean;
  /** The application wrote no figure of its own, which one that is still on its way could briefly bear out. */
  readonly steady: boolean;
}

function judge(scene: Scene, { was, is, names, price, inOrder, steady }: Burst): void {
  const user = scene.get(USER);
  const moved = `n went from ${was} to ${is}`;
  demand(user?.n === is, 'stale-copy', `${moved}, and the user has ${user?.n}.`);
  if (is !== LOYAL)
    demand(user?.price === scene.get(PRODUCT)?.price, 'stale-copy', `${moved}, and the price is stale.`);
  else if (was === is) demand(user?.price === price, 'collateral', `${moved}, and the frozen price was overwritten.`);

  const events = scene.takeEvents();
  const [wasLoyal, isLoyal] = [was >= LOYAL, is >= LOYAL];
  const owed = { created: Number(isLoyal && !wasLoyal), deleted: Number(wasLoyal && !isLoyal) };
  const isExact = inOrder && (steady || was === is);
  const judged = wasLoyal === isLoyal && isExact ? { ...owed, updated: isLoyal ? names : 0 } : owed;
  for (const [change, due] of Object.entries(judged)) {
    const told = events.filter((event) => event.change === change).length;
    demand(told >= due, 'lost-event', `${moved}, and ${told} of ${due} events said ${change}.`);
    demand(told <= due || !isExact, 'wrong-event', `${moved}, and ${told} events said ${change}, not ${due}.`);
  }
  const issued = Number(scene.get(COUPON) !== undefined);
  demand(issued >= owed.created, 'wrong-view', `${moved}, and no coupon was issued.`);
  demand(issued <= owed.created || !isExact, 'resurrection', `${moved}, and a coupon was issued.`);
}
