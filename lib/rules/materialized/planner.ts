/** The planner of a view or a feed: what its kind proposes, with the protections that both kinds share. */

import type { Context } from '../../engine/engine.js';
import type { Planner } from '../../engine/reconcile.js';
import type { Outcome } from '../../engine/task.js';
import { type GracedTarget, withGrace } from './grace.js';
import { type Proposer, withMoves } from './moves.js';
import type { MaterializedRule } from './rule.js';

/** With no `outcome`, it is for whoever only looks. */
export function plannerOf<T extends GracedTarget>(
  context: Context,
  rule: MaterializedRule,
  propose: Proposer<T>,
  outcome?: Outcome<T>,
): Planner<T> {
  const planner = withGrace(context, rule, withMoves(context, rule, propose), outcome);
  return async (observations) =>
    (await planner(observations)).map((wanted, i) =>
      // A record's image lacks what the application has added since. The engine reads the item before a loss.
      wanted.shape?.is === 'absent' && observations[i]?.basis !== 'read' ? { ...wanted, irreversible: true } : wanted,
    );
}
