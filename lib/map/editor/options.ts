/** The types that a kind's `editor.ts` is made from. Each takes an option as it is given, and gives what may stand there. */

import type { EntityConfig } from '../config.js';
import type { PredicateConfig, ValueConfig } from '../value-config.js';
import type { CheckedPath, CheckedTemplate, Literal, MemberNames, Scope } from './paths.js';
import type { IndexesOf, IndexName, ItemScope, KeyAttributes, NamesOf, Option, TableKeyAttributes } from './scopes.js';

/** `Plain`, with the types in `Checks` for the options that are given. Any other option keeps its plain type. */
export type Checked<Plain, Given, Checks> = {
  [Name in keyof Plain]: Name extends keyof Checks & NamesOf<Given>
    ? [Plain[Name]] extends [undefined]
      ? Plain[Name]
      : Checks[Name]
    : Plain[Name];
};

export type CheckedPaths<In extends Scope, Given> = Given extends readonly unknown[]
  ? readonly CheckedPath<In, Given[number]>[]
  : readonly string[];

/** An object with only these names. The compiler refuses any other, and offers the nearest. */
type Keyed<Names, Value> = { readonly [Name in Names & string]?: Value };

type Test = Extract<PredicateConfig, object>[string];

export type CheckedPredicate<In extends Scope, Given> = Given extends object
  ? Keyed<CheckedPath<In, NamesOf<Given>> | MemberNames<In['item']>, Test>
  : PredicateConfig;

interface ValueChecks<In extends Scope, Given> {
  readonly value: CheckedText<In, Option<Given, 'value'>>;
  readonly map: CheckedFields<In, Option<Given, 'map'>>;
  readonly when: CheckedPredicate<In, Option<Given, 'when'>>;
}

type CheckedText<In extends Scope, Text> = Text extends `${string}{${string}`
  ? CheckedTemplate<In, Text>
  : CheckedPath<In, Text>;

type LongValue = Exclude<ValueConfig, string>;

export type CheckedValue<In extends Scope, Given> = Given extends string
  ? CheckedText<In, Given>
  : Given extends object
    ? Checked<LongValue, Given, ValueChecks<In, Given>>
    : Given extends undefined
      ? never
      : ValueConfig;

/** Values under the names in `Names`. */
export type CheckedValues<In extends Scope, Given, Names> = Given extends object
  ? { readonly [Name in Names & string]?: CheckedValue<In, Name extends keyof Given ? Given[Name] : null> }
  : Keyed<Names, ValueConfig>;

/** A rule may write any path, so the attributes of `Target` are only offered. */
export type CheckedFields<In extends Scope, Given, Target = unknown> = CheckedValues<
  In,
  Given,
  NamesOf<Given> | MemberNames<Target>
>;

export type Offered<Target> = MemberNames<Target> | (string & {});

/** One of `Names`, unless only the running program knows which it is. */
export type CheckedName<Names, Given> = Given extends Literal<Given> ? Names : string;

interface EntityChecks<Map, Name, Given> {
  readonly key: Keyed<TableKeyAttributes<Map, Name>, string>;
  readonly deletedWhen: CheckedPredicate<ItemScope<Map, Name>, Option<Given, 'deletedWhen'>>;
  readonly indexes: {
    readonly [Index in IndexName<Map, Name>]?: Keyed<KeyAttributes<Option<IndexesOf<Map, Name>, Index>>, string>;
  };
}

export type CheckedEntities<Map, TableName extends string, Given = Option<Map, 'entities'>> = {
  readonly [Name in keyof Given]: Checked<EntityConfig<TableName>, Given[Name], EntityChecks<Map, Name, Given[Name]>>;
};
