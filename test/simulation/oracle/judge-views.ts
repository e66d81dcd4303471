/** Views: which rows a write may take, and what must be there at rest. From docs/views.md. */

import type { AttributeValue, Item } from '../../../lib/map/attribute-value.js';
import type { FanoutConfig } from '../../../lib/rules/index.js';
import type { ViewConfig } from '../../../lib/rules/view/options.js';
import type { History, Origin, Version } from './history.js';
import { claimsEntry, edgeNamedIn, isFeed, judgeEntryOnce, judgeFeedGuard } from './judge-feed.js';
import { judgeViewGuard } from './judge-guard.js';
import type { Rest } from './judge-rest.js';
import { beforeArrival, isRightRow, judgeDepartures, movedFrom } from './judge-view-attributes.js';
import type { ServiceWrite } from './judge-write.js';
import {
  asEntity,
  asLiving,
  entityOf,
  fieldValue,
  hasExpired,
  keyOf,
  meets,
  plainIdsIn,
  type Subject,
  sourceNamedIn,
} from './meaning.js';
import { at, equal, idOf, type Maybe, members, put, show, text, without } from './values.js';
import { Violation } from './violation.js';

type NamedView = [name: string, rule: ViewConfig];

/** The times of records are whole seconds. */
const SECOND = 1000;

/** The map gives the application a share in the rows. */
const isShared = (rule: ViewConfig): boolean => rule.otherFields === 'keep';

const isFor = (row: Item, { source, edge }: Origin): boolean =>
  sourceNamedIn(row) === source && edgeNamedIn(row) === edge;

/** For a row that the service has just written. One that was shared stays so, until a rule asks to strip it. */
export function originOf({ history, before, after }: ServiceWrite, name: string, rule: ViewConfig): Origin | undefined {
  if (!after) return undefined;
  const [source, was] = [sourceNamedIn(after), history.ownerOf(before)];
  const stays = was?.shared === true && isFor(after, was) && rule.otherFields !== 'remove';
  return { rule: name, source, edge: edgeNamedIn(after), key: idOf(after), shared: isShared(rule) || stays };
}

const fieldsOf = (rule: ViewConfig): string[] => Object.keys(rule.fields ?? {});
const agreeOn = (paths: readonly string[], a: Item, b: Item): boolean =>
  paths.every((path) => equal(at(a, path), at(b, path)));

/** The rows of a source, whole but for their markers. Where several have one key, the first counts. */
function rowsOf(config: FanoutConfig, rule: ViewConfig, item: Item | undefined): (Item | 'illegal')[] {
  const source = asLiving(entityOf(config, rule.from), item);
  if (!source || !meets(rule.where, source)) return [];
  const rows = (rule.each ? elementsOf(source.item[rule.each]) : [source]).flatMap((subject): (Item | 'illegal')[] => {
    const key = keyOf(entityOf(config, rule.to), rule.ref, subject, source);
    if (typeof key === 'string') return key === 'illegal' ? [key] : [];
    const fields = Object.entries(rule.fields ?? {});
    return [fields.reduce((row, [path, value]) => put(row, path, fieldValue(path, value, subject, source)), key)];
  });
  const ids = rows.map((row) => (row === 'illegal' ? row : idOf(row)));
  return rows.filter((_, i) => ids.indexOf(ids[i] as string) === i);
}

function elementsOf(all: Maybe): Subject[] {
  const element = (value: AttributeValue, names = {}): Subject => ({
    item: { ...members(value), '@value': value },
    names,
  });
  const entries = Object.entries(members(all) ?? {}).map(([name, value]) => element(value, { '@key': name }));
  return [...entries, ...plainIdsIn(all).map((value) => element(value))];
}

const claims = (config: FanoutConfig, rule: ViewConfig, source: Item | undefined, key: Item, edge?: Item): boolean =>
  isFeed(rule)
    ? claimsEntry(config, rule, source, edge, key)
    : rowsOf(config, rule, source).some((row) => row !== 'illegal' && idOf(row) === idOf(key));

/** The versions in which a source started to claim a key. */
function startsOf(history: History, rule: ViewConfig, source: string, key: Item): Version[] {
  const versions = history.items.get(source) ?? [];
  const claiming = versions.map(({ item }) => claims(history.config, rule, item, key));
  return versions.filter((_, i) => i > 0 && claiming[i] && !claiming[i - 1]);
}

