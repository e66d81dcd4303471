import type { Clock } from '../../../lib/engine/contracts/ports.js';

export interface Timer {
  readonly at: number;
  readonly order: number;
  /** Cleared to cancel the timer. */
  action: (() => void) | undefined;
}

const earlier = (a: Timer, b: Timer): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Time that jumps to the next timer as soon as all code is waiting. Timers that are due together fire in order. */
export class VirtualClock implements Clock {
  private readonly heap: Timer[] = [];
  private started = 0;

  constructor(private time = Date.UTC(2030, 0, 1)) {}

  now(): number {
    return this.time;
  }

  sleep(milliseconds: number): Promise<void> {
    return new Promise((resolve) => void this.after(milliseconds, resolve));
  }

  after(milliseconds: number, action: () => void): Timer {
    const { heap } = this;
    const timer = { at: this.time + Math.max(0, milliseconds), order: this.started++, action };
    let i = heap.length;
    for (; i > 0 && earlier(timer, heap[(i - 1) >> 1] as Timer); i = (i - 1) >> 1)
      heap[i] = heap[(i - 1) >> 1] as Timer;
    heap[i] = timer;
    return timer;
  }

  /** Lets `milliseconds` pass or, by default, runs until no timer is left. Rejects with whatever a timer throws. */
  run(milliseconds = Number.POSITIVE_INFINITY): Promise<void> {
    const end = this.time + milliseconds;
    return new Promise((resolve, reject) => {
      // A tick that is queued from a microtask runs only after every other microtask, so all code is waiting by then.
      const whenAllWait = (): void => process.nextTick(step);
      const step = (): void => {
        try {
          if (this.fireNext(end)) void Promise.resolve().then(whenAllWait);
          else resolve();
        } catch (error) {
          reject(error);
        }
      };
      void Promise.resolve().then(whenAllWait);
    });
  }

  private fireNext(end: number): boolean {
    while (this.heap[0] && this.heap[0].at <= end) {
      const { at, action } = this.pop();
      if (!action) continue;
      this.time = at;
      action();
      return true;
    }
    if (Number.isFinite(end)) this.time = end;
    return false;
  }

  private pop(): Timer {
    const { heap } = this;
    const [first, last] = [heap[0] as Timer, heap.pop() as Timer];
    if (heap.length === 0) return first;
    let i = 0;
    for (let child = 1; child < heap.length; child = 2 * i + 1) {
      if (child + 1 < heap.length && earlier(heap[child + 1] as Timer, heap[child] as Timer)) child++;
      if (!earlier(heap[child] as Timer, last)) break;
      heap[i] = heap[child] as Timer;
      i = child;
    }
    heap[i] = last;
    return first;
  }
}
