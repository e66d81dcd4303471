import { chunk, uniq } from 'es-toolkit';
import { z } from 'zod';
import type { Item, Key } from '../../map/attribute-value.js';
import type { Table } from '../../map/entity.js';
import { isKeyOf, keyOf } from '../../map/key.js';
import type { Rule } from '../../map/rule.js';
import { type Context, outOfTime } from '../contracts/context.js';
import { FIELD, type Pass, passesOf, type SystemTask, scannedBy } from '../contracts/kind.js';
import { reaches } from '../engine.js';
import { queueAfresh } from '../jobs/outbox.js';
import { readDocument, updateDocument } from '../state/documents.js';
import { pauses, readPause } from '../state/pause.js';
import { readRuleStates } from '../state/rule-state.js';
import { STATE_TABLE, stateKey } from '../state/state-table.js';
import { AUDIT_BOOKMARK } from '../state/stored-shapes.js';

/** Items that a scheduled audit found wrong, to be looked at again once live work has had its time. */
interface Recheck {
  readonly kind: 'recheck';
  readonly rule: string;
  readonly pass: number;
  readonly keys: readonly Key[];
  /** The audit could not reach their store, so this is the first look. */
  readonly unseen?: boolean | undefined;
}

/** Keeps a recheck within one message, however long its keys. */
const KEYS_PER_RECHECK = 50;

/** Looks at the next `sample` items of each table. Each run goes on where the last stopped, and so in time sees all. */
export async function sampleTables(context: Context, sample: number): Promise<void> {
  const [states, pause] = [await readRuleStates(context), await readPause(context)];
  // Only a rule that should be right by now can drift.
  const rules = [...context.map.rules.values()].filter(({ name, mode, fingerprint, transient }) => {
    if (transient) return false;
    const state = states.get(name);
    return (
      mode === 'write' && !pauses(pause, name) && state?.fingerprint === fingerprint && state.backfill.status === 'done'
    );
  });
  for (const table of new Set(rules.flatMap(passesOf).map((pass) => pass.table))) {
    const bookmark = stateKey('audit', table === STATE_TABLE ? 'state' : `table#${table.name}`);
    let { cursor } = (await readDocument(context, AUDIT_BOOKMARK, bookmark)) ?? {};
    if (cursor && !isKeyOf(table, cursor)) cursor = undefined;
    for (let left = sample; left > 0 && !outOfTime(context); ) {
      const limit = Math.min(left, context.tuning.batch);
      const page = await context.store.scan({ table, segment: 0, segments: 1, cursor, limit });
      for (const rule of rules) await queueSuspects(context, rule, table, page.items);
      cursor = page.cursor;
      left = cursor ? left - page.items.length : 0;
    }
    await updateDocument(context, AUDIT_BOOKMARK, bookmark, () => ({ cursor }));
  }
}

async function queueSuspects(context: Context, rule: Rule, table: Table, items: readonly Item[]): Promise<void> {
  for (const [position, pass] of passesOf(rule).entries()) {
    if (pass.table !== table) continue;
    const unseen = !reaches(context, rule) || undefined;
    const { looked, wrong, unfinished } = unseen
      ? { looked: 0, wrong: items.filter(pass.target).map((item) => keyOf(table, item)), unfinished: [] }
      : await findWrong(context, pass, items);
    context.telemetry.record('Audited', looked, rule.name);
    const rechecks = chunk([...wrong, ...unfinished], KEYS_PER_RECHECK).map(
      (keys): Recheck => ({ kind: 'recheck', rule: rule.name, pass: position, keys, unseen }),
    );
    const delaySeconds = unseen ? 0 : context.tuning.auditGraceSeconds;
    const jobs = rechecks.map((task) => ({ task, delaySeconds }));
    await queueAfresh(context, jobs);
  }
}

/** What is still wrong is drift. It is reported and left, so that its cause can be found. */
export const RECHECK: SystemTask<Recheck> = {
  name: 'recheck',
  fields: { rule: z.string(), pass: FIELD.count, keys: z.array(FIELD.key), unseen: FIELD.flag },
  run: recheck,
};

async function recheck(context: Context, task: Recheck): Promise<void> {
  const rule = context.map.rules.get(task.rule);
  const pass = rule && passesOf(rule)[task.pass];
  if (!rule || !pass) return;
  if (!reaches(context, rule)) return queueAfresh(context, [{ task }]);
  const found = await context.store.getAll(pass.table, task.keys);
  const items = task.keys.map(found).filter((item) => item !== undefined);
  if (task.unseen) return queueSuspects(context, rule, pass.table, items);
  const { wrong } = await findWrong(context, pass, items);
  if (wrong.length > 0)
    context.telemetry.log('error', 'The audit found drift', { rule: rule.name, pass: pass.name, keys: wrong });
  context.telemetry.record('Drift', wrong.length, rule.name);
}

async function findWrong(
  context: Context,
  pass: Pass,
  items: readonly Item[],
): Promise<{ looked: number; wrong: Key[]; unfinished: Key[] }> {
  const scanned = scannedBy(pass, items);
  const plans = await pass.inspect(context, scanned);
  const wrong = uniq(
    scanned.filter((_, i) => plans[i]?.stale.length || plans[i]?.dependents?.length).map(({ item }) => item),
  );
  const unfinished = scanned.filter(({ item }, i) => plans[i]?.partial && !wrong.includes(item));
  return {
    looked: scanned.length - unfinished.length,
    wrong: wrong.map((item) => keyOf(pass.table, item)),
    unfinished: unfinished.map(({ item }) => keyOf(pass.table, item)),
  };
}
