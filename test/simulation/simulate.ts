import { setImmediate } from 'node:timers/promises';
import { createStage } from './create-stage.js';
import type { Counts, Detail } from './journal.js';
import { LossRun } from './losses/play.js';
import { show } from './oracle/values.js';
import { Violation } from './oracle/violation.js';
import { play } from './play.js';
import { WORLDS as JUDGED_BY_MAP, THEMES } from './world/themes.js';

/** In `losses` the maps may be wrong, so it has a judge of its own. */
export const WORLDS = [...JUDGED_BY_MAP, 'losses'] as const;

export type World = (typeof WORLDS)[number];

export interface Options {
  /** @default the seed's turn among all the worlds */
  readonly world?: World | undefined;
  readonly counts?: Counts;
  readonly trace?: Detail | undefined;
}

export interface Run {
  readonly world: World;
  readonly violation: Violation | undefined;
  readonly requests: number;
  /** The maps and the first items, then what happened. Both are empty unless a trace was asked for. */
  readonly setting: readonly string[];
  readonly trace: readonly string[];
}

const violationOf = (run: Promise<void>): Promise<Violation | undefined> =>
  run.then(
    () => undefined,
    (error: Error) => (error instanceof Violation ? error : new Violation('crash', String(error.stack))),
  );

/** The same seed and world always give the same run. */
export async function simulate(seed: number, options: Options = {}): Promise<Run> {
  const { world = WORLDS[seed % WORLDS.length] as World, counts = new Map(), trace } = options;
  // A run never yields to the event loop, where signals arrive.
  await setImmediate();
  if (world === 'losses') {
    const run = new LossRun(seed, counts, trace);
    const violation = await violationOf(run.play());
    return { world, violation, requests: run.journal.requests, setting: [], trace: run.journal.trace };
  }
  const stage = createStage(seed, THEMES[world], counts, trace);
  const violation = await violationOf(play(stage));
  const { journal, history } = stage;
  const setting = (): string[] => [
    `entities: ${JSON.stringify(history.config.entities)}`,
    ...history.deployments.map(
      ({ config: { copies, views, aggregates, events, mirrors } }) =>
        `rules: ${JSON.stringify({ ...copies, ...views, ...aggregates, ...events, ...mirrors })}`,
    ),
    ...[...history.items.values()].flatMap(([first]) => (first?.item ? `item: ${show({ M: first.item })}` : [])),
  ];
  return { world, violation, requests: journal.requests, setting: trace ? setting() : [], trace: journal.trace };
}
