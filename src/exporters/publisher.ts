import { bufferOf } from "../bytes/words.js";
import { filterMetrics } from "../formats/otlp/read/filter.js";
import { REQUEST_LIMITS, type Payload, type Signal } from "../formats/payload.js";
import type { Plan } from "../formats/plan.js";
import { toProblem } from "../model/errors.js";
import type { Pool } from "../runtime/pool.js";
import type { Change } from "../store/resource.js";
import type { Exporter } from "./exporter.js";
import { planRequests } from "./plan-requests.js";
import type { Codec } from "./protocol.js";
import type { Selection, Selector } from "./selection.js";

/** Up to here, encoding and compressing holds the event loop for a few milliseconds, and needs no worker. */
const INLINE_SERIES = REQUEST_LIMITS.points;
/** How many requests a worker is given in one message, since each message costs both threads a wake-up. */
const REQUESTS_AT_ONCE = 5;
/** What one worker gets to itself. It is tens of milliseconds of work, and another worker would cost 14 MiB. */
const SERIES_A_WORKER = 200_000;

/** Exporters that get the same bytes. */
interface Audience {
  readonly codec: Codec;
  readonly selector: Selector;
  readonly exporters: Exporter[];
}

/** Encodes what there is to send once for every distinct encoding, and hands it to the exporters. */
export class Publisher {
  #seriesOnWorkers = 0;

  constructor(
    private readonly pool: Pick<Pool, "run" | "size">,
    private readonly exporters: () => readonly Exporter[],
  ) {}

  /** Takes the changes that fell due together, each of another resource. Never rejects. */
  async publish(changes: readonly Change[]): Promise<void> {
    await Promise.all(audiencesOf(this.#takers("metrics")).map((audience) => this.#publishTo(audience, changes)));
  }

  /** Sends one ExportLogsServiceRequest. `protobuf` is not used after the call returns. */
  publishLogs(stream: string, protobuf: Buffer, records: number): Promise<void> {
    return Promise.resolve(forward(this.#takers("logs"), "logs", [`${stream}/logs`], protobuf, records));
  }

  /**
   * Puts one valid ExportMetricsServiceRequest in the backlog of every exporter. Returns false, and takes nothing, if
   * none keeps up and older data would have to give way. Requests that share one of their `streams` keep their order.
   */
  publishReceived(streams: readonly string[], protobuf: Buffer, points: number): boolean {
    const exporters = this.#takers("metrics");
    if (exporters.length > 0 && exporters.every((exporter) => exporter.isFull(protobuf.length))) return false;
    forward(exporters, "metrics", streams, protobuf, points);
    return true;
  }

  #takers(signal: Signal): Exporter[] {
    return this.exporters().filter(({ config, connection }) => connection[signal] && config.signals.includes(signal));
  }

  async #publishTo(audience: Audience, changes: readonly Change[]): Promise<void> {
    const selected = changes.map((change) => audience.selector.select(change, audience.codec.deltas ?? false));
    const batches = [
      ...sharing(selected.map(({ earlier }) => earlier)),
      ...sharing(selected.map(({ current }) => current)),
      // Prometheus refuses a whole request over one late point, so points with their own times take no others along.
      ...selected.flatMap(({ stamped }) => sharing([stamped])),
    ];
    for (const selections of batches) {
      const payloads = await this.#encode(audience, selections);
      const streams = selections.map(({ resource, stamped }) => (stamped ? `${resource.key}/stamped` : resource.key));
      const batch = { signal: "metrics", streams, format: audience.codec.format, payloads } as const;
      for (const exporter of audience.exporters) exporter.enqueue(batch);
    }
  }

  async #encode(audience: Audience, selections: readonly Selection[]): Promise<Payload[]> {
    const { codec } = audience;
    const series = seriesIn(selections);
    let plans: Plan[];
    try {
      plans = planRequests(selections, codec);
      if (series <= INLINE_SERIES || !codec.workerTask) return codec.encode({ plans, options: codec.options });
    } catch (error) {
      if (selections.length === 1) return lose(audience, series, error);
      // One resource must not cost those that were to share its request.
      return (await Promise.all(selections.map((selection) => this.#encode(audience, [selection])))).flat();
    }
    const size = Math.min(REQUESTS_AT_ONCE, Math.ceil(plans.length / this.pool.size));
    const groups = Array.from({ length: Math.ceil(plans.length / size) }, (_, index) =>
      plans.slice(index * size, (index + 1) * size),
    );
    return (await Promise.all(groups.map((group) => this.#onWorker(audience, group)))).flat();
  }

  async #onWorker(audience: Audience, plans: Plan[]): Promise<Payload[]> {
    const { workerTask, options } = audience.codec;
    const series = seriesIn(plans);
    const shares = (this.#seriesOnWorkers += series) / SERIES_A_WORKER;
    try {
      // A task's result stays reachable until the next full garbage collection, so the bodies are taken out of it.
      return (await this.pool.run<Payload[]>(workerTask!, { plans, options }, shares)).splice(0);
    } catch (error) {
      return lose(audience, series, error);
    } finally {
      this.#seriesOnWorkers -= series;
    }
  }
}

function audiencesOf(exporters: readonly Exporter[]): Audience[] {
  const audiences = new Map<string, Audience>();
  for (const exporter of exporters) {
    const { codec } = exporter.connection;
    const { selector } = exporter;
    const key = exporters.length > 1 ? JSON.stringify([codec.format, codec.options, selector.key]) : "";
    if (!audiences.has(key)) audiences.set(key, { codec, selector, exporters: [] });
    audiences.get(key)!.exporters.push(exporter);
  }
  return [...audiences.values()];
}

/** Groups small selections, as many as one request takes. A large one stays alone. */
function sharing(selections: readonly Selection[]): Selection[][] {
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

function forward(
  exporters: readonly Exporter[],
  signal: Signal,
  streams: readonly string[],
  protobuf: Buffer,
  points: number,
): void {
  for (const audience of audiencesOf(exporters)) {
    const { codec, selector } = audience;
    try {
      const kept =
        signal === "metrics" && selector.keeps ? filterMetrics(protobuf, selector.keeps) : [{ protobuf, points }];
      const packed = kept.map((request) => codec.fromOtlp(bufferOf(request.protobuf), request.points, signal));
      const unsupported = packed.reduce((sum, each) => sum + each.unsupported, 0);
      const payloads = packed.flatMap((each) => each.payloads);
      for (const exporter of audience.exporters) {
        if (unsupported > 0) exporter.drop("unsupported", unsupported);
        exporter.enqueue({ signal, streams, format: codec.format, payloads });
      }
    } catch (error) {
      lose(audience, points, error);
    }
  }
}

function lose({ exporters }: Audience, points: number, error: unknown): [] {
  const message = `the points could not be encoded: ${toProblem(error).message}`;
  for (const exporter of exporters) exporter.drop("encoding_failed", points, { message });
  return [];
}

function seriesIn(parts: readonly { series: number }[]): number {
  return parts.reduce((sum, { series }) => sum + series, 0);
}
