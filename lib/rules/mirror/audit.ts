/** What audit and explain say of mirrors. */

import { pick } from 'es-toolkit';
import { type Pass, passesOf } from '../../engine/contracts/kind.js';
import { placeId } from '../../engine/contracts/remote-store.js';
import { keysOfTargets, type Target } from '../../engine/contracts/task.js';
import { readSources } from '../../engine/reconcile/reconcile.js';
import { matchEntity } from '../../map/match-key.js';
import type { Batch, Unscanned, Verdict } from '../audit.js';
import { cleanUp } from './cleanup.js';
import type { MirrorRule } from './compile.js';
import { inspect, type MirrorPlan } from './inspect.js';
import { isNested, regionOf, sourceOf } from './places.js';
import type { MirrorTarget } from './plan.js';
import { targetOf } from './tasks.js';

export { keyTexts as anomalies } from '../anomalies.js';

export async function annotate(rule: MirrorRule, { planned }: Batch): Promise<Partial<Verdict>[]> {
  return planned.map(({ plan }) => documentNote(rule, plan as MirrorPlan));
}

function documentNote(rule: MirrorRule, { observation, stale, stored, wanted, foreign }: MirrorPlan): Partial<Verdict> {
  const { place } = observation.target as MirrorTarget;
  const right = stored && (wanted.document || !foreign) ? 'right' : 'absent';
  const wrong = !stored ? 'missing' : wanted.document || wanted.problem ? 'stale' : 'stray';
  return { document: place && { store: rule.destination.name, ...place, state: stale.length > 0 ? wrong : right } };
}

export const unscanned: Unscanned<MirrorRule> = {
  async *targets(context, rule) {
    for await (const places of context.stores.get(rule.destination.name)?.list(regionOf(rule)) ?? []) {
      yield places.flatMap((place): MirrorTarget[] => {
        const key = sourceOf(rule, place);
        return key ? [{ key, place }] : [];
      });
    }
  },

  cleanUp,

  targetOfAbsent: targetOf,

  async verdicts(context, rule, targets: readonly Target[]) {
    const sources = await readSources(context, rule, rule.from, keysOfTargets(targets));
    const unmet = (targets as readonly MirrorTarget[]).flatMap((target) => {
      const item = sources(target.key);
      const scanned = item && matchEntity(rule.from, item) && targetOf(rule, item)?.place;
      return scanned && target.place && placeId(scanned) === placeId(target.place)
        ? []
        : { target, item, basis: 'read' as const };
    });
    const pass = passesOf(rule)[0] as Pass;
    return (await inspect(context, rule, unmet)).flatMap((plan): Verdict[] => {
      const { observation, stored } = plan;
      const target = observation.target as MirrorTarget;
      const judged = { ...pick(plan, ['stale', 'sources', 'held', 'removes']), ...documentNote(rule, plan) };
      const verdict = { rule, pass, table: pass.table, target, ...judged };
      if (!stored || stored.ticketed) return [verdict];
      // No mirror wrote it, so only its owner can say that it should go.
      if (target.place && isNested(rule, target.place)) return [];
      const document = verdict.document && { ...verdict.document, state: 'stray' as const };
      return [{ ...verdict, document, stale: [], removes: true, orphan: 'pending' }];
    });
  },
};

export const effectOnOrphans = ({ name, destination }: MirrorRule): string =>
  `${name} will delete what fits its key in ${destination.name} and has no source, though no mirror wrote it.`;
