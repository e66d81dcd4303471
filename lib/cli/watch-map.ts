import { statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadMap } from '../files/load-map.js';
import type { FanoutMap } from '../map/fanout-map.js';

const POLL_MILLISECONDS = 100;

function versionOf(file: string): string {
  const { ino, mtimeMs, size } = statSync(file, { throwIfNoEntry: false }) ?? {};
  return String([ino, mtimeMs, size]);
}

/** A map's file, and those that it has imported. It polls, since an editor may save by replacing the file. */
export class WatchedMap {
  /** Each file, with the version that was last loaded. */
  private readonly loaded = new Map<string, string>();

  constructor(readonly file: string | undefined) {}

  load(): Promise<FanoutMap> {
    const watch = (path: string): void => void (this.loaded.has(path) || this.loaded.set(path, versionOf(path)));
    for (const path of this.loaded.keys()) this.loaded.set(path, versionOf(path));
    if (this.file !== undefined) watch(this.file);
    return loadMap(this.file, watch);
  }

  /** Yields while some file has been saved since the last `load`. */
  async *saves(signal: AbortSignal): AsyncIterable<void> {
    for (let last = ''; !signal.aborted; await sleep(POLL_MILLISECONDS)) {
      const [earlier, now] = [last, String([...this.loaded.keys()].map(versionOf))];
      last = now;
      // A file that is still changing may be half written.
      if (now === earlier && now !== String([...this.loaded.values()])) yield;
    }
  }
}
