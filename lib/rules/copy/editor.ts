import type { IndexFindConfig } from '../../map/compile/compile-find.js';
import type { Checked, CheckedFields, CheckedName, CheckedPredicate, CheckedValues } from '../../map/editor/options.js';
import type { CheckedPath, CheckedTemplate, Scope } from '../../map/editor/paths.js';
import type {
  EachScope,
  IndexName,
  ItemOf,
  ItemScope,
  KeyScope,
  Option,
  Placeholder,
  Reaching,
  SourceScope,
} from '../../map/editor/scopes.js';
import type { CopyConfig } from './config.js';

type FromKey<Map, Rule> = KeyScope<Placeholder<Map, Option<Rule, 'from'>> | '@shard'>;

interface FindChecks<Map, Rule, Find> {
  readonly index: CheckedName<IndexName<Map, Option<Rule, 'to'>>, Option<Find, 'index'>>;
  readonly partition: CheckedTemplate<FromKey<Map, Rule>, Option<Find, 'partition'>>;
  readonly sortPrefix: CheckedTemplate<FromKey<Map, Rule>, Option<Find, 'sortPrefix'>>;
}

/** What the names in a copy can mean. */
export interface CopyChecks<Map, Rule, Copy extends Scope = ItemScope<Map, Option<Rule, 'to'>, Rule>> {
  readonly each: CheckedPath<Copy, Option<Rule, 'each'>>;
  readonly ref: CheckedValues<EachScope<Copy, Rule>, Option<Rule, 'ref'>, Placeholder<Map, Option<Rule, 'from'>>>;
  readonly fields: CheckedFields<
    Reaching<SourceScope<Map, Rule>, { $: Copy }>,
    Option<Rule, 'fields'>,
    'each' extends keyof Rule ? unknown : ItemOf<Map, Option<Rule, 'to'>>
  >;
  readonly while: CheckedPredicate<Copy, Option<Rule, 'while'>>;
  readonly cascadeWhen: CheckedPredicate<SourceScope<Map, Rule>, Option<Rule, 'cascadeWhen'>>;
  readonly find:
    | Extract<CopyConfig['find'], string>
    | Checked<IndexFindConfig, Option<Rule, 'find'>, FindChecks<Map, Rule, Option<Rule, 'find'>>>;
}
