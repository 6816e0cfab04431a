import { broker } from "../../catalog/broker.js";
import { Ledger } from "../../ledger/ledger.js";
import type { Labels, Role } from "../../model/metric.js";
import type { Resource } from "../../store/resource.js";
import type { Chart, Step } from "./incident.js";
import { nodeReadings, type FreshColumns } from "./node-lines.js";
import { QueueTraces } from "./queue-traces.js";
import { blankLine, Timeline } from "./timeline.js";

const MAX_ROLE_CHANGES = 20;

export interface Sampling {
  readonly resource: Resource;
  readonly columnsOf: FreshColumns;
  readonly isBroker: boolean;
  readonly nowMs: number;
  /** If two samples are further apart than this, the chart gets a gap between them. */
  readonly staleMs: number;
  readonly maxQueues: number;
}

/** Keeps the last half hour of chart samples of one broker or host in memory, for the status page and for incidents. */
export class Recorder {
  readonly queues = new QueueTraces();
  /** The node's latest changes of role, such as from follower to leader, oldest first. */
  roleChanges: readonly Step[] = [];
  readonly #timeline = new Timeline();
  readonly #lines = new Map<string, Float32Array>();
  #role: Role | undefined;

  record({ resource, columnsOf, isBroker, nowMs, staleMs, maxQueues }: Sampling): void {
    const { latestMs = nowMs } = this.#timeline;
    // If the last sample is old, the process was suspended or the clock jumped. An empty sample keeps the chart from
    // drawing a line across the gap.
    if (nowMs - latestMs > staleMs) this.queues.record([], this.#write(latestMs + 1, new Map()), maxQueues, nowMs);

    const slot = this.#write(nowMs, nodeReadings(resource, isBroker, columnsOf));
    if (!isBroker) return;
    this.queues.record(columnsOf(broker.queueDepth), slot, maxQueues, nowMs, Ledger.of(resource));
    if (this.#role !== undefined && resource.role !== this.#role) {
      const text = `The role changed from ${this.#role} to ${resource.role}`;
      this.roleChanges = [...this.roleChanges.slice(1 - MAX_ROLE_CHANGES), { timeMs: nowMs, kind: "role", text }];
    }
    this.#role = resource.role;
  }

  nodeChart(): Chart {
    return this.#timeline.read(this.#lines);
  }

  queueChart(labels: Labels): Chart {
    return this.#timeline.read(this.queues.linesOf(labels));
  }

  #write(timeMs: number, readings: ReadonlyMap<string, number>): number {
    const slot = this.#timeline.add(timeMs);
    for (const line of readings.keys()) if (!this.#lines.has(line)) this.#lines.set(line, blankLine());
    for (const [line, values] of this.#lines) values[slot] = readings.get(line) ?? NaN;
    return slot;
  }
}