/** Gives the view that justifies a write to a view's entity, or throws. Any of them may delete a removed view's row. */
export function viewBehind(write: ServiceWrite, writing: readonly NamedView[]): NamedView | undefined {
  const { history, config, before, after } = write;
  const item = (before ?? after) as Item;
  const views = writing.filter(([, { to }]) => asEntity(entityOf(config, to), item));
  const owner = after ? text(members(after._fanout)?.rule) : history.ownerOf(before)?.rule;
  const suspects = owner && config.views?.[owner] ? views.filter(([name]) => name === owner) : views;
  const objections: Violation[] = [];
  const justifying = suspects.filter((view) => {
    try {
      judgeViewWrite(write, view);
      return true;
    } catch (error) {
      if (!(error instanceof Violation)) throw error;
      objections.push(error);
      return false;
    }
  });
  if (justifying.length === 0 && objections[0]) throw objections[0];
  return justifying.find(([name]) => name !== history.pause?.rule) ?? justifying[0];
}

function judgeViewWrite(write: ServiceWrite, [name, rule]: NamedView): void {
  const { history, before, after } = write;
  const owner = history.ownerOf(before);
  const written = ['_fanout', ...(rule.once ? [] : fieldsOf(rule))];
  const moved = after && movedFrom(write, sourceNamedIn(after));
  const own = moved ? beforeArrival(write, moved) : after;
  const onlyEdits = !!before && !!own && equal({ M: without(before, written) }, { M: without(own, written) });
  if (before && !owner) judgeAdoption(write, [name, rule], before, onlyEdits);
  if (before && owner && !(onlyEdits && (isShared(rule) || (owner.shared && isFor(after as Item, owner)))))
    judgeTaking(write, [name, rule], before, owner);
  const creates = !!after && !!rule.once && !onlyEdits && !moved;
  if (isFeed(rule)) judgeEntryOnce(write, name, creates);
  else if (creates) judgeCreation(write, name, after);
  if (isFeed(rule)) judgeFeedGuard(write, rule);
  else judgeViewGuard(write, rule.each ? { ...rule, ref: { id: rule.each }, fields: {} } : rule);
}

/** The application's own item is touched only with `adopt`, and deleted only as it was when it lost its marker. */
function judgeAdoption(write: ServiceWrite, [name, rule]: NamedView, before: Item, onlyEdits: boolean): void {
  const { history, config, after } = write;
  const versions = history.versionsOf(before);
  const everyVersion = (id = ''): (Item | undefined)[] => history.items.get(id)?.map(({ item }) => item) ?? [undefined];
  const isAdopted = (row: Item): boolean =>
    (onlyEdits || !isShared(rule)) &&
    everyVersion(sourceNamedIn(row)).some((source) =>
      everyVersion(edgeNamedIn(row)).some((edge) => claims(config, rule, source, row, edge)),
    );
  const hasLostMarker = ({ item }: Version, i: number): boolean =>
    !!item &&
    !history.ownerOf(item) &&
    history.ownerOf(versions[i - 1]?.item)?.rule === name &&
    agreeOn(fieldsOf(rule), item, before);
  if (rule.existing !== 'adopt' || !(after ? isAdopted(after) : versions.some(hasLostMarker)))
    throw new Violation('overwritten-item', `${name} wrote over the application's own ${idOf(before)}.`);
}

/** What only the application could put back goes only while its source does not claim it, and never with its rule. */
function judgeTaking(
  { history, config, after }: ServiceWrite,
  [name, rule]: NamedView,
  row: Item,
  owner: Origin,
): void {
  const refuse = (why: string): Violation => new Violation('overwritten-item', `${name} took ${idOf(row)}, ${why}.`);
  const keeper: ViewConfig | undefined = config.views?.[owner.rule];
  const strips = owner.shared && after && isFor(after, owner) && (keeper ?? rule) === rule;
  if (strips && rule.otherFields === 'remove') return;
  if (strips) throw refuse("and the application's attributes, unasked");
  if (!keeper && owner.shared) throw refuse('which must outlive its rule');
  if (keeper && keeper !== rule && keeper.mode === 'observe') throw refuse('whose rule only observes');
  if (!keeper || !isShared(keeper)) return;
  if (keeper.onDelete === 'keep') throw refuse('which its rule keeps');
  const current = (id = ''): Item | undefined => history.items.get(id)?.at(-1)?.item;
  if (claims(config, keeper, current(owner.source), row, current(owner.edge)))
    throw refuse(`which ${owner.source} claims`);
}

