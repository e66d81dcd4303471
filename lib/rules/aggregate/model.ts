import { compact } from 'es-toolkit';
import { type Item, type Key, readUnits } from '../../map/attribute-value.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import { attributesOf } from '../../map/input.js';
import { keyId, keyOf } from '../../map/key.js';
import { matchEntity } from '../../map/match-key.js';
import { formatPath } from '../../map/path.js';
import { inputsOf } from '../../map/value.js';
import { type Finding, finding, lintDefaults, lintTests } from '../finding.js';
import { fanOutOf, type Gauge, type GaugeContext, Spread } from '../gauge.js';
import {
  changesAny,
  concerns,
  type Drawing,
  type Effect,
  type Figures,
  type ItemWrite,
  reads,
  type Traits,
} from '../model.js';
import { type AggregateRule, hasParts, targetsOf } from './compile.js';
import { contributionOf, Recount } from './plan.js';

export const traits = ({ where }: AggregateRule): Traits => ({ where });

export function drawing(rule: AggregateRule): Drawing {
  const { ever, groupBy, limit } = rule;
  const name = compact([ever && 'lifetime', rule.function, limit > 1 && limit, groupBy && 'by group']).join(' ');
  const detail = `${name} in ${targetsOf(rule).map(formatPath).join(', ')}`;
  return { detail, caption: detail, line: 'dashed', upwards: true };
}

export function lint(rule: AggregateRule, map: FanoutMap): Finding[] {
  const { place, where, ref } = rule;
  return [
    ...lintTests(`${place}.where`, where),
    ...lintDefaults(`${place}.ref`, ref.values()),
    ...lintExpiry(rule, map),
  ];
}

/** A ranking is expected to show only what exists, and a lifetime count takes nothing back. */
export const fallsWithExpiry = ({ ever, order }: AggregateRule): boolean => !ever && !order;

export const EXPIRY_REMEDY =
  "It covers only the children that exist, so it must not replace a total that includes expired ones. Give it a field of its own, or use count: 'ever'.";

function lintExpiry(rule: AggregateRule, { rules }: FanoutMap): Finding[] {
  const { from } = rule;
  const writer = [...rules.values()].find(({ outputs }) =>
    outputs.some(({ entity, path }) => entity === from && path[0] === from.table.ttl),
  );
  if (!writer || !fallsWithExpiry(rule)) return [];
  const message = `${writer.name} makes ${from.name} items expire, and the ${rule.function} loses each as it does.`;
  return [finding('rule.expiring', rule.place, message, EXPIRY_REMEDY)];
}

/** For a child that arrives alone. Siblings in one batch of records share the tally's write and the parent's. */
export function effects(rule: AggregateRule, write: ItemWrite, figures: Figures): Effect[] {
  const result: ItemWrite = { entity: rule.to, action: 'update', changes: targetsOf(rule) };
  // The tally and any groups; or the first entries, and their children.
  const check = rule.order ? 1 + rule.limit * readUnits(figures.bytes(rule.from)) : rule.groupBy ? 2 : 1;
  const all: Effect[] = [];
  if (concerns(write, rule.from, rule.fromInputs)) {
    const parents = changesAny(write, attributesOf([...rule.ref.values()].flatMap(inputsOf))) ? 2 : 1;
    // A child that changes may leave one group or entry, and join another.
    const parts = !hasParts(rule) ? 0 : write.action === 'update' ? 2 : 1;
    // Only an entry that is added is written outside the transaction.
    const entries = rule.order && write.action !== 'delete' ? 1 : 0;
    const groupReads = rule.order ? 0 : parts * (rule.groupBy ? 2 : 1);
    const overhead = {
      // The contribution and the child; then each parent, its check, and its check again after the write.
      readUnits:
        1 +
        readUnits(figures.bytes(rule.from)) +
        groupReads +
        parents * (readUnits(figures.bytes(rule.to)) + 2 * check),
      // One transaction, at twice the price.
      writeUnits: 2 * (1 + parents + parts) - entries,
    };
    all.push({ overhead, writes: [result], fanOut: { typical: parents, max: parents } });
  }
  // A new parent is given its 0.
  if (write.entity === rule.to && write.action === 'create') all.push({ overhead: reads(2 * check), writes: [result] });
  return all.map((effect) => ({ ...effect, folded: true }));
}

export function gauge(rule: AggregateRule, { verdicts, memory }: GaugeContext): Gauge {
  const families = new Map<string, { readonly key: Key; readonly siblings: Recount; judged?: true }>();
  const children = new Spread();
  // Whole items stand in for the keys of the leading children.
  const judge = (key: Key, item: Item | undefined, siblings = new Recount(rule)): void => {
    children.add(siblings.children);
    verdicts.add(key, verdicts.plan(key, item, siblings.plan(key, item, siblings.candidates)));
  };

  return {
    learn(item) {
      const contribution = contributionOf(rule, item);
      if (!contribution) return;
      const key = contribution.parent;
      const family = families.get(keyId(key)) ?? { key, siblings: new Recount(rule) };
      memory.set(families, keyId(key), family);
      family.siblings.add(contribution, item);
    },
    judge(item) {
      const key = keyOf(rule.to.table, item);
      const family = families.get(keyId(key));
      if (family) family.judged = true;
      if (matchEntity(rule.to, item)) judge(key, item, family?.siblings);
    },
    finish() {
      for (const { key, siblings, judged } of families.values())
        if (rule.constants && !judged) judge(key, undefined, siblings);
      return fanOutOf(children);
    },
  };
}
