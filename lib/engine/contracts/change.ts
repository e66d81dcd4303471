import type { Item, Key } from '../../map/attribute-value.js';
import { differAt, type Path } from '../../map/path.js';

/** One stream record. It says where to look, never what to write. */
export interface Change {
  readonly id: string;
  /** Up to 40 digits: compare as BigInt. */
  readonly sequence: string;
  /** Milliseconds since the epoch, rounded down to a second. */
  readonly at: number;
  readonly event: 'INSERT' | 'MODIFY' | 'REMOVE';
  /** Its time to live removed it. */
  readonly expired?: boolean;
  readonly key: Key;
  readonly before?: Item | undefined;
  readonly after?: Item | undefined;
}

/** Whether the stream left out an image, as it does unless it is NEW_AND_OLD_IMAGES. */
export function lacksImage({ event, before, after }: Change): boolean {
  return (event !== 'INSERT' && !before) || (event !== 'REMOVE' && !after);
}

/** Whether the item appeared, went, or may have changed at one of `paths`. */
export function affects({ before, after }: Change, paths: readonly Path[]): boolean {
  return !before || !after || differAt(paths, before, after);
}

/** The item as the change left it: `null` if it went, `undefined` if the record does not say. */
export function lastImage(change: Change): Item | null | undefined {
  return change.event === 'REMOVE' ? null : change.after;
}
