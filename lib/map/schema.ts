/**
 * What a map's options are declared with. One declaration gives an option's validation, its part of the JSON Schema and,
 * through `ConfigOf`, its type. The comment above it is what the editor shows, and the built declarations keep
 * it only where the shape is not spread into one of another file.
 *
 * A schema's input type is what users write,
 * and its output type is what the compiler gets. Its description finishes the sentence "Expected …" in an error.
 */

import { isPlainObject, mapValues } from 'es-toolkit';
import { z } from 'zod';
import type { Constant } from './attribute-value.js';
import { LIMITS } from './limits.js';

export type Named<T> = Readonly<Record<string, T>>;

/** An object's options, by name. */
export type Schemas = Record<string, z.ZodType>;

/** The options as a compiler gets them. One that is missing or wrong is `undefined`. */
export type Options<Shape extends Schemas> = { [Option in keyof Shape]?: z.output<Shape[Option]> };

/** The options as users write them. `Name` is the type of those declared with `nameOf`. */
export type ConfigOf<Shape, Name = string> = {
  readonly [Option in keyof Shape as Shape[Option] extends IsRequired ? Option : never]: InputOf<Shape[Option], Name>;
} & {
  readonly [Option in keyof Shape as Shape[Option] extends IsRequired ? never : Option]?: InputOf<Shape[Option], Name>;
};

type InputOf<Schema, Name> = Schema extends IsName
  ? Name
  : Schema extends HasShape<infer Shape>
    ? ConfigOf<Shape, Name>
    : z.input<Schema>;

/** These three mark a schema for `ConfigOf`, and exist only in the type checker. */
export type IsRequired = { readonly '~required': true };
export type IsName = { readonly '~name': true };
export type HasShape<Shape> = { readonly '~shape': Shape };

/** For a schema that leaves the inside of its input to a compiler: the schema of all that the two accept together. */
const WHOLES = new WeakMap<z.ZodType, z.ZodType>();
const REQUIRED = new WeakSet<z.ZodType>();

/** What the JSON Schema shows. Loading never parses with it, since a compiler's own reports say more. */
export const wholeOf = <Input>(schema: z.ZodType<unknown, Input>): z.ZodType<unknown, Input> =>
  (WHOLES.get(schema) ?? schema) as z.ZodType<unknown, Input>;

/** Loading checks `outside`, and a compiler checks the rest of `whole`. */
export function withWhole<Output, Input>(
  outside: z.ZodType<Output>,
  whole: () => z.ZodType<unknown, Input>,
): z.ZodType<Output, Input> {
  WHOLES.set(
    outside,
    z.lazy(() => wholeOf(whole())),
  );
  return outside as z.ZodType<Output, Input>;
}

/** Left to a compiler of its own, which accepts `whole`. */
export const later = <Input>(whole: () => z.ZodType<unknown, Input>): z.ZodType<unknown, Input> =>
  withWhole(z.unknown().optional(), whole);

/** Options are optional unless they are declared with this. */
export function required<Schema extends z.ZodType>(schema: Schema): Schema & IsRequired {
  const marked = schema.clone();
  WHOLES.set(marked, wholeOf(schema));
  REQUIRED.add(marked);
  return marked as Schema & IsRequired;
}

export const isRequired = (schema: z.ZodType): boolean => REQUIRED.has(schema);

/** An object, which its compiler reads with `Place.options`. */
export function objectOf<Shape extends Schemas>(shape: Shape): z.ZodType<unknown, ConfigOf<Shape>> & HasShape<Shape> {
  const whole = (schema: z.ZodType): z.ZodType => (isRequired(schema) ? wholeOf(schema) : wholeOf(schema).optional());
  return later(() => z.strictObject(mapValues(shape, whole))) as never;
}

/** Any of several forms, which a compiler tells apart. */
export const either = <Forms extends z.ZodType[]>(...forms: Forms): z.ZodType<unknown, z.input<Forms[number]>> =>
  later(() => z.union(forms.map(wholeOf))) as never;

/** An object keyed by the user's names, as a Map: `z.record` would drop `__proto__`. */
export const named = <Input>(
  expected: string,
  entry: z.ZodType<unknown, Input>,
): z.ZodType<Map<string, unknown>, Named<Input>> =>
  withWhole(
    z
      .custom<object>(isPlainObject)
      .transform((input) => new Map(Object.entries(input)))
      .describe(`an object of ${expected}`),
    () => z.record(z.string(), wholeOf(entry)).describe(`an object of ${expected}`),
  );

/** Unlike `z.array`, its type also takes a list that is written `as const`. */
export const listOf = <Output, Input>(
  entry: z.ZodType<Output, Input>,
  ...checks: z.core.$ZodCheck<Output[]>[]
): z.ZodType<Output[], readonly Input[]> => z.array(entry).check(...checks);

/** The map is plain JSON by now, so any value is a constant. */
export const constant = z.custom<Constant>((input) => input !== undefined).describe('a constant');

export const text = (expected: string): z.ZodString => z.string().min(1).describe(expected);

/** Text that `readText` reads, which knows how YAML misreads a template. */
export const anyText = (expected: string): z.ZodType<unknown, string> => later(() => text(expected));

/** The name of an entity or a table, which the editor checks against those in the map. */
export const nameOf = (what: string): z.ZodString & IsName => text(`${what}'s name`) as z.ZodString & IsName;

export const flag = z.boolean().describe('true or false');

export const positive = z.number().positive().describe('a number above 0');

export const notNegative = z.number().nonnegative().describe('a number, 0 or more');

export const wholeNumber = (least: number, most: number): z.ZodInt =>
  z.int().min(least).max(most).describe(`a whole number from ${least} to ${most}`);

export const oneOf = <const Choice extends string>(...choices: Choice[]): z.ZodLiteral<Choice> =>
  z.literal(choices).describe(choices.map((choice) => `'${choice}'`).join(' or '));

export const entryName = z
  .string()
  .min(1)
  .max(LIMITS.nameLength)
  .regex(/^\P{Cc}*$/u)
  .describe(`a name of 1 to ${LIMITS.nameLength} characters, with no control character`);
