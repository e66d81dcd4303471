/** What an aggregate counts. An audit adds these up by itself, where it cannot trust the tallies. */

import type { Key } from '../map/attribute-value.js';

/** Which of a rule's tallies. */
export interface Account {
  readonly parent: Key;
  /** Keeps apart what a rule adds up before and after its function changes. A plain count or sum has none. */
  readonly series?: string | undefined;
}

/** What one child adds to one parent. A `group` or a `position` needs a series. */
export interface Contribution extends Account {
  readonly amount: string;
  readonly group?: string | undefined;
  /** The sort key of its entry among its siblings'. */
  readonly position?: string | undefined;
  /** For a lifetime count: the parent that each definition of `ref` has counted the child for. */
  readonly places?: Readonly<Record<string, Key>> | undefined;
}
