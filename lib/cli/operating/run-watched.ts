import { Presets, SingleBar } from 'cli-progress';
import type { Watch } from '../../ops/command.js';
import { figure } from '../../rules/wording.js';
import { note, print, printable } from '../print.js';
import { type CommonFlags, confirm, type Report } from '../subcommand.js';

export interface Watching extends Watch {
  readonly signal: AbortSignal;
  hideProgress(): void;
  /** @throws FanoutError unless `--yes` was given or a person at a terminal agrees. */
  ask(consequence: string): Promise<void>;
}

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
const COULD_NOT_FINISH = 2;

/** Runs a command with a progress bar, and prints its report. Ctrl-C asks it to stop in good order; a second ends it. */
export async function runWatched(flags: CommonFlags, act: (watch: Watching) => Promise<Report>): Promise<void> {
  const controller = new AbortController();
  const { signal } = controller;
  const bar = progressBar();
  let interruptedAt = 0;
  const interrupt = (): void => {
    // npx and other wrappers pass on a signal that the terminal has also sent.
    if (signal.aborted && Date.now() - interruptedAt > 1000) process.exit(COULD_NOT_FINISH);
    if (signal.aborted) return;
    interruptedAt = Date.now();
    bar.hide();
    note('Stopping…');
    controller.abort();
  };
  const ask = (consequence: string): Promise<void> => {
    bar.hide();
    return confirm(consequence, flags.yes);
  };
  for (const name of SIGNALS) process.on(name, interrupt);
  try {
    print(await act({ signal, onProgress: bar.show, hideProgress: bar.hide, ask }).finally(bar.hide), flags);
    if (signal.aborted) process.exitCode = COULD_NOT_FINISH;
  } finally {
    for (const name of SIGNALS) process.off(name, interrupt);
  }
}

interface ProgressBar {
  show(step: string, done: number, total: number): void;
  hide(): void;
}

const LOG_MILLISECONDS = 5000;

/** A bar on standard error or, without a terminal, a line now and then. */
function progressBar(): ProgressBar {
  const quietUntil = Date.now() + (process.stderr.isTTY ? 0 : LOG_MILLISECONDS);
  const bar = new SingleBar(
    {
      format: '{step} {bar} {counts}',
      barsize: 30,
      stream: process.stderr,
      clearOnComplete: true,
      noTTYOutput: true,
      notTTYSchedule: LOG_MILLISECONDS,
      // Otherwise a killed command would leave the terminal's wrapping switched off.
      linewrap: true,
    },
    Presets.shades_classic,
  );
  return {
    show(step, done, total) {
      if (Date.now() < quietUntil) return;
      const payload = { step: printable(step), counts: figure(done) + (total >= done ? ` of ${figure(total)}` : '') };
      const share = total > 0 ? Math.min(1, done / total) : 0;
      if (bar.isActive) bar.update(share, payload);
      else bar.start(1, share, payload);
    },
    hide: () => bar.stop(),
  };
}
