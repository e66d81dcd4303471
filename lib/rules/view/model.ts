import { compact } from 'es-toolkit';
import type { Plan } from '../../engine/contracts/plan.js';
import { markerOf } from '../../engine/reconcile/marker.js';
import type { WritePattern } from '../../map/access-pattern.js';
import { type Item, type Key, readUnits } from '../../map/attribute-value.js';
import { existencePaths } from '../../map/compile/rule-parts.js';
import { attributesOf } from '../../map/input.js';
import { keyId, keyOf } from '../../map/key.js';
import { formatPath } from '../../map/path.js';
import { testedPaths } from '../../map/predicate.js';
import { inputsOf } from '../../map/value.js';
import { type Finding, finding, lintDefaults, lintTests } from '../finding.js';
import { asSource, type Gauge, type GaugeContext, type Memory } from '../gauge.js';
import {
  changesAny,
  concerns,
  type Drawing,
  type Effect,
  type Figures,
  type ItemWrite,
  listPaths,
  reads,
  type Traits,
  total,
} from '../model.js';
import { claimsOf } from './claims.js';
import { isOfViewAlone } from './evidence.js';
import { presentFields } from './first-fields.js';
import { ambiguousKey, feedEffects, feedGauge, takes, transactionCost } from './model-feed.js';
import { NO_DEPLOYMENTS } from './ownership.js';
import { planView } from './plan.js';
import { isFeed, siblingsOf, type ViewRule } from './rule.js';

export { lintStep } from './model-feed.js';

export function traits(rule: ViewRule): Traits {
  const { where, fields, ref, each, once } = rule;
  return { where, fields, once, ...(!each && !once && !isFeed(rule) && { servesReads: ref }) };
}

export function drawing(rule: ViewRule): Drawing {
  const { fields, each, once } = rule;
  const parts = [
    listPaths(fields) || 'its key',
    each && `for each of ${formatPath(each)}`,
    isFeed(rule) && `through ${rule.edges.entity.name}`,
    once && 'once',
  ];
  return { detail: compact(parts).join(', '), line: 'thick' };
}

export function effects(rule: ViewRule, write: ItemWrite, figures: Figures, pattern: WritePattern): Effect[] {
  if (isFeed(rule)) return feedEffects(rule, write, figures, pattern);
  if (!concerns(write, rule.from, rule.fromInputs)) return [];
  const actions = actionsOf(rule, write).filter((action) => takes(rule, action));
  const writes = actions.map((action) => {
    const fields = rule.fields.filter(({ value }) => rule.each || changesAny(write, attributesOf(inputsOf(value))));
    return { entity: rule.to, action, changes: action === 'update' ? fields.map(({ path }) => path) : [] };
  });
  // The source is read to plan, and again when the view's own record comes back.
  const overhead = reads(writes.length * readUnits(figures.bytes(rule.to)) + 2 * readUnits(figures.bytes(rule.from)));
  // An update of the list is taken to change one element.
  const items = rule.each && !changesAny(write, [rule.each]) ? Math.ceil(figures.listLength(rule.from, rule.each)) : 1;
  return [
    {
      overhead: total([overhead, total([transactionCost(rule, actions, figures)], items)]),
      writes,
      ...(items > 1 && { fanOut: { typical: items, max: items } }),
    },
  ];
}

function actionsOf(rule: ViewRule, write: ItemWrite): ItemWrite['action'][] {
  if (write.action !== 'update') return [write.action];
  if (rule.each && changesAny(write, [rule.each])) return ['create'];
  if (changesAny(write, attributesOf([...rule.ref.values()].flatMap(inputsOf)))) return ['delete', 'create'];
  // Entering and leaving cost the same.
  return changesAny(write, [...testedPaths(rule.where), ...existencePaths(rule.from)]) ? ['create'] : ['update'];
}

export function lint(rule: ViewRule): Finding[] {
  const { place, where, ref, fields } = rule;
  const values = fields.map(({ value }) => value);
  return [
    ...lintTests(`${place}.where`, where),
    ...(isFeed(rule) ? lintTests(`${place}.through.where`, rule.edges.where) : []),
    ...lintDefaults(`${place}.ref`, ref.values()),
    ...lintDefaults(`${place}.fields`, values),
    ...unreadable(rule),
    ...(isFeed(rule) ? ambiguousKey(rule) : []),
  ];
}

