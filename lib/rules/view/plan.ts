import { isEqual } from 'es-toolkit';
import type { Cause } from '../../engine/cause.js';
import { hasExpired, type Marker, markerOf, type Release, ruleOfMarker } from '../../engine/marker.js';
import type { Wanted } from '../../engine/plan.js';
import type { Found } from '../../engine/store.js';
import { asObserved, type Write } from '../../engine/write.js';
import type { Item, Key } from '../../map/attribute-value.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import { fingerprint } from '../../map/fingerprint.js';
import { isKeyOf, keyId } from '../../map/key.js';
import { matchEntity } from '../../map/match-key.js';
import { type Path, readPath } from '../../map/path.js';
import { testedPaths } from '../../map/predicate.js';
import type { Value } from '../../map/value.js';
import { applicationValues, holdsApplicationValues, materialize, valuesOutside } from '../materialized/attributes.js';
import type { FirstFields } from '../materialized/first-fields.js';
import { type Proposal, removing } from '../materialized/moves.js';
import { type Claim, claimOn, editsOf, successorOf } from './claims.js';
import type { ViewRule } from './compile.js';
import { applicationEntitiesOf, couldHaveWritten, fitsRef, type History, isAdoptable } from './ownership.js';
import type { ViewTarget } from './tasks.js';

interface Situation {
  /** The view key and the source that this unit of work is about. */
  readonly key: Key;
  readonly source: Key;
  /** What is stored under `key`. */
  readonly stored: Item | undefined;
  /** Holds the source, and the source that owns `stored`. */
  readonly sources: Found;
  readonly history: History;
  readonly first: FirstFields;
  /** What the rule in its marker says of `stored`, where that is another that writes this entity. */
  readonly sibling?: Release | 'claimed' | undefined;
  /** With `adopt`: the digest of the item as a record showed it, just after it lost this source's marker. */
  readonly lost?: string | undefined;
  /** With `once`: a record that is yet to act shows the source starting to claim the key. */
  readonly starts?: boolean;
  readonly now: number;
}

/** What should be under one view key, as far as one source has a say. Pure. */
export function planView(map: FanoutMap, rule: ViewRule, situation: Situation): Proposal<ViewTarget> {
  const { key, source, stored, sources, history, sibling, first, now } = situation;
  const owner = sibling ? undefined : (ownerOf(map, rule, situation) ?? lostOwner(rule, situation));
  const isOurs =
    owner &&
    (owner.rule === rule.storedName ||
      (history.gone.has(owner.rule) && !owner.shared && matchEntity(rule.to, stored) !== undefined));
  const ownedBySource = owner !== undefined && keyId(owner.source) === keyId(source);

  const claim = claimOn(rule, sources(source), key);
  if (!claim) {
    if (!stored || !isOurs || !ownedBySource || rule.onDelete === 'keep') return {};
    const alongside = pinsOf(rule, owner, sources);
    return { shape: { is: 'absent' }, alongside, ...removalOf(rule, stored, owner, situation) };
  }
  const mayCreate = !rule.once || situation.starts === true;
  const blocked = (cause: Cause): Wanted => (mayCreate ? { shape: { is: 'unwritable', cause } } : {});
  const adopted = stored !== undefined && !owner && !sibling;
  if (adopted && !isAdoptable(map, rule, stored)) return blocked('not-a-view');
  // Whether an unknown rule is gone or coming, its item may be rewritten for the same source.
  const continues = ownedBySource && (isOurs || history.gone.has(owner.rule) || !ruleOfMarker(map, owner.rule));
  const release = owner && !continues ? (isOurs && releaseOf(rule, owner, situation)) || 'claimed' : sibling;
  if (release === 'claimed') return blocked('view-collision');

  // Taking `adopt` or `once` out of a rule is no request to drop anything.
  const shared = rule.shared || (continues && owner.shared === true && !rule.strips);
  const marker = { rule: rule.storedName, source, key, shared };
  const edits = editsOf(rule, claim);
  if (stored && (adopted || continues))
    return materialize(rule, { marker, edits: rule.once ? [] : edits, stored, replaces: false, first });
  // Creating an expired item would only have DynamoDB delete it, and us create it again.
  if (!mayCreate || (!stored && hasExpired(rule, edits, now))) return {};
  const created = materialize(rule, { marker, edits, stored, replaces: true, first });
  return { ...created, alongside: release?.checks, ...(stored && removalOf(rule, stored, owner, situation)) };
}

