/** An owner **claims** the key under which its item belongs. Pure. */

import { compact, sortBy } from 'es-toolkit';
import type { Found } from '../../engine/requests/store.js';
import { type AttributeValue, type Item, type Key, sameValue } from '../../map/attribute-value.js';
import { ENTRY_KEY } from '../../map/entity.js';
import type { Subject } from '../../map/input.js';
import { keyId } from '../../map/key.js';
import { excludesKey, matchKey, matchLive } from '../../map/match-key.js';
import { type Path, readPath } from '../../map/path.js';
import { holds } from '../../map/predicate.js';
import { followRef, renderKey } from '../../map/render-key.js';
import { evaluate, inputsOf } from '../../map/value.js';
import { type FeedRule, isFeed, type ViewRule } from './rule.js';
import { halfOf, qualified, withEdge } from './side.js';

/** Names a plain element of the list that `each` gives. */
export const ELEMENT_VALUE = '@value';

/** A source or, in a feed, a pair of a source and an edge. */
export interface Owner {
  readonly source: Key;
  readonly edge?: Key | undefined;
}

/** What has been read of some owners. */
export interface Owners {
  readonly sources: Found;
  readonly edges: Found;
}

export interface Claim {
  readonly key: Key;
  /** What the fields read: the source with any edge or, with `each`, the element that gives the key. */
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

/** Those of a source by itself, which in a feed claims nothing. */
export function claimsOf(rule: ViewRule, source: Item | undefined): Claims {
  const last = source && known.get(source);
  if (last?.rule === rule) return last.claims;
  const root = matchLive(rule.from, source);
  if (!root || isFeed(rule) || !holds(rule.where, root)) return NONE;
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

export function keyOfEntry({ to }: FeedRule, parts: readonly Key[]): Key | undefined {
  const key = renderKey(to, new Map(parts.flatMap(Object.entries)));
  return key && !excludesKey(to, key) ? key : undefined;
}

/** A pair claims one key, if both sides qualify and they join. */
export function claimOfPair(rule: FeedRule, pair: Owner, { sources, edges }: Owners): Claim | 'illegal' | undefined {
  const [source, edge] = [qualified(rule.sources, sources(pair.source)), qualified(rule.edges, edges(pair.edge ?? {}))];
  const [one, other] = [halfOf(rule.sources, source?.item), halfOf(rule.edges, edge?.item)];
  if (!source || !edge || !one || !other || keyId(one.join) !== keyId(other.join)) return undefined;
  const [key, subject] = [keyOfEntry(rule, [one.parts, other.parts]), withEdge(source, rule.edges.entity, edge)];
  return key ? { key, subject, root: subject } : 'illegal';
}

function claimsOfOwner(rule: ViewRule, owner: Owner, owners: Owners): Claims['byKey'] {
  if (!isFeed(rule)) return claimsOf(rule, owners.sources(owner.source)).byKey;
  const claim = claimOfPair(rule, owner, owners);
  return new Map(typeof claim === 'object' ? [[keyId(claim.key), claim]] : []);
}

export const claimOn = (rule: ViewRule, owner: Owner, key: Key, owners: Owners): Claim | undefined =>
  claimsOfOwner(rule, owner, owners).get(keyId(key));

/**
 * The key that an owner claims in place of that of `item`. With `each`, it is the one that agrees with the old key on
 * what the element gives. `definitions` are the rule, and then its earlier forms, one of which can read the old key.
 */
export function successorOf(
  definitions: readonly [ViewRule, ...ViewRule[]],
  owner: Owner,
  owners: Owners,
  item: Item,
): Key | undefined {
  const [rule] = definitions;
  const keys = Array.from(claimsOfOwner(rule, owner, owners).values(), ({ key }) => key);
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
