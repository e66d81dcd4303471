/** Deletes the documents of a mirror that was removed, through the undo journal. */

import { zip } from 'es-toolkit';
import type { Context } from '../../engine/contracts/context.js';
import type { Place, RemoteStore } from '../../engine/contracts/remote-store.js';
import { keysOfTargets, type Target } from '../../engine/contracts/task.js';
import { drawTicket } from '../../engine/requests/send.js';
import { readAllRuleStates } from '../../engine/state/rule-state.js';
import { storeOf } from '../../map/rule.js';
import type { CleanedUp } from '../audit.js';
import type { MirrorRule } from './compile.js';
import { ownershipTest, type Taking, writeSaving } from './ownership.js';
import { sourceOf } from './places.js';

export async function cleanUp(
  context: Context,
  rule: MirrorRule,
  targets: readonly Target[],
  dryRun: boolean,
): Promise<CleanedUp[]> {
  const { name } = rule.destination;
  const store = context.stores.get(name) as RemoteStore;
  const placed = targets as readonly (Target & { readonly place: Place })[];
  const places = placed.map(({ place }) => place);
  // Under another name, the store may still be the same one.
  const deployed = ([...context.map.rules.values()].filter(storeOf) as MirrorRule[]).filter(
    ({ storeType }) => storeType === rule.storeType,
  );
  const found = await store.read(places, { snapshots: !dryRun });
  const state = (await readAllRuleStates(context)).absent.get(rule.storedName);
  const isOwn = await ownershipTest(context, rule, found, state);
  // Without proof, only a source shows that the mirror has been there.
  const unproved = placed.filter((_, i) => found[i]?.presumed && context.map.tables.has(rule.from.table.name));
  const sources = await context.store.getAll(rule.from.table, keysOfTargets(unproved));

  const verdicts = zip(placed, found).map(([{ key, place }, held]): CleanedUp => {
    if (!held || !isOwn(place, held) || !(held.ticketed || sources(key))) return 'not-its-own';
    return deployed.some((other) => sourceOf(other, place)) ? 'kept' : 'deleted';
  });
  if (dryRun || !verdicts.includes('deleted')) return verdicts;

  const ticket = await drawTicket(context);
  const takings = zip(placed, found).flatMap(([{ key, place }, held], i): Taking[] =>
    held && verdicts[i] === 'deleted'
      ? [{ write: { place, ticket, replaces: held.snapshot }, lost: { source: key, held } }]
      : [],
  );
  const results = await writeSaving(context, rule, store, takings);
  return verdicts.map((verdict) => (verdict !== 'deleted' || results.shift() === true ? verdict : 'failed'));
}
