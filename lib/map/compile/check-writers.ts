import type { Entity } from '../entity.js';
import { type Problem, quote } from '../fanout-error.js';
import { formatNode, isExistence } from '../graph-node.js';
import { keyAttributes } from '../key.js';
import { OutputIndex, outputsOf, owns } from '../outputs.js';
import { ANY_ELEMENT, formatPath } from '../path.js';
import { isWriting, type Rule, type WritingRule } from '../rule.js';

const MAX_EXPRESSION_BYTES = 4096;

/** Two writers of one attribute would overwrite each other for ever. */
export function checkWriters(rules: readonly Rule[]): Problem[] {
  const problems: Problem[] = [];
  const written = new OutputIndex();
  for (const rule of rules.filter(isWriting)) {
    const report = (code: string, message: string, suggestion: string): void => {
      problems.push({ code: `map.${code}`, path: rule.place, message, suggestion });
    };
    const ownerOf = (entity: Entity): Rule | undefined => rules.find((other) => other !== rule && owns(other, entity));

    // Rules that create their own items can share an entity: each item's marker says whose it is.
    const marks = owns(rule, rule.to);
    const owner = marks ? undefined : ownerOf(rule.to);
    if (owner) {
      report(
        'overlap',
        `${rule.to.name} belongs to ${owner.place}, and only views may write it.`,
        `Write ${owner.from.name} instead, and add the field to the ${owner.kind}.`,
      );
      continue;
    }
    const sourceOwner = ownerOf(rule.from);
    if (sourceOwner && rule.outputs.some(({ cascade }) => cascade)) {
      report(
        'conflict',
        `${rule.from.name} is a ${sourceOwner.kind}: an item of it that is removed comes back, and deleted copies would not.`,
        "Use onDelete: 'clear' or { set }.",
      );
    }
    const undoer = rule.outputs.some(({ creates }) => creates) && rules.find((other) => undoes(other, rule.to));
    if (undoer) {
      report(
        'overlap',
        `It brings back a ${rule.to.name} that is deleted, and ${undoer.place} deletes them, or what belongs to them.`,
        'Remove create, or write to an entity of its own.',
      );
    }
    if (conditionBytes(rule) > MAX_EXPRESSION_BYTES) {
      report(
        'limit',
        "The rule reads more paths than DynamoDB's 4 KB condition can hold.",
        'Split the rule, or copy a whole map.',
      );
    }

    const outputs = marks ? [] : outputsOf(rule).filter(({ cascade, creates }) => !cascade && !creates);
    for (const output of outputs) {
      const rival = written.touching(output).find(({ removes }) => !(removes && output.removes));
      if (rival)
        report(
          'overlap',
          `It writes ${formatNode(output)}, and ${rival.rule.place} writes ${formatNode(rival)}.`,
          'Give each rule its own attribute.',
        );
    }
    for (const output of outputs) written.add(output);
  }
  return problems;
}

/** Whether the rule cascades from or to the entity's items, or sets when they expire. */
function undoes({ from, outputs }: Rule, of: Entity): boolean {
  return outputs.some((output) =>
    output.cascade
      ? from === of || (output.entity === of && isExistence(output))
      : output.entity === of && output.path[0] === of.table.ttl,
  );
}

/** At worst each path is absent, and each has a parent of its own that must be a map. */
function conditionBytes({ toInputs }: WritingRule): number {
  const clause = (steps: number): number => 'attribute_not_exists() AND '.length + steps * '#123.'.length;
  const parents = new Set(toInputs.filter((path) => path.length > 1).map((path) => JSON.stringify(path.slice(0, -1))));
  const longest = Math.max(1, ...toInputs.map((path) => path.length));
  return toInputs.reduce((bytes, path) => bytes + clause(path.length), clause(1) + parents.size * clause(longest));
}

/** DynamoDB refuses an item whose index key has the wrong type, so every such write would be a dead letter. */
export function checkIndexKeys(rules: readonly Rule[]): Problem[] {
  return rules.flatMap(outputsOf).flatMap(({ rule, entity, path, samples }) => {
    const key = [...entity.table.indexes.values()].flatMap(keyAttributes).find(({ name }) => name === path[0]);
    if (!key || !samples || path.includes(ANY_ELEMENT)) return [];
    const wrong = (path.length > 1 ? [{ M: {} }] : samples).filter((given) => !(key.type in given || 'NULL' in given));
    return wrong.map((given) => ({
      code: 'map.key-type',
      path: rule.place,
      message: `${quote(key.name)} is an index key of type ${key.type}, and writing ${formatPath(path)} gives it type ${Object.keys(given).join()}.`,
      suggestion: 'A template gives text, an aggregate a number, and a path keeps the type of what it reads.',
    }));
  });
}
