import { RequestError } from '../../../lib/engine/contracts/cause.js';
import type { Change } from '../../../lib/engine/contracts/change.js';
import { STATE_TABLE } from '../../../lib/engine/state/state-table.js';
import type { FanoutMap } from '../../../lib/map/fanout-map.js';
import type { Dice } from '../cloud/dice.js';
import type { VirtualClock } from '../cloud/virtual-clock.js';
import type { Request, Weather } from '../cloud/weather.js';
import type { Journal } from '../journal.js';

/** How likely each fault is at each opportunity, where it is frequent. */
const FREQUENT = {
  stall: 0.25,
  /** A stall of a handler whose map has been replaced. */
  'lingering handler': 0.7,
  throttle: 0.1,
  'lost reply': 0.1,
  'late landing': 0.15,
  crash: 0.04,
  'abandoned handler': 0.1,
  'partial result': 0.2,
  'index lag': 0.9,
  'repeated message': 0.3,
  'late message': 0.3,
  'repeated batch': 0.2,
};

type Fault = keyof typeof FREQUENT;

const SPOTS = [
  'get',
  'get state',
  'query',
  'query state',
  'write',
  'write state',
  'putState',
  'transact',
  'send',
] as const;

/** A frequent fault. Aimed at one kind of request it strikes half of them, and holds one window open while all else is quick. */
export type Aim = readonly [fault: Fault, spot?: (typeof SPOTS)[number] | 'writeStore' | 'scan'];

/** The longest stall and the longest index lag, in paces. A pace is the usual time between the application's writes. */
export const LONGEST_STALL = 14;
export const LONGEST_LAG = 8;

const THROTTLED = new RequestError('throttled', 'The request was throttled.');
const CONFLICT = new RequestError('conflict', 'Another transaction is under way.');
const TIMED_OUT = new RequestError('unavailable', 'The request timed out.');

/** Each run has its own few faults at its own rates, which reaches more corners than all of them at once. */
export class Faults implements Weather {
  /** No faults, and requests take no time. */
  calm = false;
  /** Every request of these kinds fails, until the time. */
  outage: { readonly of: readonly Request['name'][]; readonly until: number } | undefined;
  newestMap: FanoutMap | undefined;
  private readonly rates = new Map<string, number>();
  /** Faults must end: at these rates, repeated work would breed faster than it is done. */
  private left = 80;
  private readonly latency: number;
  private readonly longestWindow: number;

  constructor(
    private readonly clock: VirtualClock,
    private readonly dice: Dice,
    private readonly journal: Journal,
    private readonly pace: number,
    aims: readonly Aim[] = [[dice.pick(['stall', 'stall', 'late landing', 'lost reply'] as const), dice.pick(SPOTS)]],
  ) {
    const share = dice.pick([0.1, 0.25, 0.5]);
    for (const [fault, rate] of dice.some(Object.entries(FREQUENT), share))
      this.rates.set(fault, rate * dice.pick([0.1, 0.3, 1]));
    for (const [fault, spot] of dice.some(aims, 0.75))
      this.rates.set(spot ? fault + spot : fault, spot ? 0.5 : FREQUENT[fault]);
    this.latency = pace * dice.pick([0.02, 0.02, 0.1, 0.4]);
    this.longestWindow = pace * dice.pick([0.1, 0.1, 1, 4]);
  }

  carry<T>(request: Request, effect: () => T): Promise<T> {
    const { clock, journal } = this;
    const { from, name } = request;
    journal.request(request);
    if (from.role === 'command') return Promise.resolve().then(effect);
    const spot = request.table === STATE_TABLE && name !== 'putState' && name !== 'transact' ? `${name} state` : name;
    const strikes = (fault: Fault): boolean => this.strikes(fault, `${from.name} ${spot}`, spot);
    const down = !this.calm && this.outage && clock.now() < this.outage.until && this.outage.of.includes(name);
    const refused = down || strikes('throttle');
    const late = !refused && strikes('late landing');
    const stalled = late || strikes('stall') || (from.map !== this.newestMap && strikes('lingering handler'));
    // A request may stall on its way there or on its way back.
    const stall = stalled ? this.stall() : 0;
    const there = this.trip() + (late || this.dice.chance(0.6) ? stall : 0);
    const back = this.trip() + (there < stall ? stall : 0);
    if (strikes('crash')) clock.after(0, () => from.crash());
    else if (strikes('abandoned handler')) from.abandon();

    return new Promise((resolve, reject) => {
      const reply = (wait: number, settle: () => void): unknown => clock.after(wait, () => from.dead || settle());
      const fail = (wait: number, error: unknown): unknown => reply(wait, () => reject(error));
      if (refused) return fail(there, name === 'transact' ? CONFLICT : THROTTLED);
      if (late) fail(this.trip(), TIMED_OUT);
      return clock.after(there, () => {
        try {
          const result = effect();
          journal.landed(request, result);
          if (strikes('lost reply')) fail(back, TIMED_OUT);
          else reply(back, () => resolve(result));
        } catch (error) {
          if (!(error instanceof RequestError)) throw error;
          fail(back, error);
        }
      });
    });
  }

  portion(size: number): number {
    return this.strikes('partial result') ? this.dice.between(0, Math.min(size - 1, 2)) : size;
  }

  indexLag(): number {
    return this.strikes('index lag') ? this.dice.fraction() * LONGEST_LAG * this.pace : 0;
  }

  deliveries(): number[] {
    const first = this.strikes('late message') ? this.stall() : this.trip();
    return this.strikes('repeated message') ? [first, this.stall()] : [first];
  }

  window(): number {
    return this.dice.fraction() * this.longestWindow;
  }

  repeats(changes: readonly Change[]): boolean {
    return this.strikes('repeated batch', `from record ${changes[0]?.sequence}`);
  }

  private strikes(fault: Fault, detail?: string, spot = ''): boolean {
    const rate = this.rates.get(fault + spot) ?? this.rates.get(fault) ?? 0;
    const struck = !this.calm && this.dice.chance(rate) && this.left-- > 0;
    if (struck) this.journal.note('fault', fault, detail);
    return struck;
  }

  private trip(): number {
    return this.calm ? 0 : this.dice.fraction() * this.latency;
  }

  private stall(): number {
    return this.dice.fraction() * this.dice.pick([3, 6, LONGEST_STALL - 1]) * this.pace;
  }
}
