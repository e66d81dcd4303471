import type { Entity } from '../../map/entity.js';
import type { FanoutMap } from '../../map/fanout-map.js';
import { owns } from '../../map/outputs.js';
import { isWriting, type Rule } from '../../map/rule.js';
import { modelOf } from '../../rules/kind.js';
import type { Drawing } from '../../rules/model.js';
import { spellTemplate } from '../../rules/wording.js';
import { oneLine } from '../init/format-literal.js';
import { sourcesOf } from '../layouts.js';

/** What both formats draw. Ids are ours, so that no name ever becomes syntax. */
export interface Diagram {
  readonly boxes: readonly Box[];
  readonly arrows: readonly Arrow[];
}

export interface Box {
  readonly id: string;
  readonly name: string;
  /** Only where the map has several. */
  readonly table: string | undefined;
  readonly keys: readonly { readonly attribute: string; readonly template: string }[];
  /** An `owned` entity's items are a rule's. A `rule` that writes no entity has a box for its arrows to end at. */
  readonly shows: 'entity' | 'owned' | 'rule';
}

export interface Arrow extends Required<Drawing> {
  readonly from: string;
  readonly to: string;
  readonly kind: string;
  readonly name: string;
}

export function diagramOf(map: FanoutMap): Diagram {
  const entities = [...map.entities.values()];
  const rules = [...map.rules.values()];
  const idOf = (entity: Entity): string => `e${entities.indexOf(entity)}`;
  const endOf = (rule: Rule): string => (isWriting(rule) ? idOf(rule.to) : `r${rules.indexOf(rule)}`);
  const ofEntity = (entity: Entity): Box => ({
    id: idOf(entity),
    name: entity.name,
    table: map.tables.size > 1 ? entity.table.name : undefined,
    keys: entity.key.map((template) => ({ attribute: template.attribute.name, template: spellTemplate(template) })),
    shows: rules.some((rule) => owns(rule, entity)) ? 'owned' : 'entity',
  });
  const ofRule = (rule: Rule): Box[] =>
    isWriting(rule) ? [] : [{ id: endOf(rule), name: rule.name, table: undefined, keys: [], shows: 'rule' }];
  return {
    boxes: [...entities.map(ofEntity), ...rules.flatMap(ofRule)],
    arrows: rules.flatMap((rule) => sourcesOf(rule).map((source) => arrowOf(rule, idOf(source), endOf(rule)))),
  };
}

function arrowOf(rule: Rule, from: string, to: string): Arrow {
  const { kind, name, mode } = rule;
  const drawing: Drawing = modelOf(rule).drawing?.(rule) ?? { detail: kind, caption: kind };
  const { detail, caption = `${kind} of ${detail}`, line = 'plain', upwards = false } = drawing;
  const note = mode === 'observe' ? ' (observe)' : '';
  return { from, to, kind, name, detail: detail + note, caption: caption + note, line, upwards };
}

const ARROWS = { plain: '-->', thick: '==>', dashed: '-.->', dotted: '-.->' };

export function toMermaid({ boxes, arrows }: Diagram): string {
  const tables = [...new Set(boxes.map(({ table }) => table))].flatMap((table, i) => {
    const lines = boxes.filter((box) => box.table === table).map(node);
    return table === undefined
      ? lines
      : [`subgraph t${i}[${label(table)}]`, ...lines.map((line) => `  ${line}`), 'end'];
  });
  const edges = arrows.map(
    ({ from, to, line, name, caption }) => `${from} ${ARROWS[line]}|${label(name, caption)}| ${to}`,
  );
  return ['flowchart LR', ...tables, ...edges].join('\n  ');
}

function node({ id, name, keys, shows }: Box): string {
  const text = label(name, ...keys.map(({ template }) => template));
  return id + { entity: `[${text}]`, owned: `[[${text}]]`, rule: `([${text}])` }[shows];
}

const label = (...lines: string[]): string => `"${lines.map(escapeText).join('<br/>')}"`;

/** Mermaid reads HTML, Markdown, directives and even "direction LR" inside quotes, so only what is known to be inert stays. */
function escapeText(text: string): string {
  const unsafe = /[^\p{L}\p{N} #{},.…-]|(?<=direction) |^[ #-]|(?<=^\d+)\./gu;
  // It finds a formula's $$ and an icon's fa:fa- even when they are escaped, so an invisible word joiner breaks them.
  return oneLine(text)
    .replace(/\$(?=\$)|:(?=fa-)/g, '$&\u2060')
    .replace(unsafe, (character) => `#${character.codePointAt(0)};`);
}
