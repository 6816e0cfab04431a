import { REQUEST_LIMITS, type Payload } from "../formats/payload.js";
import type { Plan } from "../formats/plan.js";
import { toProblem } from "../model/errors.js";
import type { Pool } from "../runtime/pool.js";
import type { Change } from "../store/resource.js";
import type { Position } from "./backlog/queue.js";
import { encodingGroupsOf, exportersOf, type EncodingGroup } from "./encoding-groups.js";
import type { Exporter } from "./exporter.js";
import { planRequests } from "./plan-requests.js";
import type { Selection } from "./selection.js";

/**
 * Up to this many series, encoding and compressing blocks the event loop for only a few milliseconds, so no worker is
 * used.
 */
const INLINE_SERIES = REQUEST_LIMITS.points;
/** How many requests a worker is given in one message, since each message costs both threads a wake-up. */
const REQUESTS_AT_ONCE = 5;
/**
 * One more worker thread is used for every this many series that wait to be encoded. That many series are tens of
 * milliseconds of work, and a worker costs 14 MiB.
 */
const SERIES_A_WORKER = 200_000;

/** Encodes collected series and log records, once for each distinct encoding, and hands them to the exporters. */
export class Publisher {
  #seriesOnWorkers = 0;

  constructor(
    private readonly pool: Pick<Pool, "run" | "size">,
    private readonly exporters: () => readonly Exporter[],
  ) {}

  /** Exports the new samples and stale markers of the targets that were collected together. Never rejects. */
  async publish(changes: readonly Change[]): Promise<void> {
    const groups = encodingGroupsOf(exportersOf(this.exporters(), "metrics"));
    // Exporters of deltas go first, so that no other exporter has points that `hadDeltasSince` reports as not enqueued.
    for (const deltas of [true, false]) {
      const wanted = groups.filter(({ codec }) => (codec.deltas ?? false) === deltas);
      if (wanted.length > 0) await Promise.all(wanted.map((group) => this.#publishTo(group, changes)));
    }
  }

  /** Where the backlog of each exporter that sends deltas ends now, by the exporter's name. */
  deltaPositions(): Record<string, Position> {
    const exporters = exportersOf(this.exporters(), "metrics").filter(({ connection }) => connection.codec.deltas);
    return Object.fromEntries(exporters.map((exporter) => [exporter.name, exporter.backlogEnd()]));
  }

  /** Whether the gateway's previous run enqueued points of a resource after `deltaPositions` had returned `positions`. */
  hadDeltasSince(positions: Record<string, Position>, resourceKey: string): boolean {
    return this.exporters().some(
      (exporter) =>
        Object.hasOwn(positions, exporter.name) && exporter.hadEnqueuedSince(positions[exporter.name]!, resourceKey),
    );
  }

  /** Sends one ExportLogsServiceRequest. `protobuf` is not used after the call returns. */
  publishLogs(stream: string, protobuf: Buffer, records: number): Promise<void> {
    for (const group of encodingGroupsOf(exportersOf(this.exporters(), "logs"))) {
      const { codec } = group;
      try {
        const payloads = [...codec.fromOtlp(protobuf, records, "logs")];
        const batch = { signal: "logs", streams: [`${stream}/logs`], format: codec.format, payloads } as const;
        for (const exporter of group.exporters) exporter.enqueue(batch);
      } catch (error) {
        lose(group, records, error);
      }
    }
    return Promise.resolve();
  }

  async #publishTo(group: EncodingGroup, changes: readonly Change[]): Promise<void> {
    const selected = changes.map((change) => group.selector.select(change, group.codec.deltas ?? false));
    const batches = [
      ...groupedIntoRequests(selected.map(({ earlier }) => earlier)),
      ...groupedIntoRequests(selected.map(({ current }) => current)),
      // Prometheus refuses a whole request over one late point, so points with their own timestamps go in separate
      // requests.
      ...selected.flatMap(({ stamped }) => groupedIntoRequests([stamped])),
    ];
    for (const selections of batches) {
      const payloads = await this.#encode(group, selections);
      const streams = selections.map(({ resource, stamped }) => (stamped ? `${resource.key}/stamped` : resource.key));
      const batch = { signal: "metrics", streams, format: group.codec.format, payloads } as const;
      for (const exporter of group.exporters) exporter.enqueue(batch);
    }
  }

  async #encode(group: EncodingGroup, selections: readonly Selection[]): Promise<Payload[]> {
    const { codec } = group;
    const series = seriesIn(selections);
    let plans: Plan[];
    try {
      plans = planRequests(selections, codec);
      if (series <= INLINE_SERIES || !codec.workerTask) return codec.encode({ plans, options: codec.options });
    } catch (error) {
      if (selections.length === 1) return lose(group, series, error);
      // Each resource is encoded alone now, so that a fault in one does not lose the others.
      return (await Promise.all(selections.map((selection) => this.#encode(group, [selection])))).flat();
    }
    const size = Math.min(REQUESTS_AT_ONCE, Math.ceil(plans.length / this.pool.size));
    const chunks = Array.from({ length: Math.ceil(plans.length / size) }, (_, index) =>
      plans.slice(index * size, (index + 1) * size),
    );
    return (await Promise.all(chunks.map((chunk) => this.#onWorker(group, chunk)))).flat();
  }

  async #onWorker(group: EncodingGroup, plans: Plan[]): Promise<Payload[]> {
    const { workerTask, options } = group.codec;
    const series = seriesIn(plans);
    const shares = (this.#seriesOnWorkers += series) / SERIES_A_WORKER;
    try {
      // A worker's result stays reachable until the next full garbage collection, so the payloads are moved out of it.
      return (await this.pool.run<Payload[]>(workerTask!, { plans, options }, shares)).splice(0);
    } catch (error) {
      return lose(group, series, error);
    } finally {
      this.#seriesOnWorkers -= series;
    }
  }
}

/**
 * Groups resources with few series so that each group fits in one request. A resource with more series than fit in a
 * request is a group of its own.
 */
function groupedIntoRequests(selections: readonly Selection[]): Selection[][] {
  const groups: Selection[][] = [];
  let room = 0;
  for (const selection of selections) {
    if (selection.series === 0) continue;
    if (selection.series > room) {
      groups.push([]);
      room = REQUEST_LIMITS.points;
    }
    groups.at(-1)!.push(selection);
    room -= selection.series;
  }
  return groups;
}

function lose({ exporters }: EncodingGroup, points: number, error: unknown): [] {
  const message = `the points could not be encoded: ${toProblem(error).message}`;
  for (const exporter of exporters) exporter.drop("encoding_failed", points, { message });
  return [];
}

function seriesIn(parts: readonly { series: number }[]): number {
  return parts.reduce((sum, { series }) => sum + series, 0);
}