/** With `once`, each creation uses up one start, and those before it. A queued start may be an earlier map's. */
function judgeCreation({ history }: ServiceWrite, name: string, row: Item): void {
  const source = sourceNamedIn(row);
  const versions = history.items.get(source) ?? [];
  const starts = history.deployments.flatMap(({ config, startedAt }) => {
    const rule: ViewConfig | undefined = config.views?.[name];
    return rule?.once ? startsOf(history, rule, source, row).filter((start) => start.at >= startedAt - SECOND) : [];
  });
  const id = `${name} ${source} ${idOf(row)}`;
  const unused = versions.findIndex((one, i) => i > (history.usedStarts.get(id) ?? 0) && starts.includes(one));
  if (unused < 0) throw new Violation('resurrection', `${name} created ${idOf(row)}, with no new claim by ${source}.`);
  history.usedStarts.set(id, unused);
}

export function judgeViews(rest: Rest, name: string, rule: ViewConfig): void {
  const { history, named, now, held } = rest;
  judgeDepartures(history);
  const claimed = new Set<string>();
  for (const source of history.all()) {
    for (const row of rowsOf(history.config, rule, source)) {
      if (row === 'illegal') {
        if (rule.once || named.item(name, source)) continue;
        throw new Violation('wrong-view', `${name}: ${idOf(source)} makes no legal key, and is not in the DLQ.`);
      }
      claimed.add(`${idOf(row)} ${idOf(source)}`);
      const stored = history.current(row);
      const isItsRow = stored && history.ownerOf(stored)?.source === idOf(source);
      if (isItsRow ? isRightRow(history, rule, row, stored) : hasExpired(row, now)) continue;
      if (rule.once && !isOwed(rest, [name, rule], source, row)) continue;
      if (named.view(name, row, idOf(source)) || (held.has(name) && history.ownerOf(stored))) continue;
      const message = `${name}: wanted ${show({ M: row })}, found ${show(stored && { M: stored })}.`;
      throw new Violation('wrong-view', message);
    }
  }
  if (held.has(name) || rule.onDelete === 'keep') return;
  for (const item of history.all().filter((one) => asEntity(entityOf(history.config, rule.to), one))) {
    const owner = history.ownerOf(item);
    if (!owner || !answersFor(history, name, owner)) continue;
    if (!claimed.has(`${idOf(item)} ${owner.source}`) && !named.view(name, item, owner.source))
      throw new Violation('wrong-view', `${name} left ${idOf(item)} behind.`);
  }
}

/** With `once`: the source's latest start came under this very rule, and has had no row that could be dismissed. */
function isOwed({ history, now }: Rest, [name, rule]: NamedView, source: Item, row: Item): boolean {
  const start = startsOf(history, rule, idOf(source), row).at(-1);
  const since = Math.max(history.adoptions.get(name)?.at ?? 0, history.deployments.at(-1)?.endedAt ?? 0);
  if (!start || start.at <= since + SECOND || history.isLost(start)) return false;
  // It may have expired before the service came to it.
  const sources = history.versionsOf(source).filter((one) => one.at >= start.at);
  if (rule.fields?.expires && sources.some(({ item }) => hasExpired(item, now))) return false;
  const versions = history.versionsOf(row);
  const seen = versions.filter((_, i) => (versions[i + 1]?.at ?? Number.POSITIVE_INFINITY) >= start.at);
  return !seen.some(
    ({ item }) => item && (rule.existing === 'adopt' || history.ownerOf(item)?.source === idOf(source)),
  );
}

/** For its own rows, and those of its earlier names. A removed sibling's go only as they are met. */
function answersFor({ config, deployments }: History, name: string, { rule, shared }: Origin): boolean {
  if (rule === name) return true;
  if (shared || config.views?.[rule]) return false;
  const siblings = Object.values(config.views ?? {}).filter(({ to }) => to === config.views?.[name]?.to);
  return siblings.length === 1 && !deployments.some(({ config: { views } }) => views?.[name] && views[rule]);
}
