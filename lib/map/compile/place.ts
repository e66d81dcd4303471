import { isEqual, mapValues } from 'es-toolkit';
import { z } from 'zod';
import type { Constant } from '../config.js';
import { FanoutError, type Problem, quote, suggest } from '../fanout-error.js';
import { LIMITS } from '../limits.js';
import { formatPath, type Path, type Step } from '../path.js';

export type Schemas = Record<string, z.ZodType>;

export type Options<Shape extends Schemas> = { [Name in keyof Shape]?: z.output<Shape[Name]> };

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
    required: readonly (keyof Shape & string)[] = [],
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
    const present = Object.entries(shape).filter(([name]) => Object.hasOwn(input, name) || required.includes(name));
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

/** The map is plain JSON by now, so any value is a constant. */
export const constant = z.custom<Constant>((input) => input !== undefined).describe('a constant');

export const text = (expected: string): z.ZodString => z.string().min(1).describe(expected);

export const flag = z.boolean().describe('true or false');

export const positive = z.number().positive().describe('a number above 0');

export const notNegative = z.number().nonnegative().describe('a number, 0 or more');

export const wholeNumber = (least: number, most: number): z.ZodInt =>
  z.int().min(least).max(most).describe(`a whole number from ${least} to ${most}`);

export const oneOf = <const Choice extends string>(...choices: Choice[]): z.ZodType<Choice> =>
  z.literal(choices).describe(choices.map((choice) => `'${choice}'`).join(' or '));

export const entryName = z
  .string()
  .min(1)
  .max(LIMITS.nameLength)
  .regex(/^\P{Cc}*$/u)
  .describe(`a name of 1 to ${LIMITS.nameLength} characters, with no control character`);

/** For a schema that leaves the inside of its input to a compiler: the schema of all that the two accept together. */
const WHOLES = new WeakMap<z.ZodType, z.ZodType>();

/** What the JSON Schema shows. Loading never parses with it, since a compiler's own reports say more. */
export const wholeOf = (schema: z.ZodType): z.ZodType => WHOLES.get(schema) ?? schema;

export function withWhole<Schema extends z.ZodType>(schema: Schema, whole: () => z.ZodType): Schema {
  WHOLES.set(schema, z.lazy(whole));
  return schema;
}

/** Left to a compiler of its own, which accepts `whole`. */
export const later = (whole: () => z.ZodType): z.ZodType => withWhole(z.unknown().optional(), whole);

/** The whole of what `Place.options` reads. */
export const objectOf = (shape: Schemas, required: readonly string[] = []): z.ZodType =>
  z.strictObject(
    mapValues(shape, (schema, name) => (required.includes(name) ? wholeOf(schema) : wholeOf(schema).optional())),
  );

/** An object keyed by the user's names, as a Map: `z.record` would drop `__proto__`. */
export const named = (expected: string, entry: z.ZodType): z.ZodType<Map<string, unknown>> =>
  withWhole(
    z
      .custom<Record<string, unknown>>(isObject)
      .transform((input) => new Map(Object.entries(input)))
      .describe(`an object of ${expected}`),
    () => z.record(z.string(), wholeOf(entry)).describe(`an object of ${expected}`),
  );

const scalar = z.union([z.string(), z.number(), z.boolean(), z.null()]);
export const constants = z
  .union([scalar.transform((one) => [one]), z.array(scalar).min(1)])
  .describe('a constant, or a list of constants');
const bound = z.union([z.string(), z.number()]).describe('a number or a string');
export const TESTS = { not: constants, exists: flag, lt: bound, lte: bound, gt: bound, gte: bound };

const namedTests = named(
  'tests',
  later(() => z.union([constants, objectOf(TESTS)])),
);

/** A predicate, for `compilePredicate`. */
export const tests = withWhole(
  z.union([z.string().min(1), namedTests]).describe('an object of tests, or an expression'),
  () => z.union([text('an expression'), wholeOf(namedTests)]),
);
