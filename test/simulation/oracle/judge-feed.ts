/** What a feed means, worked out from the map as written and from docs/feeds.md. */

import type { Item } from '../../../lib/map/attribute-value.js';
import type { FanoutConfig } from '../../../lib/rules/index.js';
import type { FeedConfig } from '../../../lib/rules/view/options.js';
import type { History } from './history.js';
import { neededBy } from './judge-guard.js';
import type { Rest } from './judge-rest.js';
import { isRightRow, judgeDepartures } from './judge-view-attributes.js';
import type { ServiceWrite } from './judge-write.js';
import {
  asEntity,
  asLiving,
  entityOf,
  evaluate,
  fieldValue,
  hasExpired,
  keyOf,
  meets,
  type Subject,
  sourceNamedIn,
  textOf,
} from './meaning.js';
import { at, constant, idOf, type Maybe, members, put, show } from './values.js';
import { Violation } from './violation.js';

export const isFeed = (rule: object): rule is FeedConfig => 'through' in rule;

/** The edge that the service names in an entry as it writes it. */
export function edgeNamedIn(row: Item): string | undefined {
  const edge = members(members(row._fanout)?.edge);
  return edge && idOf(edge);
}

/** An item that qualifies, with what it joins on. */
interface Joiner extends Subject {
  readonly join: string;
}

function asJoiner(
  config: FanoutConfig,
  rule: FeedConfig,
  side: 'source' | 'edge',
  item: Item | undefined,
): Joiner | undefined {
  const { entity, where, on } = rule.through;
  const subject = asLiving(entityOf(config, side === 'edge' ? entity : rule.from), item);
  if (!subject || !meets(side === 'edge' ? where : rule.where, subject)) return undefined;
  const texts = (side === 'edge' ? Object.keys(on) : Object.values(on)).map((value) =>
    textOf(evaluate(value, subject)),
  );
  return texts.every(Boolean) ? { ...subject, join: texts.join('/') } : undefined;
}

/** The whole entry of a pair, but for its marker. */
function entryOf(config: FanoutConfig, rule: FeedConfig, source: Joiner, edge: Joiner): Item | 'missing' | 'illegal' {
  if (source.join !== edge.join) return 'missing';
  const both = {
    ...source,
    item: { ...source.item, '@edge': { M: { ...edge.item, ...members(constant(edge.names)) } } },
  };
  const key = keyOf(entityOf(config, rule.to), rule.ref, both);
  if (typeof key === 'string') return key;
  return Object.entries(rule.fields ?? {}).reduce(
    (entry, [path, value]) => put(entry, path, fieldValue(path, value, both)),
    key,
  );
}

export function claimsEntry(
  config: FanoutConfig,
  rule: FeedConfig,
  source: Item | undefined,
  edge: Item | undefined,
  key: Item,
): boolean {
  const [one, other] = [asJoiner(config, rule, 'source', source), asJoiner(config, rule, 'edge', edge)];
  const entry = one && other && entryOf(config, rule, one, other);
  return typeof entry === 'object' && idOf(entry) === idOf(key);
}

/** The entries that feeds with `once` have created, and that the service has not taken away since. */
const given = new WeakMap<History, Set<string>>();

/** With `once`, a pair gets its entry again only if the service itself took it away. */
export function judgeEntryOnce({ history, before, after }: ServiceWrite, name: string, creates: boolean): void {
  const ids = given.get(history) ?? new Set();
  given.set(history, ids);
  const owner = history.ownerOf(before);
  if (before && owner && (!after || creates)) ids.delete([name, idOf(before), owner.source, owner.edge].join(' '));
  // An adopting feed also takes away an entry that has lost its marker.
  if (before && !after) for (const id of ids) if (id.startsWith(`${name} ${idOf(before)} `)) ids.delete(id);
  if (!after || !creates) return;
  const id = [name, idOf(after), sourceNamedIn(after), edgeNamedIn(after)].join(' ');
  if (ids.has(id)) throw new Violation('resurrection', `${name} created ${idOf(after)} again, after its dismissal.`);
  ids.add(id);
}

/** With `once`: the pair last started to claim the key under this very rule, and nothing was there to dismiss. */
function isOwedOnce({ history }: Rest, name: string, rule: FeedConfig, [source, edge]: Item[], entry: Item): boolean {
  if (!source || !edge || history.lost.size > 0 || rule.fields?.expires) return false;
  if (history.versionsOf(entry).some(({ item }) => item)) return false;
  const since = Math.max(history.adoptions.get(name)?.at ?? 0, history.deployments.at(-1)?.endedAt ?? 0);
  const startsLate = (side: Item, claimsIn: (item: Item | undefined) => boolean): boolean => {
    const versions = history.versionsOf(side);
    const start = versions.findLastIndex(({ item }) => !claimsIn(item)) + 1;
    // The times of records are whole seconds.
    return start > 0 && (versions[start]?.at ?? 0) > since + 1000;
  };
  return (
    startsLate(source, (item) => claimsEntry(history.config, rule, item, edge, entry)) ||
    startsLate(edge, (item) => claimsEntry(history.config, rule, source, item, entry))
  );
}

