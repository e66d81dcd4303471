import type { Key } from '../../map/attribute-value.js';
import type { CopyRule } from '../../map/fanout-map.js';
import { distinctKeys, keyAttributes, keyId } from '../../map/key.js';
import { matchEntity, matchKey } from '../../map/match-key.js';
import type { Path } from '../../map/path.js';
import { affects, type Change, lacksImage, lastImage } from '../change.js';
import type { Target } from '../task.js';
import { liveCopy, neededSources } from './references.js';

/** The sources that appeared, went, or changed in something that the rule reads. */
export function walkTargets(rule: CopyRule, changes: readonly Change[]): Target[] {
  const targets = new Map<string, Target>();
  for (const change of rule.self ? [] : changes) {
    if (!affects(change, rule.fromInputs) || !matchKey(rule.from, change.key)) continue;
    const { key, before, after, event } = change;
    const was = before ? matchEntity(rule.from, before) : event !== 'INSERT';
    const is = after ? matchEntity(rule.from, after) : event !== 'REMOVE';
    if (!was && !is) continue;
    // Without the old image, only a REMOVE shows that anything went.
    const went = !is && (before !== undefined || event === 'REMOVE') && rule.onDelete.action !== 'keep';
    targets.set(keyId(key), { key, goneAt: went ? change.at : targets.get(keyId(key))?.goneAt });
  }
  return [...targets.values()];
}

/** The copies that appeared, went, or changed in something that their plan reads. The service's own writes are among them. */
export function checkTargets(rule: CopyRule, changes: readonly Change[]): Target[] {
  const targets = new Map<string, Target>();
  const inputs = [...rule.toInputs, ...(rule.self ? rule.fromInputs : []), ...indexKeysOf(rule)];
  for (const change of changes) {
    if (!affects(change, inputs) || !matchKey(rule.to, change.key)) continue;
    const { key, before, after } = change;
    const blind = lacksImage(change);
    const id = keyId(key);
    const earlier = targets.get(id);
    if (!earlier && !blind && !liveCopy(rule, before) && !liveCopy(rule, after)) continue;

    // The union over every record: comparing only the first image with the last would lose A→B→A.
    const [had, has] = rule.find.by === 'links' ? [neededSources(rule, before), neededSources(rule, after)] : [[], []];
    const link = union(earlier?.link, without(has, had));
    const unlink = union(earlier?.unlink, without(had, has));
    const relink = earlier?.relink || (blind && rule.find.by === 'links') || undefined;
    // A new link must be followed by a fresh observation.
    const image = link || relink ? undefined : lastImage(change);
    const writtenAt = rule.onDelete.action === 'delete' ? (earlier?.writtenAt ?? change.at) : undefined;
    targets.set(id, { key, link, unlink, relink, writtenAt, image });
  }
  return [...targets.values()];
}

/** A copy that moves within the index can slip past both passes of a walk, so a move gets a check of its own. */
function indexKeysOf({ find }: CopyRule): Path[] {
  return find.by !== 'links' && find.index ? keyAttributes(find.index).map(({ name }) => [name]) : [];
}

function without(keys: readonly Key[], others: readonly Key[]): Key[] {
  const ids = new Set(others.map(keyId));
  return keys.filter((key) => !ids.has(keyId(key)));
}

function union(a: readonly Key[] | undefined, b: readonly Key[]): readonly Key[] | undefined {
  return b.length === 0 ? a : distinctKeys([...(a ?? []), ...b]);
}
