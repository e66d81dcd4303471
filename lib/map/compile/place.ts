import { isEqual } from 'es-toolkit';
import type { z } from 'zod';
import { FanoutError, type Problem, quote, suggest } from '../fanout-error.js';
import { formatPath, type Path, type Step } from '../path.js';
import { isRequired, type Options, type Schemas } from '../schema.js';

/** A place in the map. Problems are reported at it, and compiling goes on, so that the user gets them all at once. */
export class Place {
  constructor(
    readonly problems: Problem[] = [],
    private readonly path: Path = [],
    /** What compiles, but cannot mean what its author took it for. */
    readonly misreadings: Problem[] = [],
  ) {}

  at(...steps: Step[]): Place {
    return new Place(this.problems, [...this.path, ...steps], this.misreadings);
  }

  toString(): string {
    return formatPath(this.path) || 'the map';
  }

  report(code: string, message: string, suggestion: string): undefined {
    this.problems.push({ code: `map.${code}`, path: String(this), message, suggestion });
  }

  /** As `report`, for a user's map. One that an earlier release stored must still open, so there it is let through. */
  reportMisreading(code: string, message: string, suggestion: string): void {
    const problem = { code: `map.${code}`, path: String(this), message, suggestion };
    if (!this.misreadings.some((known) => isEqual(known, problem))) this.misreadings.push(problem);
  }

  /** Runs `compile`, and drops its result if it reported anything: checks on half a rule would only mislead. */
  whole<T>(compile: () => T | undefined): T | undefined {
    const before = this.problems.length;
    const result = compile();
    return this.problems.length === before ? result : undefined;
  }

  parse<T>(parser: (text: string) => T, text: string): T | undefined {
    try {
      return parser(text);
    } catch (error) {
      if (!(error instanceof FanoutError)) throw error;
      this.problems.push({ code: error.code, path: String(this), message: error.message });
      return undefined;
    }
  }

  /** Checks a value against a schema whose description says what is expected. */
  read<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> | undefined {
    const result = schema.safeParse(input);
    if (result.success) return result.data;
    const expected = `Expected ${schema.description}.`;
    if (input === undefined) return this.report('missing-option', 'This is required.', expected);
    return this.report('wrong-type', `${describe(input)} is not valid here.`, expected);
  }

  /** Reads an object's options one by one, so that a bad one hides nothing about the others. */
  options<Shape extends Schemas>(
    input: unknown,
    shape: Shape,
    advise: (option: string) => string | undefined = () => undefined,
  ): Options<Shape> {
    const known = Object.keys(shape);
    if (!isObject(input)) {
      this.report(
        'wrong-type',
        `${describe(input)} is not valid here.`,
        `Expected an object with ${known.join(', ')}.`,
      );
      return {};
    }
    for (const name of Object.keys(input).filter((given) => !known.includes(given))) {
      const advice = advise(name) ?? suggest(name, known);
      this.at(name).report('unknown-option', `There is no option ${quote(name)}.`, advice);
    }
    const present = Object.entries(shape).filter(([name, schema]) => Object.hasOwn(input, name) || isRequired(schema));
    const values = present.map(([name, schema]) => [name, this.at(name).read(schema, input[name])]);
    return Object.fromEntries(values);
  }

  /** Looks up a declared name. One that is declared but broken has had its report already. */
  lookUp<T>(kind: string, declared: ReadonlyMap<string, T | undefined>, name: string | undefined): T | undefined {
    if (name === undefined || declared.has(name)) return name === undefined ? undefined : declared.get(name);
    return this.report(`unknown-${kind}`, `There is no ${kind} ${quote(name)}.`, suggest(name, declared.keys()));
  }
}

export function isObject(input: unknown): input is Record<string, unknown> {
  return typeof input === 'object' && input !== null && !Array.isArray(input);
}

function describe(input: unknown): string {
  if (typeof input === 'string') return quote(input);
  if (Array.isArray(input)) return input.length === 0 ? 'An empty list' : 'This list';
  return isObject(input) ? 'This object' : String(input);
}
