import { type QueueRecord, workerHandler } from '../../../lib/aws/handlers.js';
import type { QueueName } from '../../../lib/engine/contracts/ports.js';
import type { Cloud } from './cloud.js';
import { LambdaFunction } from './lambda-function.js';

interface Delivery {
  readonly body: string;
  receives: number;
}

/** A queue of jobs, with the function that polls it. */
interface Lane {
  readonly lambda: LambdaFunction<QueueRecord>;
  readonly visible: Delivery[];
  busy: number;
}

/** The work queue, that of each store, and the DLQ. Message groups make no difference here. */
export class MemoryQueues {
  readonly lambda: LambdaFunction<QueueRecord>;
  readonly deadLetters: string[] = [];
  /** Deliveries that are delayed, visible or in a worker's hands. */
  depth = 0;
  private downUntil = 0;
  private readonly lanes = new Map<QueueName, Lane>();

  constructor(private readonly cloud: Cloud) {
    this.lambda = new LambdaFunction(cloud, 'worker', workerHandler);
    this.lanes.set('work', { lambda: this.lambda, visible: [], busy: 0 });
  }

  /** The stores' functions are replaced along with the worker. */
  private lane(queue: QueueName): Lane {
    const lambda = (): Lane['lambda'] =>
      new LambdaFunction(this.cloud, 'worker', workerHandler, queue.slice('store:'.length));
    const lane = this.lanes.get(queue) ?? { lambda: lambda(), visible: [], busy: 0 };
    this.lanes.set(queue, lane);
    if (this.lambda.map && lane.lambda.map !== this.lambda.map) lane.lambda.deploy(this.lambda.map);
    return lane;
  }

  send(queue: QueueName, body: string, delaySeconds = 0): void {
    this.cloud.observer.sent?.(queue, body);
    if (queue === 'deadLetters') return void this.deadLetters.push(body);
    for (const wait of this.cloud.weather.deliveries()) {
      this.depth++;
      this.showAfter(queue, delaySeconds * 1000 + wait, { body, receives: 0 });
    }
  }

  get isDown(): boolean {
    return this.cloud.clock.now() < this.downUntil;
  }

  /** For this long, SQS delivers nothing, and takes nothing from a handler or from Lambda. */
  goDown(milliseconds: number): void {
    this.downUntil = this.cloud.clock.now() + milliseconds;
    this.cloud.clock.after(milliseconds, () => {
      for (const [queue, { visible }] of this.lanes) for (const _ of [...visible]) this.poll(queue);
    });
  }

  private showAfter(queue: QueueName, milliseconds: number, delivery: Delivery): void {
    this.cloud.clock.after(milliseconds, () => {
      this.lane(queue).visible.push(delivery);
      this.poll(queue);
    });
  }

  private poll(queue: QueueName): void {
    const lane = this.lane(queue);
    const { workers, maxReceiveCount, visibilitySeconds } = this.cloud.settings;
    const delivery = lane.busy < workers && !this.isDown ? lane.visible.shift() : undefined;
    if (!delivery) return;
    lane.busy++;
    lane.lambda.invoke([{ messageId: 'message', body: delivery.body }], (succeeded) => {
      lane.busy--;
      if (!succeeded && ++delivery.receives < maxReceiveCount) {
        this.showAfter(queue, visibilitySeconds * 1000, delivery);
      } else {
        this.depth--;
        if (!succeeded) this.send('deadLetters', delivery.body);
      }
      this.poll(queue);
    });
  }
}
