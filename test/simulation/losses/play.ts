/** A run for the second judge: wrong maps, approvals and rollbacks among the application's writes, and `undo` at the end. */

import { isEqual } from 'es-toolkit';
import { STATE_TABLE } from '../../../lib/engine/state/state-table.js';
import type { Item } from '../../../lib/map/attribute-value.js';
import type { FanoutMap } from '../../../lib/map/fanout-map.js';
import { undo } from '../../../lib/ops/undo/undo.js';
import { Cloud, DEPLOYED } from '../cloud/cloud.js';
import { Dice } from '../cloud/dice.js';
import { type Counts, type Detail, Journal } from '../journal.js';
import { Operator } from '../operator.js';
import { History } from '../oracle/history.js';
import { type Deployed, LossJudge } from '../oracle/judge-losses.js';
import { idOf, show, text } from '../oracle/values.js';
import type { Violation } from '../oracle/violation.js';
import { Faults, LONGEST_STALL } from '../world/faults.js';
import { generateSettings } from '../world/generate-settings.js';
import type { Release } from '../world/map-generator.js';
import { Shopkeeper } from './application.js';
import { type Choice, changed, RULES, releaseOf } from './maps.js';

/** What is known of one definition of a rule, for as long as it stays in the map. */
interface Definition {
  readonly rule: Record<string, unknown>;
  readonly fingerprint: string;
  readonly written: Set<string>;
  rolledOut?: boolean;
  letThrough?: boolean;
  mayTakeMany?: boolean;
}

export class LossRun {
  readonly journal: Journal;
  readonly history = new History(false);
  private readonly dice: Dice;
  private readonly pace: number;
  private readonly cloud: Cloud;
  private readonly faults: Faults;
  private readonly operator: Operator;
  private readonly application: Shopkeeper;
  private readonly judge = new LossJudge();
  private readonly deployments = new Map<FanoutMap, Deployed>();
  private readonly everDeployed = new Set<string>();
  /** The items whose records may not have been handled yet. */
  private readonly recent = new Set<string>();
  private readonly everDefined = new Map<Definition, string>();
  private definitions = new Map<string, Definition>();

  constructor(seed: number, counts: Counts, detail?: Detail) {
    const dice = new Dice(seed);
    this.dice = dice;
    this.pace = dice.pick([200, 500, 2000]);
    const settings = { ...generateSettings(dice, this.pace, {}), maxItemBytes: DEPLOYED.maxItemBytes };
    this.cloud = new Cloud(releaseOf(new Map()).map, settings, dice);
    const { cloud, pace } = this;
    this.journal = new Journal(cloud.clock, counts, detail);
    this.faults = new Faults(cloud.clock, dice, this.journal, pace);
    cloud.weather = this.faults;
    const quietSeconds = settings.timeoutSeconds.worker + (LONGEST_STALL * pace) / 1000;
    cloud.rollout = { backfill: 'automatic', quietSeconds };
    this.operator = new Operator(cloud, this.faults, this.history, this.journal, 10 * pace);
    this.operator.approvesAll = false;
    this.application = new Shopkeeper(cloud, dice, dice.pick([2, 3, 3, 4, 4, 16]));
  }

  /** @throws Violation */
  async play(): Promise<void> {
    const { dice, operator, cloud } = this;
    for (const item of this.application.first()) {
      cloud.database.seed('app', item);
      this.judge.applicationWrote({ key: item, after: item }, true);
      this.journal.tell(() => `item: ${show({ M: item })}`);
    }
    this.watch();
    const choices: Choice[] = [new Map()];
    for (let left = dice.between(1, 4); left > 0; left--) {
      const [current, earlier] = [choices.at(-1) as Choice, choices.at(-2)];
      choices.push(earlier && dice.chance(0.3) ? earlier : changed(dice, current));
      await this.deploy(releaseOf(choices.at(-1) as Choice), choices.length > 2);
      await this.write(dice.between(0, 2));
      if (dice.chance(0.8)) await operator.untilAdopted();
      if (dice.chance(0.6)) await this.rest();
      for (const name of dice.chance(0.6) ? await operator.approveWhatIsHeld() : [])
        (this.definitions.get(name) as Definition).mayTakeMany = true;
      await this.write(dice.between(1, 5));
      if (dice.chance(0.6)) await this.rest();
      if (dice.chance(0.1)) await this.undo(dice.pick([...this.everDeployed]));
    }
    await this.rest();
    operator.replay();
    await this.rest();
    await this.deploy(releaseOf(new Map()), false);
    await this.rest();
    await this.verdict();
  }

  private async rest(): Promise<void> {
    await this.operator.rest();
    if (this.cloud.queues.deadLetters.length === 0) this.recent.clear();
  }

