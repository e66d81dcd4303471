import type { FanoutMap } from '../../map/fanout-map.js';
import { keyId } from '../../map/key.js';
import { isWriting } from '../../map/rule.js';
import { passesOf } from '../contracts/kind.js';
import type { BackfillStep } from '../contracts/task.js';
import { hasTargets, type Job } from '../contracts/task.js';

/** Groups the jobs that may run as a task group. A retry stays alone, so that one rule's trouble stays its own. */
export function inTaskGroups(map: FanoutMap, jobs: readonly Job[]): Job[][] {
  const writers = [...map.rules.values()].filter(isWriting);
  const idOf = ({ task, stalls, delaySeconds, postponed }: Job): string | undefined => {
    if (stalls !== undefined || postponed) return undefined;
    if (task.kind === 'backfill') return pageOf(map, task as BackfillStep);
    const rule = writers.find(({ name }) => name === task.rule);
    if (!rule || !hasTargets(task)) return undefined;
    const hasPartner = writers.some((other) => other !== rule && other.to === rule.to);
    return hasPartner
      ? JSON.stringify([rule.to.name, delaySeconds, task.targets.map(({ key }) => keyId(key))])
      : undefined;
  };
  const groups = new Map<string | Job, Job[]>();
  for (const job of jobs) {
    const id = idOf(job) ?? job;
    const group = groups.get(id);
    if (group?.every(({ task }) => task.rule !== job.task.rule)) group.push(job);
    else groups.set(group ? job : id, [job]);
  }
  return [...groups.values()];
}

function pageOf(map: FanoutMap, { rule: name, pass, segment, cursor }: BackfillStep): string | undefined {
  const rule = map.rules.get(name);
  const table = rule && passesOf(rule)[pass]?.table;
  return table && JSON.stringify([table.name, segment, cursor && keyId(cursor)]);
}
