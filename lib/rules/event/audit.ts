import { isChosen } from '../../engine/requests/send.js';
import type { Item } from '../../map/attribute-value.js';
import { formatPath, readPath } from '../../map/path.js';
import type { Answer, Question } from '../audit.js';
import type { EventRule } from './compile.js';

export const explain = (rule: EventRule, { item }: Question): Answer => ({ notes: notesOn(rule, item) });

function notesOn(rule: EventRule, item: Item | undefined): string[] {
  if (!item) return ['An event is sent if it is created.'];
  if (!isChosen(rule, item))
    return ["It is outside the rule's where, or soft-deleted. An event is sent when that ends."];
  const { watched, included } = rule;
  const changes = watched ? watched.map((path) => `${formatPath(path)} changes`) : ['it changes'];
  const lacking = [...(watched ?? []), ...included].filter((path) => !readPath(item, path)).map(formatPath);
  return [
    `An event is sent when ${new Intl.ListFormat('en', { type: 'disjunction' }).format([...changes, 'it goes'])}.`,
    ...(lacking.length > 0 ? [`It has no ${[...new Set(lacking)].join(', ')}.`] : []),
  ];
}