  private watch(): void {
    const { cloud, journal, judge, dice } = this;
    cloud.observer.logged = (_level, message) =>
      message.includes('fanout approve') && journal.count('service', 'word of a hold');
    cloud.observer.measured = (metric) => metric === 'Losses' && journal.count('service', 'write with a loss');
    cloud.observer.changed = (table, change, writer) => {
      if (table === STATE_TABLE) return text(change.key.pk) === 'rules' ? this.noteRollouts() : undefined;
      const { key, before, after } = change;
      journal.tell(() => `${writer?.name ?? 'application'}: ${idOf(key)} ${after ? show({ M: after }) : 'deleted'}`);
      if (writer?.name === 'operator') return;
      if (writer) {
        try {
          return judge.serviceWrote(change, this.deployments.get(writer.map) as Deployed);
        } catch (violation) {
          return journal.fail(violation as Violation);
        }
      }
      // Only a put of a new item shares no object with the old one.
      judge.applicationWrote(change, !before || !after || before.PK !== after.PK);
      this.recent.add(idOf(key));
      for (const { written } of this.definitions.values()) written.add(idOf(key));
    };
    const [carry, meddling] = [this.faults.carry.bind(this.faults), dice.pick([0, 0.3])];
    this.faults.carry = (request, effect) => {
      const deleted = request.writes?.find(({ action, table }) => action === 'delete' && table.name === 'app');
      if (deleted && dice.chance(meddling)) this.application.addTo(deleted.key);
      return carry(request, effect);
    };
  }

  private noteRollouts(): void {
    const states = this.operator.states();
    // The handlers of a replaced map may still end its trials and backfills.
    for (const [definition, name] of this.everDefined) {
      const state = states.get(name);
      definition.mayTakeMany ||= state?.rollout?.trial === 'passed' && state.rollout.findings?.sampled === true;
      const trial = state?.rollout?.trial ?? 'passed';
      definition.letThrough ||=
        state?.fingerprint === definition.fingerprint && (trial === 'passed' || trial === 'approved');
      definition.rolledOut ||=
        state?.fingerprint === definition.fingerprint && !state.removed && state.backfill.status === 'done';
    }
  }

  private async deploy(release: Release, amidWrites: boolean): Promise<void> {
    const { config, map } = release;
    const rules: Record<string, object> = { ...config.copies, ...config.views, ...config.aggregates };
    const definitions = new Map(
      Array.from(map.rules, ([name, { fingerprint }]) => {
        const before = this.definitions.get(name);
        this.everDeployed.add(name);
        const fresh = { rule: { ...rules[name] }, fingerprint, written: new Set(this.recent) };
        return [name, before?.fingerprint === fingerprint ? before : fresh] as [string, Definition];
      }),
    );
    this.definitions = definitions;
    for (const [name, definition] of definitions) this.everDefined.set(definition, name);
    this.noteRollouts();
    this.deployments.set(map, {
      keeperOf: (item, attribute) => [...definitions].find(([, { rule }]) => keeps(rule, item, attribute))?.[0],
      isLetThrough: (rule) => definitions.get(rule)?.letThrough === true,
      isRolledOut: (rule) => definitions.get(rule)?.rolledOut === true,
      mayTakeMany: (rule) => definitions.get(rule)?.mayTakeMany === true,
      writtenUnder: (rule) => definitions.get(rule)?.written ?? new Set(),
    });
    this.journal.tell(() => `rules: ${JSON.stringify(rules)}`);
    await this.operator.deploy(release, this.dice.chance(0.5), () =>
      this.write(amidWrites ? this.dice.between(0, 1) : 0),
    );
  }

  private async write(count: number): Promise<void> {
    const wait = (): Promise<void> =>
      this.cloud.clock.run(this.dice.fraction() * this.dice.pick([0.2, 2, 4]) * this.pace);
    for (let i = 0; i < count; i++) {
      this.journal.count('application', await this.application.act(wait));
      await wait();
    }
  }

  private async undo(rule: string | undefined): Promise<{ restored: number; skipped: string }> {
    let skipped = '';
    const onSkipped = async (saved: object): Promise<void> => {
      skipped += JSON.stringify(saved);
    };
    if (rule === undefined) return { restored: 0, skipped };
    this.journal.note('operator', 'undo', rule);
    const context = this.cloud.command(this.operator.map);
    this.faults.calm = true;
    // The clock runs for the write rate's sake, and until the command has ended.
    const undoing = undo(context, { rule, onSkipped }).catch((error) => {
      if (error.code === 'command.unknown-rule') return { restored: 0 };
      throw error;
    });
    const [{ restored }] = await Promise.all([undoing, this.cloud.clock.run()]);
    this.faults.calm = false;
    return { restored, skipped };
  }

  private async verdict(): Promise<void> {
    let skipped = '';
    // What one rule deleted may hold a value that another replaced.
    for (let restored = 1; restored > 0; ) {
      [restored, skipped] = [0, ''];
      for (const rule of RULES.filter((name) => this.everDeployed.has(name))) {
        const result = await this.undo(rule);
        restored += result.restored;
        skipped += result.skipped;
      }
      if (restored > 0) this.journal.count('operator', 'undo that restored something');
    }
    if (this.judge.judge(this.cloud.database.table('app').all(), skipped) > 0)
      this.journal.count('operator', 'run in which undo could only list a value');
  }
}

/** Whether it is the rule's ordinary work to write this attribute of this item. */
function keeps(rule: Record<string, unknown>, item: Item, attribute: string): boolean {
  const entity = { PROFILE: 'User', ORDER: 'Order', CARD: 'Card' }[text(item.SK)?.split('#')[0] ?? ''];
  const isFrozen = isEqual(rule.while, { stage: { not: text(item.stage) } });
  return rule.to === entity && !isFrozen && (rule.field === attribute || attribute in Object(rule.fields));
}
