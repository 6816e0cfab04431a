import { toProblem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import { encodeAll } from "../formats/otlp/encode.js";
import type { Encoding, OtlpRequest } from "../formats/otlp/encoding.js";
import { pack } from "../formats/otlp/pack.js";
import { planRequests } from "../formats/otlp/plan-requests.js";
import { seriesIn, type EncodeTask } from "../formats/otlp/task.js";
import type { Pool } from "../runtime/pool.js";
import type { Change } from "../store/resource.js";
import type { Batch, Exporter } from "./exporter.js";

/** Up to here, encoding and compressing holds the event loop for a few milliseconds, and needs no worker. */
const INLINE_SERIES = 8000;
/** How many requests a worker is given in one message, since each message costs both threads a wake-up. */
const REQUESTS_AT_ONCE = 5;

/** Encodes each change once for every distinct encoding, and hands it to the exporters. */
export class Publisher {
  /** Points that were committed and could not be encoded. */
  unencoded = 0;

  constructor(
    private readonly pool: Pool,
    private readonly exporters: () => readonly Exporter[],
    private readonly log: Logger,
  ) {}

  /** Takes the changes that fell due together, each of another resource. Never rejects. */
  async publish(changes: readonly Change[]): Promise<void> {
    await Promise.all(changes.map((change) => this.#publishOne(change)));
  }

  async #publishOne(change: Change): Promise<void> {
    const { key } = change.resource;
    await this.#toEach("metrics", key, (encoding) => this.#encode(planRequests(change, encoding, false)));
    if (!change.updated.some((table) => table.live.runs.some((run) => run.stamped))) return;
    // Prometheus refuses a whole request over one late point, so points with their own times take no others along.
    await this.#toEach("metrics", `${key}/stamped`, (encoding) => this.#encode(planRequests(change, encoding, true)));
  }

  /** Sends one ExportLogsServiceRequest. `protobuf` is not used after the call returns. */
  publishLogs(stream: string, protobuf: Buffer, records: number): Promise<void> {
    return this.#toEach("logs", `${stream}/logs`, (encoding) => pack(protobuf, records, "logs", encoding));
  }

  async #toEach(
    signal: Batch["signal"],
    stream: string,
    requestsFor: (encoding: Encoding) => Promise<OtlpRequest[]> | OtlpRequest[],
  ): Promise<void> {
    const encoded = new Map<string, ReturnType<typeof requestsFor>>();
    await Promise.all(
      this.exporters().map(async (exporter) => {
        const { protocol, compression, temporality } = exporter.encoding;
        const key = `${protocol} ${compression} ${temporality}`;
        if (!encoded.has(key)) encoded.set(key, requestsFor(exporter.encoding));
        const requests = await encoded.get(key)!;
        if (requests.length > 0) await exporter.enqueue({ signal, stream, requests });
      }),
    );
  }

  async #encode(tasks: EncodeTask[]): Promise<OtlpRequest[]> {
    const inline = seriesIn(tasks) <= INLINE_SERIES;
    const size = Math.min(REQUESTS_AT_ONCE, Math.ceil(tasks.length / this.pool.size));
    const groups = Array.from({ length: Math.ceil(tasks.length / size) }, (_, index) =>
      tasks.slice(index * size, (index + 1) * size),
    );
    const encoded = groups.map(async (group) => {
      try {
        return inline ? encodeAll(group) : await this.pool.encode(group);
      } catch (error) {
        const { code, message } = toProblem(error);
        this.unencoded += seriesIn(group);
        this.log.error(
          { code, points: seriesIn(group) },
          `points were lost before they reached the backlog: ${message}`,
        );
        return [];
      }
    });
    return (await Promise.all(encoded)).flat();
  }
}
