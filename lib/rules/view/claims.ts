/** The keys under which a source has views. Pure. */

import { compact, sortBy } from 'es-toolkit';
import { type AttributeValue, type Item, type Key, sameValue } from '../../map/attribute-value.js';
import { ENTRY_KEY } from '../../map/fanout-map.js';
import { keyId } from '../../map/key.js';
import { excludesKey, matchKey, matchLive } from '../../map/match-key.js';
import { type Path, readPath } from '../../map/path.js';
import { holds } from '../../map/predicate.js';
import { followRef } from '../../map/render-key.js';
import { evaluate, inputsOf, type Subject } from '../../map/value.js';
import { ELEMENT_VALUE, type ViewRule } from './compile.js';

export interface Claim {
  readonly key: Key;
  /** The source or, with `each`, the element that gives the key. */
  readonly subject: Subject;
  readonly root: Subject;
}

interface Claims {
  readonly byKey: ReadonlyMap<string, Claim>;
  /** Some values make no legal key, or lack a part of it. */
  readonly faults: ReadonlySet<'illegal' | 'missing'>;
}

const NONE: Claims = { byKey: new Map(), faults: new Set() };

/** Each of a long list's views asks about the same source. */
const known = new WeakMap<Item, { readonly rule: ViewRule; readonly claims: Claims }>();

export function claimsOf(rule: ViewRule, source: Item | undefined): Claims {
  const last = source && known.get(source);
  if (last?.rule === rule) return last.claims;
  const root = matchLive(rule.from, source);
  if (!root || !holds(rule.where, root)) return NONE;
  const claims = { byKey: new Map<string, Claim>(), faults: new Set<'illegal' | 'missing'>() };
  for (const subject of rule.each ? elementsOf(readPath(root.item, rule.each)) : [root]) {
    const key = followRef(rule.to, rule.ref, subject, root);
    if (typeof key === 'string') claims.faults.add(key);
    else if (excludesKey(rule.to, key)) claims.faults.add('illegal');
    else if (!claims.byKey.has(keyId(key))) claims.byKey.set(keyId(key), { key, subject, root });
  }
  if (rule.each) known.set(root.item, { rule, claims });
  return claims;
}

export const claimOn = (rule: ViewRule, source: Item | undefined, key: Key): Claim | undefined =>
  claimsOf(rule, source).byKey.get(keyId(key));

/**
 * The key that a source claims in place of that of `item`. With `each`, it is the one that agrees with the old key on
 * what the element gives. `definitions` are the rule, and then its earlier forms, one of which can read the old key.
 */
export function successorOf(
  definitions: readonly [ViewRule, ...ViewRule[]],
  source: Item | undefined,
  item: Item,
): Key | undefined {
  const [rule] = definitions;
  const keys = Array.from(claimsOf(rule, source).byKey.values(), ({ key }) => key);
  if (!rule.each) return keys[0];
  const ofElement = [...rule.ref].flatMap(([name, value]) =>
    inputsOf(value).some(({ fromRoot }) => !fromRoot) ? name : [],
  );
  for (const old of compact(definitions.map(({ to }) => matchKey(to, item)))) {
    const names = ofElement.filter((name) => old.has(name));
    const agreeing = keys.filter((key) => {
      const placeholders = matchKey(rule.to, key);
      return names.every((name) => sameValue(old.get(name), placeholders?.get(name)));
    });
    if (names.length > 0 && agreeing.length === 1) return agreeing[0];
  }
  return undefined;
}

export function editsOf(
  { fields }: ViewRule,
  { subject, root }: Claim,
): { path: Path; field: Path; value: AttributeValue | undefined }[] {
  return fields.map(({ path, value }) => ({ path, field: path, value: evaluate(value, subject, root) }));
}

/** DynamoDB gives sets and maps in any order, so they are sorted: "the first" must be the same on every read. */
function elementsOf(all: AttributeValue | undefined): Subject[] {
  if (!all) return [];
  if ('L' in all) return all.L.map((value) => element(value));
  if ('M' in all) return sortBy(Object.entries(all.M), [([name]) => name]).map(([name, value]) => element(value, name));
  if ('SS' in all) return all.SS.toSorted().map((S) => element({ S }));
  if ('NS' in all) return all.NS.toSorted((a, b) => Number(a) - Number(b)).map((N) => element({ N }));
  return 'BS' in all ? all.BS.toSorted().map((B) => element({ B })) : [];
}

function element(value: AttributeValue, name?: string): Subject {
  const placeholders = new Map([[ELEMENT_VALUE, value]]);
  if (name !== undefined) placeholders.set(ENTRY_KEY, { S: name });
  return { item: 'M' in value ? value.M : {}, placeholders };
}