/** When each version of a rule was last seen at rest with an empty DLQ. By then all its edges had been handled. */
const settled = new WeakMap<FeedConfig, { readonly at: number; readonly deployments: number }>();

export function judgeFeed(rest: Rest, name: string, rule: FeedConfig): void {
  const { history, named, now, held } = rest;
  const { config } = history;
  const all = (side: 'source' | 'edge'): Joiner[] =>
    history.all().flatMap((item) => asJoiner(config, rule, side, item) ?? []);
  const isNamed = (key: Item, source: string, edge: string): boolean =>
    named.view(name, key, source) || [source, edge].some((id) => named.item(name, keyWithId(id)));

  judgeDepartures(history);
  const claims = new Set<string>();
  for (const source of all('source')) {
    for (const edge of all('edge')) {
      const [entry, ids] = [entryOf(config, rule, source, edge), [idOf(source.item), idOf(edge.item)] as const];
      if (entry === 'missing') continue;
      const stored = entry === 'illegal' ? undefined : history.current(entry);
      const owner = history.ownerOf(stored);
      const isItsEntry = stored && owner?.source === ids[0] && owner.edge === ids[1];
      if (entry !== 'illegal') claims.add([idOf(entry), ...ids].join(' '));
      if (entry !== 'illegal' && (isItsEntry ? isRightRow(history, rule, entry, stored) : hasExpired(entry, now)))
        continue;
      if (!isItsEntry && !isOwed(history, rule, source, edge)) continue;
      if (rule.once && (entry === 'illegal' || !isOwedOnce(rest, name, rule, [source.item, edge.item], entry)))
        continue;
      if (isNamed(entry === 'illegal' ? source.item : entry, ...ids) || (held.has(name) && owner)) continue;
      const wanted = entry === 'illegal' ? 'a dead letter' : show({ M: entry });
      throw new Violation(
        'wrong-feed',
        `${name}: ${ids.join(' and ')} want ${wanted}, found ${show(stored && { M: stored })}.`,
      );
    }
  }
  if (named.isEmpty && !held.has(name)) settled.set(rule, { at: now, deployments: history.deployments.length });
  else settled.delete(rule);
  if (held.has(name) || rule.onDelete === 'keep') return;
  for (const item of history.all().filter((one) => asEntity(entityOf(config, rule.to), one))) {
    const { source, edge = '', shared, rule: writer } = history.ownerOf(item) ?? {};
    const outlives = shared && (writer !== name || !edge);
    if (source && !outlives && !claims.has(`${idOf(item)} ${source} ${edge}`) && !isNamed(item, source, edge))
      throw new Violation('wrong-feed', `${name} left ${idOf(item)} behind.`);
  }
}

function keyWithId(id: string): Item {
  const [PK = '', SK = ''] = id.split('/');
  return { PK: { S: PK }, SK: { S: SK } };
}

/** With `history`, a source is owed if it appeared after the edge was handled, or has always been among the latest. */
function isOwed(history: History, rule: FeedConfig, source: Joiner, edge: Joiner): boolean {
  if (!rule.history) return true;
  const { config } = history;
  const { latest, by } = rule.history;
  const rest = settled.get(rule);
  if (rest?.deployments === history.deployments.length && history.lost.size === 0) {
    const isSteady = history.versionsOf(edge.item).every((version) => version.at < rest.at);
    const then = history.versionsOf(source.item).findLast((version) => version.at <= rest.at);
    if (isSteady && asJoiner(config, rule, 'source', then?.item)?.join !== source.join) return true;
  }
  const rivals = history.everWritten().filter((item) => {
    const other = asJoiner(config, rule, 'source', item);
    return (
      other?.join === source.join &&
      idOf(item) !== idOf(source.item) &&
      !isBefore(evaluate(by, other), evaluate(by, source))
    );
  });
  return new Set(rivals.map(idOf)).size < latest;
}

/** A missing value comes first, then numbers, then strings. */
function isBefore(a: Maybe, b: Maybe): boolean {
  if (!a || !b) return b !== undefined;
  if ('N' in a) return !('N' in b) || Number(a.N) < Number(b.N);
  return 'S' in a && 'S' in b && a.S < b.S;
}

/** An entry loses nothing on account of a path that no item has ever held. */
export function judgeFeedGuard({ history, config, before, after }: ServiceWrite, rule: FeedConfig): void {
  if (rule.allowMissing || !before || history.ownerOf(before)?.edge === undefined) return;
  const taken = Object.entries(rule.fields ?? {}).filter(([path]) => after && at(before, path) && !at(after, path));
  const reads = after ? taken.map(([, value]) => value) : neededBy(rule.where);
  for (const value of reads.filter((one) => typeof one === 'string' && !one.includes('{')).map(String)) {
    const [entity, path] = value.startsWith('@edge.') ? [rule.through.entity, value.slice(6)] : [rule.from, value];
    const subjects = history.everWritten().flatMap((item) => asEntity(entityOf(config, entity), item) ?? []);
    if (!subjects.some((subject) => evaluate(path, subject)))
      throw new Violation(
        'unheld-path',
        `A value in ${idOf(before)} was taken away, though no ${entity} has ever held ${path}.`,
      );
  }
}
