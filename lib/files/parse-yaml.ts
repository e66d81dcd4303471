import { attempt } from 'es-toolkit';
import {
  CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  Lexer,
  LineCounter,
  Parser,
  parseDocument,
  type Scalar,
  visit,
  type YAMLMap,
} from 'yaml';
import { FanoutError, quote } from '../map/fanout-error.js';
import { compileMap } from '../rules/index.js';
import { exactNumber, pastingFault } from './parse-json.js';
import { FILE_LIMITS } from './read-text.js';

const QUOTED = /'[^']*'|"[^"]*"/g;
const PLACEHOLDER = /\{[^\s{}:,]+(?::-?\d+)*\}/;
/** A comment that is more likely the rest of the value: one word, or one that starts with a placeholder or a digit. */
const CUT_TEXT = /[ \t]*(#(?:[^\s#]\S*(?=[ \t]*$)|\S*\{.*|\d.*))/my;
/** In unquoted text: a fence, a curly quote or an invisible character at its start, or one where YAML needs a space. */
const PASTED = /(?<=^|\n *)(```|~~~|[^\P{Zs} ]|\p{Cf})|^[‘“]|(?<=:|^-)[^\P{Zs} ]|([^\P{Zs} ]|\u200b)(?=#|$|\n)/u;
const CURLY = 'YAML does not take curly quotes for quotes. Type straight ones.';
const LONE_HASH = /[ \t]*(#+)[ \t]*$/my;

/** In a file, and once each is expanded. Without these, a small file could take minutes to read. */
const MOST_ALIASES = { written: 5000, expanded: 100_000 };
const TOO_LARGE = 'The aliases and merges make the map too large.';

/** Parses a map written in YAML, and names the cause wherever YAML reads a template as something else. */
export function parseYaml(text: string, file: string): unknown {
  const lineCounter = new LineCounter();
  const fail: Fail = (code, message, offset) => {
    const at = offset === undefined ? undefined : lineCounter.linePos(offset);
    throw new FanoutError(code, message, { path: at ? `${file}:${at.line}:${at.col}` : file });
  };
  // A first pass counts the lines, and stops at nesting that would take the full parser seconds.
  const parser = new Parser(lineCounter.addNewLine);
  lineCounter.addNewLine(0);
  let inBlockText = false;
  let pasted: [message: string, offset: number] | undefined;
  for (const lexeme of new Lexer().lex(text)) {
    const type = CST.tokenType(lexeme);
    if (type === null && !inBlockText) {
      const at = PASTED.exec(lexeme)?.index;
      const message = at === undefined ? undefined : (pastingFault(lexeme.slice(at)) ?? CURLY);
      if (message) pasted ??= [message, parser.offset + (at ?? 0)];
    }
    if (type === null || type === 'block-scalar-header') inBlockText = type !== null;
    Array.from(parser.next(lexeme));
    if (parser.stack.length > FILE_LIMITS.nesting + 1) {
      fail('file.limit', `The YAML nests deeper than ${FILE_LIMITS.nesting} levels.`, parser.offset - 1);
    }
  }
  // The library's own check for repeated keys takes quadratic time.
  const document = parseDocument(text, { prettyErrors: false, uniqueKeys: false, stringKeys: true, merge: true });
  const [error] = [...document.errors, ...document.warnings];
  if (pasted) {
    // Such text may be meant, so it is blamed only where the map is no good.
    const [, map] = attempt(() => !error && compileMap(toData(document, text, fail)));
    if (!map) fail('file.syntax', ...pasted);
  }
  if (!error) return toData(document, text, fail);

  const [offset] = error.pos;
  if (error.code === 'MULTIPLE_DOCS')
    return fail('file.syntax', 'The file must be one YAML document. Remove the "---".', offset);
  if (error.code === 'NON_STRING_KEY')
    return fail('file.unquoted', 'YAML reads this unquoted name as a list or an object. Put it in quotes.', offset);
  const line = text.split('\n')[lineCounter.linePos(offset).line - 1] ?? '';
  const [template] = PLACEHOLDER.exec(line.slice(0, 2000).replace(QUOTED, '')) ?? [];
  if (!template) return fail('file.syntax', `${error.message}.`, offset);
  const message = `YAML reads an unquoted ${template} as an object. Put the whole template in quotes.`;
  return fail('file.unquoted', message, offset);
}

type Fail = (code: string, message: string, offset?: number) => never;

/** Refuses what YAML would misread in silence. The library then resolves aliases and merges. */
function toData(document: Document, text: string, fail: Fail): unknown {
  const anchorEnds = new Map<string, number>();
  let aliases = 0;
  visit(document, {
    Node(role, node) {
      const [start = 0, end = 0] = node.range ?? [];
      if (node.anchor) anchorEnds.set(node.anchor, end);
      if (isMap(node)) refuseRepeatedNames(node as YAMLMap<Scalar.Parsed>, fail);
      if (isScalar(node) && node.type === 'PLAIN' && role !== 'key') checkUnquoted(node as Scalar.Parsed, text, fail);
      if (!isAlias(node)) return;
      if (++aliases > MOST_ALIASES.written) fail('file.limit', TOO_LARGE);
      if ((anchorEnds.get(node.source) ?? Infinity) > start)
        fail('file.syntax', `No anchor ${quote(node.source)} is complete before this alias.`, start);
    },
  });
  try {
    return document.toJS({ maxAliasCount: MOST_ALIASES.expanded });
  } catch (error) {
    return error instanceof ReferenceError
      ? fail('file.limit', TOO_LARGE)
      : fail('file.syntax', `${(error as Error).message}.`);
  }
}

function refuseRepeatedNames({ items }: YAMLMap<Scalar.Parsed>, fail: Fail): void {
  const names = new Set<string>();
  for (const { source, range } of items.map(({ key }) => key)) {
    if (names.has(source) && source !== '<<')
      fail('file.duplicate', `${quote(source)} is given twice. Keep one of the two.`, range[0]);
    names.add(source);
  }
}

function checkUnquoted({ value, source, range: [start, end] }: Scalar.Parsed, text: string, fail: Fail): void {
  if (typeof value === 'number') {
    const refuse = (message: string): never => fail('file.number', message, start);
    if (/^[-+]?0\d/.test(source)) refuse(`YAML reads ${source} as the number ${value}. Quote it, or drop the zeros.`);
    exactNumber(source, refuse);
  }
  const patterns = source === '' ? [CUT_TEXT, LONE_HASH] : typeof value === 'string' ? [CUT_TEXT] : [];
  for (const pattern of patterns) {
    pattern.lastIndex = end;
    const [, lost] = pattern.exec(text) ?? [];
    if (!lost) continue;
    const advice = 'Put the whole value in quotes or, for a comment, a space after the "#".';
    fail('file.unquoted', `YAML reads an unquoted ${quote(lost)} as a comment. ${advice}`, start);
  }
}
