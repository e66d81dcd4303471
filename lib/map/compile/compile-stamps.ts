/** An entity's `onWrite`: the stamps that go with every write of the service to one of its items. */

import { stampForm } from '../config.js';
import type { Stamp, Table } from '../entity.js';
import { type Problem, quote } from '../fanout-error.js';
import { existenceOf, formatNode, touches } from '../graph-node.js';
import { keyAttributes } from '../key.js';
import { outputsOf, type RuleOutput } from '../outputs.js';
import { isWriting, type Rule } from '../rule.js';
import type { Place } from './place.js';
import { compileTarget } from './rule-parts.js';

const MOST_STAMPS = 8;

export function compileStamps(
  given: ReadonlyMap<string, unknown> = new Map(),
  table: Table | undefined,
  place: Place,
): Stamp[] {
  if (given.size > MOST_STAMPS) place.report('limit', `This sets at most ${MOST_STAMPS} attributes.`, 'Name fewer.');
  const stamps = new Map<string, Stamp>();
  for (const [target, input] of given) {
    const at = place.at(target);
    const [path, form] = [compileTarget(target, table, at), at.read(stampForm, input)];
    if (!path || !form || !table) continue;
    const [attribute, type] = [String(path[0]), form === 'iso' ? 'S' : 'N'] as const;
    const key = [...table.indexes.values()].flatMap(keyAttributes).find(({ name }) => name === attribute);
    if (path.length > 1)
      at.report('target', 'This must be a top-level attribute.', "Write ['odd.name'] for a name with a dot.");
    else if (attribute === table.ttl)
      at.report('target', "This is the table's ttl, so every item written would expire.", 'Choose another name.');
    else if (key && key.type !== type)
      at.report('key-type', `This is an index key of type ${key.type}.`, `'${form}' gives type ${type}.`);
    else if (stamps.has(attribute)) at.report('overlap', `${quote(attribute)} is named twice.`, 'Keep one of the two.');
    else stamps.set(attribute, { attribute, form, type });
  }
  return [...stamps.values()];
}

export const stampsOf = (rule: Rule): readonly Stamp[] => (isWriting(rule) ? rule.to.onWrite : []);

/** A stamp changes with whatever makes the rule write. A cascade that takes a whole item leaves nothing to stamp. */
export function stampOutputs(rule: Rule): RuleOutput[] {
  if (!isWriting(rule)) return [];
  const inputs = rule.outputs.flatMap((output) =>
    output.cascade && touches(output, existenceOf(rule.to)) ? [] : output.inputs,
  );
  return rule.to.onWrite.map(({ attribute }) => ({ rule, entity: rule.to, path: [attribute], inputs }));
}

/** A rule would put its own value back after every write of another, for ever. */
export function checkStamps(rules: readonly Rule[]): Problem[] {
  return rules
    .flatMap(outputsOf)
    .filter(({ entity, path, cascade }) => !cascade && entity.onWrite.some(({ attribute }) => attribute === path[0]))
    .map((output) => ({
      code: 'map.overlap',
      path: output.rule.place,
      message: `It writes ${formatNode(output)}, which the entity's onWrite sets.`,
      suggestion: 'Write another attribute, or take this one out of onWrite.',
    }));
}
