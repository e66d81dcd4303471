import type { Item } from '../../map/attribute-value.js';
import { entitiesOf, type WritingRule } from '../../map/rule.js';
import { RequestError } from '../contracts/cause.js';
import type { Context } from '../contracts/context.js';
import { plansOfItems } from '../contracts/kind.js';
import type { Plan } from '../contracts/plan.js';

/**
 * What an earlier definition of a rule makes of these items. Gives nothing where it can no longer be run: a role is
 * granted only what the deployed map needs, and a table or an index may have gone.
 */
export async function earlierPlans(
  context: Context,
  earlier: WritingRule,
  items: readonly Item[],
): Promise<Map<string, Plan> | undefined> {
  if (!entitiesOf(earlier).every(({ table }) => context.map.tables.has(table.name))) return undefined;
  try {
    return await plansOfItems(context, earlier, items);
  } catch (error) {
    if (!(error instanceof RequestError) || (error.reason !== 'denied' && error.reason !== 'not-found')) throw error;
    const fields = { rule: earlier.name, cause: error.reason };
    context.telemetry.log('info', 'An earlier definition of a rule can no longer be run', fields);
    return undefined;
  }
}
