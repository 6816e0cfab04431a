import { readdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { crc32 } from "node:zlib";
import type { Clock } from "../runtime/clock.js";
import { errorCode, toProblem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import { atMost } from "../runtime/waiting.js";
import type { ExporterConfig } from "./config.js";
import { shownUrl } from "../runtime/http/route.js";
import type { Encoding, Signal } from "../formats/otlp/encoding.js";
import type { Owner } from "./backlog/owners.js";
import { Queue, SEGMENT_NAME } from "./backlog/queue.js";
import type { Space } from "./backlog/space.js";
import type { Batch, Exporter, ExporterStatus } from "./exporter.js";
import { Sender } from "./sender.js";
import { Tally } from "./tally.js";
import { HttpTransport, type Transport } from "./transport.js";
import { signalUrls } from "./urls.js";

/** At a stop: how long sending goes on, and how long the requests then under way may take. */
const GRACE_MS = { draining: 1500, finishing: 1000 };

export interface OutboxServices {
  readonly root: string;
  readonly space: Space;
  readonly log: Logger;
  readonly clock: Clock;
}

/**
 * One folder of the backlog, with its counters. It outlasts changes to its exporter's settings, and waits on disk
 * while it has no exporter. Metrics and logs have a queue and connections each, so neither holds up the other.
 */
export class Outbox {
  /** The exporter's settings, while it has one. */
  config: ExporterConfig | undefined;
  name: string;
  readonly #directory: string;
  readonly #tally: Tally;
  readonly #senders: Record<Signal, Sender>;
  /** Those in use, and earlier ones whose last requests are under way. */
  readonly #transports = new Set<Transport>();

  constructor(
    readonly folder: string,
    public owner: Owner,
    private readonly services: OutboxServices,
  ) {
    const { root, space, log, clock } = services;
    this.name = owner.name ?? folder;
    this.#directory = join(root, folder);
    const tally = (this.#tally = new Tally(log.child({ exporter: this.name })));
    const senderOf = (signal: Signal): Sender =>
      new Sender(signal, new Queue(this.#directory, signal, space, tally), tally, clock);
    const { metrics, logs } = (this.#senders = { metrics: senderOf("metrics"), logs: senderOf("logs") });
    logs.takesNone = () => this.config?.logs_url === undefined && metrics.proven && !logs.proven;
  }

  /** Reads what an earlier run left. Nothing that it finds stops the start. */
  async recover(): Promise<void> {
    const unreadable = { code: "BACKLOG_UNREADABLE", hint: "it may be another user's, or from a later release" };
    try {
      for (const name of readdirSync(this.#directory).sort()) {
        const [, signal, number] = SEGMENT_NAME.exec(name) ?? [];
        const message = `${join(this.#directory, name)} is no backlog file that this release reads, and is left in place`;
        if (signal) this.#senders[signal as Signal].queue.recover(name, Number(number));
        else this.#tally.log.warn(unreadable, message);
        await setImmediate();
      }
    } catch (error) {
      if (errorCode(error) !== "ENOENT") this.#tally.log.warn(unreadable, toProblem(error).message);
    }
    this.#tally.flush();
  }

  /** Sends under these settings from now on. */
  async connect(config: ExporterConfig, name: string): Promise<Exporter> {
    const urls = signalUrls(config);
    const logs = new HttpTransport(urls.logs, config);
    let metrics: Transport = new HttpTransport(urls.metrics, config);
    if (config.protocol === "http/json") metrics = (await import("./json-transport.js")).throughOtelExporter(metrics);

    this.#tally.flush();
    this.#tally.log = this.services.log.child({ exporter: name });
    this.config = config;
    this.name = name;
    const earlier = [...this.#transports];
    this.#transports.add(metrics).add(logs);
    const finished = Promise.all([this.#senders.metrics.use(metrics), this.#senders.logs.use(logs)]);
    void finished.then(() => this.#hangUp(earlier));

    // A batch is encoded for the exporter that the publisher holds, which a reload may have replaced by then.
    const encoding = { protocol: config.protocol, compression: config.compression, temporality: config.temporality };
    const endpoint = shownUrl(urls.metrics);
    return {
      encoding,
      enqueue: (batch) => Promise.resolve(this.#enqueue(batch, encoding)),
      status: () => ({ name, endpoint, ...this.status() }),
    };
  }

  status(): Omit<ExporterStatus, "name" | "endpoint"> {
    const { sent, retried, rejected, dropped, lastSuccessMs } = this.#tally;
    const { metrics, logs } = this.#senders;
    const [first, second] = [metrics.backlog(), logs.backlog()];
    const oldestMs = Math.min(first.oldestMs ?? Infinity, second.oldestMs ?? Infinity);
    const backlog = {
      bytes: first.bytes + second.bytes,
      points: first.points + second.points,
      oldestMs: oldestMs === Infinity ? undefined : oldestMs,
      storage: metrics.queue.storage === "memory" || logs.queue.oldest("memory") ? "memory" : "disk",
    } as const;
    const error = metrics.problem ?? (second.points > 0 ? logs.problem : undefined);
    return { sent, retried, rejected, dropped: { ...dropped }, backlog, lastSuccessMs, error };
  }

  /** Gives the backend a moment, then stops sending. What is on disk stays there. */
  async disconnect(): Promise<void> {
    const senders = Object.values(this.#senders);
    await atMost(GRACE_MS.draining, Promise.all(senders.map((sender) => sender.drain())));
    const finished = Promise.all(senders.map((sender) => sender.use(undefined)));
    await atMost(GRACE_MS.finishing, finished);
    await this.#hangUp([...this.#transports]);
    await finished;
    this.config = undefined;
    for (const { queue } of senders) queue.suspend();
    this.#tally.flush();
  }

  /** For an outbox that is disconnected and empty. */
  discard(): void {
    for (const { queue } of Object.values(this.#senders)) this.services.space.tenants.delete(queue);
    try {
      rmdirSync(this.#directory);
    } catch {
      // It was never made, or holds files that are not this release's to delete.
    }
  }

  #enqueue({ signal, stream, requests }: Batch, format: Encoding): void {
    if (requests.length === 0) return;
    const shared = { format, stream: crc32(stream), timeMs: this.services.clock.now() };
    const records = requests.map(({ body, points }) => ({ ...shared, body, points, bytes: body.length }));
    if (this.config) this.#senders[signal].add(records);
    else for (const { points } of requests) this.#tally.drop("stopped", points);
  }

  async #hangUp(transports: Transport[]): Promise<void> {
    await Promise.allSettled(transports.filter((it) => this.#transports.delete(it)).map((it) => it.close()));
  }
}
