/** Values and predicates as users write them. */

import { z } from 'zod';
import {
  anyText,
  type ConfigOf,
  constant,
  either,
  flag,
  later,
  listOf,
  type Named,
  named,
  objectOf,
  required,
  type Schemas,
  text,
  withWhole,
} from './schema.js';

const scalar = z.union([z.string(), z.number(), z.boolean(), z.null()]);
const bound = z.union([z.string(), z.number()]).describe('a number or a string');

export const constants = z
  .union([scalar.transform((one) => [one]), listOf(scalar, z.minLength(1))])
  .describe('a constant, or a list of constants');

export const TESTS = { not: constants, exists: flag, lt: bound, lte: bound, gt: bound, gte: bound };

const test = either(constants, objectOf(TESTS));
const namedTests = named('tests', test);

/** An expression, such as `userId != ownerId`, or paths with tests, all of which must hold. */
export type PredicateConfig = string | Named<z.input<typeof test>>;

/** A predicate, for `compilePredicate`. */
export const tests: z.ZodType<string | Map<string, unknown>, PredicateConfig> = withWhole(
  z.union([z.string().min(1), namedTests]).describe('an object of tests, or an expression'),
  () => either(text('an expression'), namedTests),
);

/** A value, for `compileValue`. */
export const anyValue: z.ZodType<unknown, ValueConfig> = later(
  () =>
    either(
      text('a path or a template'),
      ...Object.values<Schemas>(FORMS).map((form) => objectOf({ ...form, ...WHEN })),
    ) as never,
);

/** The longer forms of a value, each under the option that chooses it. */
export const FORMS = {
  literal: { literal: required(constant) },
  expr: {
    /** An expression, such as `price * quantity`. */
    expr: required(text('an expression, in quotes')),
    default: constant,
  },
  map: {
    /** A map that the rule writes and removes whole. */
    map: required(named('names with their values', anyValue)),
  },
  value: { value: required(anyText('a path or a template')), default: constant },
};

const WHEN = {
  /** Where this fails, the value is missing, whatever its default. */
  when: tests,
};

interface LiteralValue extends ConfigOf<typeof FORMS.literal & typeof WHEN> {}
interface ExpressionValue extends ConfigOf<typeof FORMS.expr & typeof WHEN> {}
interface MapValue extends ConfigOf<typeof FORMS.map & typeof WHEN> {}
interface TextValue extends ConfigOf<typeof FORMS.value & typeof WHEN> {}

/** A path (`avatar.url`) or a template (`{name} ({plan})`), or one of the longer forms. */
export type ValueConfig = string | LiteralValue | TextValue | ExpressionValue | MapValue;

/** A rule's `ref`, for `compileRef`. */
export const anyRef = named('placeholders with their values', anyValue);
