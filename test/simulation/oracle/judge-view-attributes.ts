/** The application's attributes on the rows of views and feeds. From "Attributes of your own" in docs/views.md. */

import type { Item } from '../../../lib/map/attribute-value.js';
import type { ViewConfig } from '../../../lib/rules/view/options.js';
import type { History, Origin } from './history.js';
import { STAMPS } from './judge-stamps.js';
import type { ServiceWrite } from './judge-write.js';
import { at, equal, idOf, members, without } from './values.js';
import { Violation } from './violation.js';

/** No generated rule writes this attribute. */
const OWN = 'own';

/** For a row that the service wrote: the attributes that are there only because a rule put them there. */
const filled = new WeakMap<Origin, readonly string[]>();

/** A row that went within its grace, which only a move can excuse. */
interface Departure {
  readonly row: Item;
  readonly owner: Origin;
  readonly at: number;
}
const departures = new WeakMap<History, Departure[]>();

const isSameOwner = (a: Origin | undefined, b: Pick<Origin, 'source' | 'edge'>): boolean =>
  a?.source === b.source && a.edge === b.edge;

/** Notes whose a row is that the service has just written, and what it did to the application's attributes there. */
export function noteRow(write: ServiceWrite, rule: ViewConfig, origin: Origin | undefined): void {
  const { history, before, after, now, startedAt } = write;
  const owner = history.ownerOf(before);
  const continues = origin !== undefined && isSameOwner(owner, origin);
  if (after && origin) {
    const earlier = (continues && owner && filled.get(owner)) || [];
    const fresh = Object.keys(rule.fields ?? {}).filter((path) => !(continues && before && at(before, path)));
    history.origins.set(after, origin);
    filled.set(origin, origin.shared ? [] : [...earlier, ...fresh].filter((path) => at(after, path)));
  }
  if (!before?.[OWN] || rule.otherFields === 'remove') return;
  if (after && (continues || !owner) && !equal(before[OWN], after[OWN]))
    throw new Violation('lost-attribute', `The application's attribute of ${idOf(before)} was stripped, unasked.`);
  if (!owner || continues) return;
  // No condition can say that an attribute was not added since the row was read. The undo journal answers for that.
  const versions = history.versionsOf(before);
  const since = versions[versions.findLastIndex(({ item }) => !item?.[OWN]) + 1];
  if (!since || since.at >= startedAt) return;
  const firstWritten = versions.find(({ item }) => item)?.at ?? 0;
  if (firstWritten + (rule.graceSeconds ?? 300) * 1000 <= now) return;
  departures.set(history, [...(departures.get(history) ?? []), { row: before, owner, at: now }]);
}

/** The row that the same transaction has just taken from under another key, for the same source. */
export function movedFrom({ history, after, now }: ServiceWrite, source: string): Item | undefined {
  return [...history.items]
    .filter(([id, versions]) => after && id !== idOf(after) && versions.at(-1)?.at === now)
    .find(([, versions]) => {
      // An adopting view also moves a row that the application has saved without its marker.
      const marked = versions.findLast(({ item }, i) => i < versions.length - 1 && history.ownerOf(item));
      return versions.at(-2)?.item && history.ownerOf(marked?.item)?.source === source;
    })?.[1]
    .at(-2)?.item;
}

/** The row without what it has taken over from the one that moved. */
export function beforeArrival({ before = {}, after = {} }: ServiceWrite, from: Item): Item {
  const arrived = Object.keys(after).filter((name) => !before[name] && equal(after[name], from[name]));
  return without(
    after,
    arrived.filter((name) => name !== '_fanout'),
  );
}

/** A row that went without its grace must have left the application's attribute on another row of its source. */
export function judgeDepartures(history: History): void {
  for (const { row, owner, at: time } of departures.get(history) ?? []) {
    const rows = [...history.items.values()].map((versions) => versions.filter((one) => one.at <= time).at(-1)?.item);
    const atOnce = [...history.items.values()]
      .flat()
      .filter((one) => one.at === time)
      .map(({ item }) => item);
    const heirs = [...rows, ...atOnce].filter((other) => other?.[OWN] && idOf(other) !== idOf(row));
    if (!heirs.some((other) => isSameOwner(history.ownerOf(other), owner)))
      throw new Violation('lost-attribute', `${idOf(row)} went with the application's attribute, within its grace.`);
  }
  departures.delete(history);
}

/** Whether a row has its fields, nothing that only an earlier definition wrote and, if the map asks, nothing else. */
export function isRightRow(history: History, rule: ViewConfig, wanted: Item, stored: Item): boolean {
  if (rule.once) return true;
  if (rule.otherFields === 'remove') return equal({ M: wanted }, { M: without(stored, ['_fanout', ...STAMPS]) });
  const fields = Object.keys(rule.fields ?? {});
  const owner = history.ownerOf(stored);
  const isShared = rule.otherFields === 'keep' || members(stored._fanout)?.shared;
  const left = (!isShared && owner && filled.get(owner)) || [];
  return (
    fields.every((path) => equal(at(wanted, path), at(stored, path))) &&
    left.every(
      (path) =>
        !at(stored, path) || fields.some((field) => `${field}.`.startsWith(`${path}.`) || path.startsWith(`${field}.`)),
    )
  );
}
