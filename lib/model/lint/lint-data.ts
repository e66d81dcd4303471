import { causesToHold } from '../../engine/rollout/trial.js';
import type { Problem } from '../../map/fanout-error.js';
import { heldReason, heldRemedy } from '../../map/guard.js';
import { formatPath } from '../../map/path.js';
import type { Rule } from '../../map/rule.js';
import { effectsText, lossesIn } from '../../rules/effects.js';
import { type Finding, finding } from '../../rules/finding.js';
import type { RuleMeasurements, Sample } from '../../rules/gauge.js';
import { counted, figure, size, spellKey } from '../../rules/wording.js';
import type { Measurements, PartitionMeasurements } from '../measure.js';
import type { Model } from '../model.js';
import { SHRINK } from './lint-design.js';
import { FEW_ITEMS } from './lint-partitions.js';

/** A partition is skewed from this share of the items, if that is also this many times the mean. */
const SKEW = { share: 0.1, timesMean: 10 };

export function lintData(model: Model, data: Measurements): Finding[] {
  return [
    ...data.problems.map(unreadable),
    ...data.unmatched.map(({ table, ...sample }) =>
      finding(
        'data.no-entity',
        formatPath(['tables', table]),
        `No entity matches ${some(sample)}.`,
        'Add an entity, or mend a key template or the items.',
      ),
    ),
    ...data.oddities.map(({ code, path, what, remedy, ...sample }) =>
      finding(code, path, `${what} in ${some(sample)}.`, remedy),
    ),
    ...(data.unseen ?? []).map(({ place, entity, path }) =>
      finding('data.unseen', place, `No ${entity} in the data holds ${path}.`, 'Check its spelling, or waive this.'),
    ),
    ...data.partitions.flatMap(skew),
    ...exceeded(model, data),
    ...data.rules.flatMap((measured) => {
      const rule = model.map.rules.get(measured.name);
      return rule ? lintRule(rule, measured) : [];
    }),
  ];
}

export const isTooLarge = ({ message }: { message: string }): boolean =>
  message.endsWith("larger than DynamoDB's 400 KB.");

function unreadable(problem: Problem): Finding {
  const { path, message, suggestion = '' } = problem;
  if (isTooLarge(problem)) return finding('item.too-large', path, `${message} ${suggestion}`.trim(), SHRINK);
  return finding(
    'data.unreadable',
    path,
    `${message} ${suggestion}`.trim(),
    'Mend the file, so that all of it is measured.',
  );
}

function some({ count, keys }: Sample): string {
  return `${counted(count, 'item')}${count > keys.length ? ', such as' : ':'} ${keys.map(spellKey).join(', ')}`;
}

function skew({ table, index, items, partitions, largest }: PartitionMeasurements): Finding[] {
  if (items <= FEW_ITEMS || largest.items < items * Math.max(SKEW.share, SKEW.timesMean / partitions)) return [];
  const place = formatPath(['tables', table, ...(index === undefined ? [] : ['indexes', index])]);
  const message = `The data is skewed: ${spellKey(largest.key)} holds ${figure(largest.items)} of ${figure(items)} items (${size(largest.bytes)}), among ${counted(partitions, 'partition')}.`;
  return [finding('data.skew', place, message, 'If its traffic follows its size, spread the key over shards.')];
}

/** The estimates that are upper bounds, and that the data breaks. */
function exceeded({ map, writes }: Model, data: Measurements): Finding[] {
  const compare = (place: string, stated: number | undefined, measured: number | undefined, what: string): Finding[] =>
    stated !== undefined && measured !== undefined && measured > stated
      ? [
          finding(
            'data.estimate',
            place,
            `The map allows for ${figure(stated)} ${what}, and the data has ${figure(measured)}.`,
            'Raise the estimate.',
          ),
        ]
      : [];
  const ofEntities = data.entities.flatMap(({ name, itemsPerPartition, lists }) => {
    const entity = map.entities.get(name);
    const at = (option: string): string => formatPath(['entities', name, option]);
    return [
      ...compare(at('itemsPerPartition'), entity?.itemsPerPartition, itemsPerPartition, 'items in a partition'),
      ...lists.flatMap(({ path, max }) =>
        compare(at('listLengths'), entity?.listLengths.get(path), max, `elements in ${path}`),
      ),
    ];
  });
  const ofPatterns = writes.flatMap(({ place, copies }) =>
    data.rules.flatMap(({ name, fanOut }) =>
      compare(`${place}.copies`, copies.get(name)?.max, fanOut?.max, `copies of one source by ${name}`),
    ),
  );
  return [...ofEntities, ...ofPatterns];
}

function lintRule({ name, place, from }: Rule, measured: RuleMeasurements): Finding[] {
  const { stale, unwritable, removals, held, wouldBeHeld, orphans, tooLarge } = measured;
  const report = (sample: Sample, code: Parameters<typeof finding>[0], what: string, remedy: string): Finding[] =>
    sample.count > 0 ? [finding(code, place, `${what} ${some(sample)}.`, remedy)] : [];
  const removes = removals.count > 0 ? ` It removes values from ${counted(removals.count, 'item')}.` : '';
  const backfill = `its backfill would ${effectsText(measured) || 'write none'} of them`;
  const remedy =
    lossesIn(measured) > 0
      ? `As a new rule, ${backfill}. What it takes cannot be computed again, so make sure that those values are not the application's own.`
      : `If the rule is right, deploy it: ${backfill}.`;
  const approve = `Mend the rule. If it is meant, deploy it and run "fanout approve --rule ${name}".`;
  return [
    ...(held.length > 0 ? [finding('data.held', place, heldReason(held), heldRemedy(held))] : []),
    ...(wouldBeHeld
      ? [finding('data.held', place, `As a new rule it would be held: ${causesToHold(wouldBeHeld)}`, approve)]
      : []),
    ...report(tooLarge, 'item.too-large', 'What the rule writes would go over 400 KB in', SHRINK),
    ...report(
      stale,
      'data.stale',
      'What the rule keeps is stale or missing in',
      held.length > 0 || wouldBeHeld?.doubts.length ? 'First see to what holds the rule.' : remedy + removes,
    ),
    ...report(
      unwritable,
      'data.unwritable',
      'A deployment would make a dead letter of, or never touch,',
      'A view never overwrites an item that lacks its marker: delete those, or give it other keys. "fanout audit --table" names each cause.',
    ),
    ...report(
      orphans,
      'data.orphan',
      `Orphans: the data has no ${from.name} for`,
      "Check the rule's ref and the items' references. A partial export has orphans of its own.",
    ),
  ];
}
