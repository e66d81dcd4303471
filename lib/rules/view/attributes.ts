/** Tells a rule's attributes of an item from the application's, and writes the former around the latter. Pure. */

import { differenceBy, xorBy } from 'es-toolkit';
import type { Wanted, WantedEdit } from '../../engine/contracts/plan.js';
import { type Marker, markerOf, writeMarker } from '../../engine/reconcile/marker.js';
import type { Item } from '../../map/attribute-value.js';
import { VIEW_MARKER } from '../../map/entity.js';
import { keyAttributes } from '../../map/key.js';
import { type Edit, formatPath, itemFrom, type Path, readPath, startsWith } from '../../map/path.js';
import { type FirstFields, presentFields } from './first-fields.js';
import { pathsOf, type ViewRule } from './rule.js';
import { ownerId } from './target.js';

/** What the rule in an item's marker wrote there. An item with no marker is about to be adopted. */
function writtenIn(rule: ViewRule, item: Item, first: FirstFields): readonly Path[] {
  const marker = markerOf(rule.to.table, item);
  return (marker && (marker.fields ?? first(marker.rule))) ?? pathsOf(rule);
}

/** The values of an item outside `paths`, but for its key, its marker and its entity's `onWrite`. */
export function valuesOutside({ to }: ViewRule, item: Item, paths: readonly Path[]): Edit[] {
  const names = [
    VIEW_MARKER,
    ...keyAttributes(to.table).map(({ name }) => name),
    ...to.onWrite.map(({ attribute }) => attribute),
  ];
  const excluded = [...names.map((name) => [name]), ...paths];
  const within = (members: Item, parent: Path): Edit[] =>
    Object.entries(members).flatMap(([name, value]) => {
      const path = [...parent, name];
      if (excluded.some((one) => startsWith(path, one))) return [];
      return 'M' in value && excluded.some((one) => startsWith(one, path)) ? within(value.M, path) : { path, value };
    });
  return within(item, []);
}

/** The application's values in an item: those that no definition of its rule wrote. */
export const applicationValues = (rule: ViewRule, item: Item, first: FirstFields): Edit[] =>
  valuesOutside(rule, item, writtenIn(rule, item, first));

/** As far as the item alone tells. A field that the rule has only just dropped may be taken for the application's. */
export const holdsApplicationValues = (rule: ViewRule, item: Item): boolean =>
  applicationValues(rule, item, presentFields(rule)).length > 0;

export interface Writing {
  readonly marker: Marker;
  readonly edits: readonly WantedEdit[];
  readonly stored: Item | undefined;
  /** The item was another owner's, so nothing in it is meant for this one. */
  readonly replaces: boolean;
  readonly first: FirstFields;
}

/** An item with its marker and fields, without what only an earlier definition wrote, and with all else that it has. */
export function materialize(rule: ViewRule, writing: Writing): Wanted {
  const { edits, stored, replaces, first } = writing;
  const { shared } = writing.marker;
  const written = stored ? writtenIn(rule, stored, first) : [];
  const retired = differenceBy(written, pathsOf(rule), formatPath);
  const marker = { ...writing.marker, fields: listedFields(rule, writing, written) };
  const marked = markerOf(rule.to.table, stored);
  // A marker that only lacks its key or a new field is no reason to write. One that claims a retired path is, or a value
  // that the application later put there would be taken for the rule's.
  const incidental = marked !== undefined && hasSameOwner(marked, marker) && (shared === true || retired.length === 0);
  const all = [{ path: [VIEW_MARKER], value: writeMarker(marker), incidental }, ...edits];
  if (!stored) return { shape: { is: 'whole', edits: all } };
  if (shared && !replaces) return { shape: { is: 'edited', edits: all } };

  const others = valuesOutside(rule, stored, replaces ? written : [...written, ...pathsOf(rule)]);
  const takes = rule.strips || replaces;
  const keeps = rule.strips ? undefined : itemFrom({}, takes ? [] : others);
  return { shape: { is: 'whole', edits: all, keeps }, irreversible: takes && others.length > 0 };
}

/** A value that the application had at a new field's path stays its own, so a rollback leaves the path for `undo`. */
function listedFields(
  rule: ViewRule,
  { edits, stored, replaces, first }: Writing,
  written: readonly Path[],
): Path[] | undefined {
  const paths = pathsOf(rule);
  if (xorBy(paths, first(rule.storedName) ?? paths, formatPath).length === 0) return undefined;
  const fills = (path: Path): boolean =>
    (replaces || !readPath(stored ?? {}, path)) && edits.some((edit) => edit.path === path && edit.value);
  const overlapsWritten = (path: Path): boolean =>
    written.some((one) => startsWith(path, one) || startsWith(one, path));
  return paths.filter((path) => overlapsWritten(path) || fills(path));
}

const hasSameOwner = (a: Marker, b: Marker): boolean =>
  a.rule === b.rule && ownerId(a) === ownerId(b) && !a.shared === !b.shared;
