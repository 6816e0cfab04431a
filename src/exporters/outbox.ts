import { mkdirSync, readdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { crc32 } from "node:zlib";
import type { Clock } from "../runtime/clock.js";
import { errorCode, toProblem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import { waitAtMost } from "../runtime/waiting.js";
import type { ExporterConfig } from "./config.js";
import { shownUrl } from "../runtime/http/route.js";
import type { Signal } from "../formats/payload.js";
import type { Owner } from "./backlog/owners.js";
import { Queue, SEGMENT_NAME } from "./backlog/queue.js";
import type { Space } from "./backlog/space.js";
import type { Batch, Exporter, ExporterStatus } from "./exporter.js";
import type { Connection, Protocol } from "./protocol.js";
import { Selector } from "./selection.js";
import { Sender } from "./sender.js";
import { Tally } from "./tally.js";

/** At a stop: how long sending goes on, how long the requests then under way may take, and how long the disk. */
const GRACE_MS = { draining: 1500, finishing: 1000, syncing: 2000 };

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
  readonly #connections = new Set<Connection>();
  #protocol: Protocol | undefined;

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
    this.#senders = { metrics: senderOf("metrics"), logs: senderOf("logs") };
    this.#senders.logs.sibling = this.#senders.metrics;
  }

  /** Reads what an earlier run left. Nothing that it finds stops the start. */
  async recover(): Promise<void> {
    const unreadable = { code: "BACKLOG_UNREADABLE", hint: "it may be another user's, or from a later release" };
    try {
      for (const name of readdirSync(this.#directory).sort()) {
        const [, signal, number, version] = SEGMENT_NAME.exec(name) ?? [];
        const message = `${join(this.#directory, name)} is no backlog file that this release reads, and is left in place`;
        if (signal) this.#senders[signal as Signal].queue.recover(name, Number(number), Number(version));
        else this.#tally.log.warn(unreadable, message);
        await setImmediate();
      }
    } catch (error) {
      if (errorCode(error) !== "ENOENT") this.#tally.log.warn(unreadable, toProblem(error).message);
    }
    this.#tally.flush();
  }

  /** Whether an exporter of that protocol can send all that this one holds, or may yet be given. */
  suits(protocol: Protocol): boolean {
    if (this.#protocol) return this.#protocol === protocol;
    return Object.values(this.#senders).every(({ queue }) => [...queue.formats].every((it) => protocol.reads(it)));
  }

  /** Sends under these settings from now on. */
  async connect(protocol: Protocol, config: ExporterConfig, name: string, native: boolean): Promise<Exporter> {
    const connection = await protocol.connect(config);
    this.#tally.flush();
    this.#tally.log = this.services.log.child({ exporter: name });
    this.#protocol = protocol;
    this.config = config;
    this.name = name;
    try {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    } catch {
      // It is made ahead because a full disk would refuse it. The first batch reports any other cause.
    }
    const earlier = [...this.#connections];
    this.#connections.add(connection);
    const finished = Promise.all(Object.values(this.#senders).map((sender) => sender.use({ connection, config })));
    void finished.then(() => this.#hangUp(earlier));

    const endpoint = shownUrl(protocol.destination(config).url);
    return {
      config,
      connection,
      selector: new Selector(config, name, native),
      enqueue: (batch) => this.#enqueue(batch),
      drop: (reason, points, cause) => this.#tally.drop(reason, points, cause),
      isFull: (bytes) => this.#isFull(bytes),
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
    const error = metrics.problem ?? (second.points > 0 && !logs.mayHaveNoEndpoint ? logs.problem : undefined);
    return { sent, retried, rejected, dropped: { ...dropped }, backlog, lastSuccessMs, error };
  }

  /** Gives the backend a moment, then stops sending. What is on disk stays there. */
  async disconnect(): Promise<void> {
    const senders = Object.values(this.#senders);
    await waitAtMost(GRACE_MS.draining, Promise.all(senders.map((sender) => sender.drain())));
    const finished = Promise.all(senders.map((sender) => sender.use(undefined)));
    await waitAtMost(GRACE_MS.finishing, finished);
    await this.#hangUp([...this.#connections]);
    await finished;
    this.config = undefined;
    await waitAtMost(GRACE_MS.syncing, Promise.all(senders.map(({ queue }) => queue.suspend())));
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

  #enqueue({ signal, streams, format, payloads }: Batch): void {
    if (payloads.length === 0) return;
    const shared = { format, streams: streams.map((stream) => crc32(stream)), timeMs: this.services.clock.now() };
    const records = payloads.map(({ body, points }) => ({ ...shared, body, points, bytes: body.length }));
    if (this.config) this.#senders[signal].add(records);
    else for (const { points } of payloads) this.#tally.drop("stopped", points);
  }

  #isFull(bytes: number): boolean {
    const { space } = this.services;
    const { metrics } = this.#senders;
    if (!space.isFull(metrics.queue.storage, bytes)) return false;
    // One that keeps up is not to blame for the room that another takes.
    return metrics.backlog().bytes > (metrics.problem ? 0 : space.segmentBytes);
  }

  async #hangUp(connections: Connection[]): Promise<void> {
    const open = connections.filter((connection) => this.#connections.delete(connection));
    await Promise.allSettled(open.flatMap(({ metrics, logs }) => [metrics.close(), ...(logs ? [logs.close()] : [])]));
  }
}
