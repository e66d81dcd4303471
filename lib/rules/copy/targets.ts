/** What the jobs of a copy rule carry. */

import type { ItemTask } from '../../engine/contracts/task.js';
import type { LinkTarget } from '../../engine/walk/links.js';
import type { WalkTarget } from '../../engine/walk/walk.js';
import type { Key } from '../../map/attribute-value.js';

export interface SourceTarget extends WalkTarget {
  /** When the source went, if that is what set the walk off. */
  readonly goneAt?: number | undefined;
  /** When it came back. Only the jobs of release 0.1.0 say so. */
  readonly backAt?: number | undefined;
}

export interface CopyTarget extends LinkTarget {
  /** When the copy was written. */
  readonly writtenAt?: number | undefined;
  /** When a backfill gave it its link, if it has been waiting for a cascade since. */
  readonly linkedAt?: number | undefined;
  /** Digests of the values that a change of its reference left behind. */
  readonly former?: readonly string[] | undefined;
}

export interface CheckTask extends ItemTask<CopyTarget> {
  /** The walk that found these copies. */
  readonly via?: { readonly source: Key; readonly goneAt?: number | undefined } | undefined;
}