/** What it means that an item goes. It has no `owner` where it is another rule's. */
function removalOf(
  rule: ViewRule,
  stored: Item,
  owner: Marker | undefined,
  { sources, history, sibling, first }: Situation,
): Proposal<ViewTarget> {
  const isOnce = owner ? rule.once : typeof sibling === 'object' && sibling.irreplaceable === true;
  const key = owner && successorOf([rule, ...history.earlier], sources(owner.source), stored);
  const successor = key && { key, source: owner.source, moves: true };
  if (!isOnce) return removing(rule, applicationValues(rule, stored, first), successor);
  // A source that comes to claim another key starts anew: a notice that Ada has read is still news to Bob.
  if (fitsRef(rule, stored)) return { irreversible: true, removal: { values: [] } };
  const constants = rule.fields.flatMap(({ path, value }) => (isMatched(rule, path, value) ? [path] : []));
  const values = valuesOutside(rule, stored, constants);
  return { irreversible: true, removal: { successor, values, overridesFields: true } };
}

/** Whether the field is a constant that the entity's `match` asks for. */
const isMatched = ({ to }: ViewRule, path: Path, { kind }: Value): boolean =>
  kind === 'literal' && testedPaths(to.match).some((tested) => isEqual(tested, path));

export function irreplaceable(rule: ViewRule, item: Item): boolean {
  const isOurs = markerOf(rule.to.table, item)?.rule === rule.storedName;
  return isOurs && (rule.once || holdsApplicationValues(rule, item));
}

type Holding = Omit<Situation, 'source' | 'first' | 'now'>;

/** What another rule must check to write over the item, if it may. */
export function releaseTo(map: FanoutMap, rule: ViewRule, holding: Holding): Release | undefined {
  const owner = ownerOf(map, rule, holding);
  return owner && releaseOf(rule, owner, holding);
}

function releaseOf(rule: ViewRule, owner: Marker, holding: Holding): Release | undefined {
  if (rule.onDelete === 'keep' || claimant(rule, owner.source, holding)) return undefined;
  return { checks: pinsOf(rule, owner, holding.sources), irreplaceable: rule.once };
}

/** A deletion that landed after the source claimed the key again would lose what only the application could put back. */
export function pinsOf(
  { shared, from: { table }, claimInputs }: ViewRule,
  { source }: Marker,
  sources: Found,
): Write[] {
  if (!shared || !isKeyOf(table, source)) return [];
  return [{ action: 'check', table, key: source, conditions: asObserved(table, sources(source), claimInputs) }];
}

/** Only while the item is as it was when it lost its marker: the application may since have put another there. */
function lostOwner(rule: ViewRule, { source, stored, lost }: Situation): Marker | undefined {
  if (!rule.adopts || !stored || lost !== digestOf(rule, stored)) return undefined;
  return { rule: rule.storedName, source };
}

export const digestOf = ({ toInputs }: ViewRule, item: Item): string =>
  fingerprint(toInputs.map((path) => readPath(item, path))).slice(0, 8);

const claimant = (rule: ViewRule, source: Key, { key, sources }: Holding): Claim | undefined =>
  claimOn(rule, sources(source), key);

/** The stored item's marker, unless the application may have carried it there from another key. */
function ownerOf(map: FanoutMap, rule: ViewRule, situation: Holding): Marker | undefined {
  const { stored, history } = situation;
  const marker = markerOf(rule.to.table, stored);
  if (!stored || !marker || marker.key) return marker;
  const rivals = applicationEntitiesOf(map, rule.to.table, stored);
  const proven = claimant(rule, marker.source, situation)
    ? rivals.length === 0 || matchEntity(rule.to, stored)
    : [rule, ...history.earlier].some(
        (one) => rivals.every(({ name }) => name === one.to.name) && couldHaveWritten(one, marker.source, stored),
      );
  return proven ? marker : undefined;
}
