/** Writes a batch to its store. A foreign document stays, unless the mirror adopts it or an operator removes it as an orphan. */

import { zip } from 'es-toolkit';
import { type Cause, RequestError } from '../../engine/contracts/cause.js';
import type { Context } from '../../engine/contracts/context.js';
import type { Loss } from '../../engine/contracts/plan.js';
import {
  changedMeanwhile,
  type FencedWrite,
  type RemoteStore,
  UniqueViolation,
  type Written,
} from '../../engine/contracts/remote-store.js';
import type { Outcome } from '../../engine/contracts/task.js';
import { permitsLosses, rolloutOf } from '../../engine/rollout/rollout-state.js';
import { effectOf } from '../../engine/rollout/trial.js';
import type { MirrorRule } from './compile.js';
import { ownershipTest, type Taking, writeSaving } from './ownership.js';
import { lossIn, type MirrorTarget } from './plan.js';

export interface Writing {
  readonly context: Context;
  readonly rule: MirrorRule;
  readonly store: RemoteStore;
  readonly ticket: number;
  readonly outcome: Outcome<MirrorTarget>;
  /** An operator asks that foreign documents without a source be deleted. */
  readonly orphans: boolean;
}

export interface Due {
  readonly target: MirrorTarget;
  readonly write: FencedWrite;
}

/** False also where there is nothing to do. */
export type Result = Written | 'awaits-trial' | { readonly problem: Cause };

export async function writePlaces(writing: Writing, due: readonly Due[]): Promise<Map<MirrorTarget, Result>> {
  const { context, rule } = writing;
  const counting = <T>(request: Promise<T>): Promise<T> =>
    request.catch((error: unknown) => {
      context.telemetry.record('StoreFailures', 1, rule.name);
      throw error;
    });
  const { write, read } = writing.store;
  const store: RemoteStore = {
    ...writing.store,
    write: (writes) => counting(write(writes)),
    read: (places, options) => counting(read(places, options)),
  };
  const written = await store.write(due.map((one) => one.write));
  const results = new Map<MirrorTarget, Result>(due.map(({ target }, i) => [target, written[i] as Written]));
  const foreign = due.filter((_, i) => written[i] instanceof RequestError && written[i].reason === 'foreign-document');
  if (foreign.length === 0) return results;
  // A foreign document may hold the unique value that one of these needs, and the other way round.
  const clashing = due.filter((_, i) => written[i] instanceof UniqueViolation);
  return new Map([...results, ...(await takeOver({ ...writing, store }, foreign, clashing))]);
}

type Takeover = Due & Taking & { readonly loss?: Loss | undefined };

async function takeOver(
  { context, rule, store, outcome, orphans }: Writing,
  foreign: readonly Due[],
  alongside: readonly Due[],
): Promise<Map<MirrorTarget, Result>> {
  const places = foreign.map(({ write }) => write.place);
  const found = await store.read(places, { snapshots: true });
  const isOwn = await ownershipTest(context, rule, found);
  const rollout = rule.adopts || orphans ? await rolloutOf(context, rule) : undefined;
  const results = new Map<MirrorTarget, Result>();
  const takeovers: Takeover[] = [];
  for (const [{ target, write: refused }, held] of zip(foreign, found)) {
    const { place, document } = refused;
    const write = { ...refused, replaces: held?.snapshot };
    if (!held) results.set(target, changedMeanwhile());
    else if (isOwn(place, held) && !orphans) takeovers.push({ target, write });
    else if (!rule.adopts && !(orphans && !document)) {
      // Where the source wants no document, the mirror has nothing there, which is right.
      if (!document) results.set(target, false);
    } else if (!permitsLosses(rollout)) results.set(target, 'awaits-trial');
    else {
      const loss = lossIn(document && store.asStored(place, document), held);
      takeovers.push({ target, write, loss, lost: { source: target.key, held } });
    }
  }
  if (takeovers.length === 0) return results;

  takeovers.push(...alongside);
  const written = await writeSaving(context, rule, store, takeovers, rollout?.definition);
  for (const [{ target, loss }, result] of zip(takeovers, written)) {
    results.set(target, result);
    if (result === true && loss?.counts) outcome.losses.push(effectOf(rule, loss));
  }
  return results;
}
