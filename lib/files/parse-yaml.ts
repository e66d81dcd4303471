import { attempt } from 'es-toolkit';
import {
  CST,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  parseDocument,
  type Scalar,
  type YAMLMap,
} from 'yaml';
import { isObject } from '../map/compile/place.js';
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

/** Parses a map written in YAML, and names the cause wherever YAML reads a template as something else. */
export function parseYaml(text: string, file: string): unknown {
  const lineCounter = new LineCounter();
  const fail: Fail = (code, message, offset) => {
    const { line, col } = lineCounter.linePos(offset);
    throw new FanoutError(code, message, { path: `${file}:${line}:${col}` });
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
  const document = parseDocument(text, { prettyErrors: false, uniqueKeys: false });
  const [error] = [...document.errors, ...document.warnings];
  if (pasted) {
    // Such text may be meant, so it is blamed only where the map is no good.
    const [, map] = attempt(() => !error && compileMap(new Converter(text, fail).convert(document.contents)));
    if (!map) fail('file.syntax', ...pasted);
  }
  if (!error) return new Converter(text, fail).convert(document.contents);

  const [offset] = error.pos;
  if (error.code === 'MULTIPLE_DOCS')
    return fail('file.syntax', 'The file must be one YAML document. Remove the "---".', offset);
  const line = text.split('\n')[lineCounter.linePos(offset).line - 1] ?? '';
  const [template] = PLACEHOLDER.exec(line.slice(0, 2000).replace(QUOTED, '')) ?? [];
  if (!template) return fail('file.syntax', `${error.message}.`, offset);
  const message = `YAML reads an unquoted ${template} as an object. Put the whole template in quotes.`;
  return fail('file.unquoted', message, offset);
}

type Fail = (code: string, message: string, offset: number) => never;

/** Turns nodes into plain data. An alias shares its anchor's value, so aliases of aliases cost nothing here. */
class Converter {
  private readonly anchors = new Map<string, unknown>();
  private merged = 0;

  constructor(
    private readonly text: string,
    private readonly fail: Fail,
  ) {}

  convert(node: ParsedNode | null): unknown {
    if (!node) return null;
    const [offset] = node.range;
    if (isAlias(node)) {
      if (this.anchors.has(node.source)) return this.anchors.get(node.source);
      return this.fail('file.syntax', `No anchor ${quote(node.source)} is complete before this alias.`, offset);
    }
    let value: unknown;
    if (isMap(node)) value = this.object(node);
    else if (isSeq(node)) value = node.items.map((element) => this.convert(element));
    else if (isScalar(node)) value = this.scalar(node);
    if (node.anchor) this.anchors.set(node.anchor, value);
    return value;
  }

  private object({ items, range }: YAMLMap.Parsed): unknown {
    const own = new Map<string, unknown>();
    const inherited = new Map<string, unknown>();
    for (const { key, value } of items) {
      if (!isScalar(key)) {
        const message = 'YAML reads this unquoted name as a list or an object. Put it in quotes.';
        return this.fail('file.unquoted', message, key?.range[0] ?? range[0]);
      }
      const [name, offset] = [key.source, key.range[0]];
      if (own.has(name)) this.fail('file.duplicate', `${quote(name)} is given twice. Keep one of the two.`, offset);
      const member = this.convert(value);
      if (name === '<<' && key.type === 'PLAIN') this.merge(member, inherited, offset);
      else own.set(name, member);
    }
    return Object.fromEntries([...inherited, ...own]);
  }

  private merge(sources: unknown, into: Map<string, unknown>, offset: number): void {
    for (const source of [sources].flat()) {
      if (!isObject(source)) this.fail('file.syntax', '"<<" merges only objects.', offset);
      const entries = Object.entries(source);
      this.merged += entries.length + 1;
      if (this.merged > FILE_LIMITS.mapFileBytes / 4)
        this.fail('file.limit', 'The merges make the map too large.', offset);
      for (const [name, value] of entries) if (!into.has(name)) into.set(name, value);
    }
  }

  private scalar({ value, source, type, range: [start, end] }: Scalar.Parsed): unknown {
    if (type !== 'PLAIN') return value;
    if (typeof value === 'number') {
      const refuse = (message: string): never => this.fail('file.number', message, start);
      if (/^[-+]?0\d/.test(source)) refuse(`YAML reads ${source} as the number ${value}. Quote it, or drop the zeros.`);
      return exactNumber(source, refuse);
    }
    const patterns = source === '' ? [CUT_TEXT, LONE_HASH] : typeof value === 'string' ? [CUT_TEXT] : [];
    for (const pattern of patterns) {
      pattern.lastIndex = end;
      const [, lost] = pattern.exec(this.text) ?? [];
      if (!lost) continue;
      const advice = 'Put the whole value in quotes or, for a comment, a space after the "#".';
      this.fail('file.unquoted', `YAML reads an unquoted ${quote(lost)} as a comment. ${advice}`, start);
    }
    return value;
  }
}
