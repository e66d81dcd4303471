/** An item that a rule creates names that rule in its marker. Several rules may create items of one entity. */

import { attempt, compact, isEqual, uniq } from 'es-toolkit';
import { type AttributeValue, attributeOf, type Item, type Key } from '../map/attribute-value.js';
import { type FanoutMap, type Table, VIEW_MARKER } from '../map/fanout-map.js';
import { deciding } from '../map/guard.js';
import { keyId, keyOf } from '../map/key.js';
import { owns } from '../map/outputs.js';
import { type Edit, formatPath, type Path } from '../map/path.js';
import { isWriting, type Rule, type WritingRule } from '../map/rule.js';
import { parsePath } from '../map/syntax.js';
import type { Context } from './engine.js';
import { doubtsOf } from './hold.js';
import { kindOf } from './kind.js';
import { readRuleState, recentRuleState } from './state/rule-state.js';
import type { Write } from './write.js';

const VERSION = '1';

export interface Marker {
  readonly rule: string;
  readonly source: Key;
  /** The item that leads from the source to this one, where the rule goes through such items. */
  readonly edge?: Key | undefined;
  /** The key that it was written for. Release 0.1.0 wrote none. */
  readonly key?: Key | undefined;
  /** The map has given the application a share in the item, so it outlives its rule, and keeps a field that is dropped. */
  readonly shared?: boolean | undefined;
  /** The paths that the rule wrote. Missing where they are those of its first definition. */
  readonly fields?: readonly Path[] | undefined;
}

export function writeMarker({ rule, source, edge, key, shared, fields }: Marker): AttributeValue {
  const optional = {
    ...(edge && { edge: { M: edge } }),
    ...(key && { key: { M: key } }),
    ...(shared && { shared: { BOOL: true } }),
    ...(fields && { fields: { L: fields.map((path) => ({ S: formatPath(path) })) } }),
  };
  return { M: { v: { N: VERSION }, rule: { S: rule }, source: { M: source }, ...optional } };
}

/** `undefined` where there is no marker, one that this release cannot read, or one that was written for another key. */
export function markerOf(table: Table, item: Item | undefined): Marker | undefined {
  const marker = item && attributeOf(item, VIEW_MARKER);
  if (!marker || !('M' in marker)) return undefined;
  const { v, rule, source, edge, key, shared, fields } = marker.M;
  const readable = v && 'N' in v && v.N === VERSION && rule && 'S' in rule && source && 'M' in source;
  if (!readable) return undefined;
  if (!key) return { rule: rule.S, source: source.M };
  return 'M' in key && keyId(key.M) === keyId(keyOf(table, item))
    ? {
        rule: rule.S,
        source: source.M,
        key: key.M,
        ...(edge && 'M' in edge && { edge: edge.M }),
        ...(shared && { shared: true }),
        ...(fields && 'L' in fields && { fields: fields.L.flatMap(pathIn) }),
      }
    : undefined;
}

/** What cannot be read names no path, which leaves the attribute to the application. */
function pathIn(value: AttributeValue): Path[] {
  const [, parsed] = attempt(() => ('S' in value ? parsePath(value.S) : undefined));
  return parsed ? [parsed.path] : [];
}

export function hasLaterMarker(item: Item): boolean {
  const marker = attributeOf(item, VIEW_MARKER);
  const version = marker && 'M' in marker ? marker.M.v : undefined;
  return version !== undefined && 'N' in version && Number(version.N) > Number(VERSION);
}

/** A marker holds its rule's stored name. */
export function ruleOfMarker(map: FanoutMap, name: string): Rule | undefined {
  return [...map.rules.values()].find(({ storedName }) => storedName === name);
}

export const marksItems = (rule: Rule): boolean => kindOf(rule).releases !== undefined;

/** During a deployment, a rule that a handler does not know may be one that is coming. A command knows the map. */
export async function isGone(context: Context, asker: Rule, name: string): Promise<boolean> {
  const known = ruleOfMarker(context.map, name);
  if (known) return !marksItems(known);
  if (context.role === 'command') return true;
  const state = await readRuleState(context, name);
  // Where that rule is adopted and ours is not yet, ours is the later one.
  return state !== undefined && (state.removed || !(await recentRuleState(context, asker.name)));
}

/** The other rules that create items of the rule's entity. */
export function siblingsOf(map: FanoutMap, rule: WritingRule): WritingRule[] {
  return [...map.rules.values()].filter(isWriting).filter((other) => other !== rule && owns(other, rule.to));
}

/** A rule no longer claims an item that it marked, so another may write over it. */
export interface Release {
  /** Must hold in one transaction with that write. */
  readonly checks: readonly Write[];
  /** The rule could not create the item again, whatever its attributes. */
  readonly irreplaceable?: boolean;
}

/** For an item with a sibling's marker. Any other gives `undefined`. */
export type Claims = (item: Item | undefined) => Release | 'claimed' | undefined;

/** Asks the siblings whose markers these items have. Call it after observing them, as with any read of sources. */
export async function askSiblings(
  context: Context,
  rule: WritingRule,
  items: readonly (Item | undefined)[],
): Promise<Claims> {
  const answers = new Map<Item | undefined, Release | 'claimed'>();
  for (const sibling of siblingsOf(context.map, rule)) {
    const marked = uniq(compact(items)).filter((item) => markerOf(rule.to.table, item)?.rule === sibling.storedName);
    if (marked.length === 0) continue;
    const releases = await kindOf(sibling).releases?.(context, sibling, marked);
    // What it may not delete itself, it may not give away.
    const isFree = sibling.mode === 'write' && deciding(await doubtsOf(context, sibling)).length === 0;
    for (const [i, item] of marked.entries()) answers.set(item, (isFree && releases?.[i]) || 'claimed');
  }
  return (item) => answers.get(item);
}

/** DynamoDB keeps an item whose time is more than five years past, which is why applications write 0 for "never". */
const IGNORED_TTL_MILLISECONDS = 5 * 365.25 * 86_400_000;

/** Creating such an item would only have DynamoDB delete it, and us create it again. */
export function hasExpired({ to }: WritingRule, edits: readonly Edit[], now: number): boolean {
  const expiry = edits.find(({ path }) => isEqual(path, [to.table.ttl]))?.value;
  if (!expiry || !('N' in expiry)) return false;
  const age = now - Number(expiry.N) * 1000;
  return age >= 0 && age < IGNORED_TTL_MILLISECONDS;
}
