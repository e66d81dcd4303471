/**
 * A rule that is only spelt anew is the same rule. Its state is read as if that spelling had been adopted, so all that
 * compares a state's fingerprint or reach with a rule's can go on doing so, before the first tick too.
 */

import { isEqual } from 'es-toolkit';
import { compileWith, withRuleAlone } from '../../map/compile/compile-map.js';
import type { MapConfig } from '../../map/config.js';
import { FanoutError } from '../../map/fanout-error.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import { type Meaning, meaningOf } from '../../map/meaning.js';
import type { Rule } from '../../map/rule.js';

/** The part of a rule's state that says which definition it is of. */
export interface Spelling {
  readonly fingerprint: string;
  readonly reach?: string | undefined;
  /** Missing where an earlier release wrote the state. */
  readonly meaning?: Meaning | undefined;
}

/** The state with the rule's own fingerprint and reach, as far as they stand for the same meaning. */
export function asSpeltBy<State extends Spelling>(rule: Rule, state: State): State {
  if (!state.meaning || (state.fingerprint === rule.fingerprint && state.reach === rule.reach)) return state;
  const { whole, reach } = meaningOf(rule);
  if (state.meaning.whole === whole) return { ...state, fingerprint: rule.fingerprint, reach: rule.reach };
  return reach !== undefined && state.meaning.reach === reach ? { ...state, reach: rule.reach } : state;
}

/** For a state that is about to be stored. */
export function withMeaning<State extends Spelling>(rule: Rule, state: State): State {
  return state.fingerprint === rule.fingerprint ? { ...state, meaning: meaningOf(rule) } : state;
}

/** As `asSpeltBy`. A state with no meaning takes that of the deployed map's rule, so a release and a respelling can come together. */
export async function recognised<State extends Spelling>(
  map: FanoutMap,
  rule: Rule,
  state: State,
  readDeployed: () => Promise<{ readonly config: MapConfig } | undefined>,
): Promise<State> {
  if (state.meaning || state.fingerprint === rule.fingerprint) return asSpeltBy(rule, state);
  const deployed = await readDeployed();
  const earlier = deployed && ruleIn(map, deployed.config, rule.storedName);
  return earlier ? asSpeltBy(rule, withMeaning(earlier, state)) : state;
}

/** Whether a rule has changed in a way that its fingerprint, which must stay as it was released, does not show. */
export function hasChangedUnseen(map: FanoutMap, rule: Rule, deployed: MapConfig): boolean {
  const earlier = ruleIn(map, deployed, rule.storedName);
  if (earlier?.fingerprint !== rule.fingerprint || isEqual(earlier.settings, rule.settings)) return false;
  return meaningOf(earlier).whole !== meaningOf(rule).whole;
}

function ruleIn(map: FanoutMap, config: MapConfig, storedName: string): Rule | undefined {
  const alone = withRuleAlone(map.kinds, config, storedName);
  return alone && readableRules(map, alone)[0];
}

/** The rules of a stored map. None where this release refuses it, which then cannot mean the same as a map that it runs. */
export function readableRules({ kinds }: Pick<FanoutMap, 'kinds'>, config: MapConfig): Rule[] {
  try {
    return [...compileWith(kinds, config).rules.values()];
  } catch (error) {
    if (error instanceof FanoutError) return [];
    throw error;
  }
}
