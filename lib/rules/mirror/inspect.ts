import type { Context } from '../../engine/contracts/context.js';
import type { Observation, Plan } from '../../engine/contracts/plan.js';
import type { Held } from '../../engine/contracts/remote-store.js';
import { doubtsOf } from '../../engine/reconcile/hold.js';
import type { MirrorRule } from './compile.js';
import { ownershipTest } from './ownership.js';
import { compare, lossIn, type MirrorTarget, type Wanted, wantedAt } from './plan.js';

export interface MirrorPlan extends Plan {
  readonly wanted: Wanted;
  readonly stored: Held | undefined;
  /** What is stored is not the mirror's own. */
  readonly foreign?: boolean;
}

/** Compares places with their sources, which are the observations. A store that is out of reach counts as empty. */
export async function inspect(
  context: Context,
  rule: MirrorRule,
  observations: readonly Observation<MirrorTarget>[],
): Promise<MirrorPlan[]> {
  const store = context.stores.get(rule.destination.name);
  const places = observations.flatMap(({ target }) => target.place ?? []);
  const found = store && places.length > 0 ? await store.read(places) : [];
  const isOwn = await ownershipTest(context, rule, found);
  const doubts = await doubtsOf(context, rule);
  return observations.map((observation) => {
    const { target, item } = observation;
    const { place } = target;
    const wanted = wantedAt(rule, place, item);
    const stored = place && found.shift();
    const sources = [{ key: target.key, state: item ? 'present' : 'deleted' } as const];
    const plan = { observation, wanted, stored, sources };
    if (wanted.problem) return { ...plan, stale: [[]], problem: wanted.problem };
    if (!place || !store) return { ...plan, stale: wanted.document ? [[]] : [] };
    const difference = compare(rule, store, place, wanted, stored, doubts);
    if (!stored || isOwn(place, stored)) return { ...plan, ...difference };

    const expected = wanted.document && store.asStored(place, wanted.document);
    if (rule.adopts) return { ...plan, ...difference, foreign: true, loss: lossIn(expected, stored) };
    if (!wanted.document) return { ...plan, foreign: true, stale: [] };
    return { ...plan, foreign: true, stale: [[]], problem: 'foreign-document' };
  });
}
