import Big from 'big.js';
import type { Context } from '../../engine/contracts/context.js';
import { keepsLedger, type SweptPage } from '../../engine/contracts/kind.js';
import { concurrently } from '../../engine/requests/retry.js';
import { deletion, textAt } from '../../engine/state/state-table.js';
import type { Item } from '../../map/attribute-value.js';
import { CONTRIBUTION_PREFIX, dropContributions, dropSpareEntries } from './ledger.js';
import { ENTRY_PREFIX, figuresOf, TALLY_PREFIX } from './tally.js';

/** The first pass takes the contributions of removed rules. The second takes tallies at zero, and spare entries. */
export async function sweep(context: Context, { pass, under, recent }: SweptPage): Promise<void> {
  const { map, store, tuning } = context;
  if (pass === 0) {
    const inUse = [...[...map.rules.values()].filter(keepsLedger), ...recent].map(({ storedName }) => storedName);
    const spare = under(CONTRIBUTION_PREFIX).filter((item) => !inUse.includes(textAt(item, 'rule') ?? ''));
    return dropContributions(context, spare);
  }
  const empty = under(TALLY_PREFIX).filter(isEmpty);
  await concurrently(empty, tuning.concurrency, (tally) => store.write(deletion(tally, ['total'], ['children'])));
  await dropSpareEntries(context, under(ENTRY_PREFIX));
}

function isEmpty(tally: Item): boolean {
  const { total, children } = figuresOf(tally);
  return children === 0 && new Big(total).eq(0);
}