/** Each library is known by the attribute in which it names an item's entity. */
const LIBRARIES = [
  {
    sign: '__edb_e__',
    needs: ['__edb_v__'],
    effect: 'ElectroDB will not see',
    remedy: "Add the entity's version to its match, such as __edb_v__: '1'.",
  },
  {
    sign: '_et',
    needs: ['_ct', '_md'],
    effect: 'DynamoDB-Toolbox will throw on',
    remedy: "Add _ct: '_ct' and _md: '_md' to the fields. If the entity has timestamps: false, waive this.",
  },
];

function unreadable(rule: ViewRule): Finding[] {
  const written = new Set(rule.fields.map(({ path }) => formatPath(path)));
  return LIBRARIES.flatMap(({ sign, needs, effect, remedy }) => {
    const missing = needs.filter((name) => !written.has(name));
    if (!written.has(sign) || missing.length === 0) return [];
    const message = `${effect} this view's items: they have ${sign}, but no ${missing.join(' or ')}.`;
    return finding('view.unreadable', rule.place, message, remedy);
  });
}

const WRONG = { stale: [[]] };
/** For each measurement: the keys that any view claims in an entity that several share. */
const sharedClaims = new WeakMap<Memory, Map<string, boolean>>();

export function gauge(rule: ViewRule, context: GaugeContext): Gauge {
  if (isFeed(rule)) return feedGauge(rule, context);
  const { map, verdicts, memory, now } = context;
  /** The view keys that sources render, until their items are seen. */
  const expected = new Map<string, { readonly key: Key; readonly item: Item }>();

  const siblings = siblingsOf(map, rule);
  const claimed = sharedClaims.get(memory) ?? new Map<string, boolean>();
  sharedClaims.set(memory, claimed);
  const claimId = (key: Key): string => `${rule.to.name} ${keyId(key)}`;
  // One view speaks for the entity, and only where no rule may have left an unmarked item there by right.
  const flagsUnmarked = [rule, ...siblings].every(
    (one) => !isFeed(one) && one.onDelete === 'delete' && one.name >= rule.name,
  );

  const plan = (key: Key, source: Key, item: Item | undefined, stored: Item | undefined): Plan => {
    const sources = (wanted: Key): Item | undefined => (keyId(wanted) === keyId(source) ? item : undefined);
    const known = { sources, edges: () => undefined, deployments: NO_DEPLOYMENTS, first: presentFields(rule), now };
    return verdicts.plan(key, stored, planView(map, rule, { ...known, target: { key, source }, stored }));
  };

  return {
    learn(item) {
      const { byKey, faults } = claimsOf(rule, item);
      const [source, kept] = [keyOf(rule.from.table, item), byKey.size > 0 ? asSource(rule, item) : item];
      // A source whose key is illegal, or is another's, can have no view.
      if (faults.has('illegal')) verdicts.add(source, { ...WRONG, problem: 'illegal-view-key' });
      for (const [id, { key }] of byKey) {
        if (siblings.length > 0) memory.set(claimed, claimId(key), true);
        if (expected.has(id)) verdicts.add(source, { ...WRONG, problem: 'view-collision' });
        else memory.set(expected, id, { key, item: kept });
      }
    },
    judge(stored) {
      const key = keyOf(rule.to.table, stored);
      const source = expected.get(keyId(key));
      expected.delete(keyId(key));
      const marker = markerOf(rule.to.table, stored);
      if (!source && siblings.some(({ storedName }) => storedName === marker?.rule)) return;
      if (source) verdicts.add(key, plan(key, keyOf(rule.from.table, source.item), source.item, stored));
      else if (marker) {
        const leftover = plan(key, marker.source, undefined, stored);
        if (leftover.removes) verdicts.add(key, leftover);
      } else if (flagsUnmarked && !claimed.has(claimId(key)) && isOfViewAlone(map, rule, stored))
        verdicts.add(key, { ...WRONG, problem: 'not-a-view' });
    },
    finish() {
      for (const { key, item } of expected.values())
        verdicts.add(key, plan(key, keyOf(rule.from.table, item), item, undefined));
      return undefined;
    },
  };
}
