import { permitsLosses } from '../../../lib/engine/rollout/rollout-state.js';
import { amendJournal } from '../../../lib/engine/undo/amend.js';
import { saveLosses } from '../../../lib/engine/undo/journal.js';
import { computes, expiryOf, isTooMany, judgeLosses } from '../../../lib/engine/undo/loss.js';
import { PendingLosses } from '../../../lib/engine/undo/pending-losses.js';
import { replace, swap, type Variant } from './variant.js';

const losing = (weaken: () => void): Variant => ({ world: 'losses', caughtAs: ['lost-value'], weaken });

/** The undo journal and trials. */
export const LOSS_VARIANTS: Record<string, Variant> = {
  'no-journal': losing(() => swap(saveLosses, () => async () => [])),
  'saved-beside-the-write': losing(() =>
    replace(
      PendingLosses.prototype,
      'before',
      (real) =>
        async function (this: PendingLosses, plans) {
          real.call(this, plans).catch(() => undefined);
        },
    ),
  ),
  'no-amendment': losing(() => swap(amendJournal, () => async () => undefined)),
  'rollout-loses-nothing': losing(() =>
    swap(judgeLosses, (real) => (context, rule, plans) => real(context, rule, plans, undefined)),
  ),
  'any-value-is-own': losing(() => swap(computes, () => () => true)),
  'expiry-is-no-loss': losing(() => swap(expiryOf, () => () => Number.POSITIVE_INFINITY)),
  'never-held': { world: 'losses', caughtAs: ['untried'], weaken: () => swap(isTooMany, () => () => false) },
  'losses-while-held': { world: 'losses', caughtAs: ['untried'], weaken: () => swap(permitsLosses, () => () => true) },
};
