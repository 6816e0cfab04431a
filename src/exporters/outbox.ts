import { mkdirSync, readdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { crc32 } from "node:zlib";
import type { Clock } from "../runtime/clock.js";
import { errorCode, GatewayError, toProblem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import { waitAtMost } from "../runtime/waiting.js";
import type { ExporterConfig } from "./config.js";
import { shownUrl } from "../runtime/http/route.js";
import type { Signal } from "../formats/payload.js";
import type { ExporterIdentity } from "./backlog/identity.js";
import { parseSegmentName, Queue } from "./backlog/queue.js";
import type { Origin, Segment } from "./backlog/segment.js";
import type { Space } from "./backlog/space.js";
import type { Batch, Exporter, ExporterStatus, Receipt } from "./exporter.js";
import type { Connection, Protocol } from "./protocol.js";
import { Selector } from "./selection.js";
import { Sender } from "./sender.js";
import { ExporterStats } from "./stats.js";

/**
 * When an exporter stops: how long it keeps sending, how long it then waits for the requests under way, and how long
 * for the disk to sync.
 */
const GRACE_MS = { draining: 1500, finishing: 1000, syncing: 2000 };

/** What a killed gateway enqueued in its last moments is within this many of its newest backlog files. */
const RECENT_FILES = 4;

export interface OutboxServices {
  readonly root: string;
  readonly space: Space;
  readonly log: Logger;
  readonly clock: Clock;
}

/**
 * One exporter's folder of the backlog, with its senders and counters. An outbox lasts through changes to its
 * exporter's settings, and keeps its data on disk while no exporter uses it. Metrics and logs have separate queues and
 * connections, so that neither delays the other.
 */
export class Outbox {
  /** The exporter's settings. `undefined` while no exporter uses this outbox. */
  config: ExporterConfig | undefined;
  name: string;
  readonly #directory: string;
  readonly #stats: ExporterStats;
  readonly #senders: Record<Signal, Sender>;
  /** The connection in use, and earlier connections that still have requests under way. */
  readonly #connections = new Set<Connection>();
  #protocol: Protocol | undefined;

  constructor(
    readonly folder: string,
    public identity: ExporterIdentity,
    private readonly services: OutboxServices,
  ) {
    const { root, space, log, clock } = services;
    this.name = identity.name ?? folder;
    this.#directory = join(root, folder);
    const stats = (this.#stats = new ExporterStats(log.child({ exporter: this.name }), clock));
    stats.lastSuccessMs = identity.lastSuccessMs;
    const senderOf = (signal: Signal): Sender =>
      new Sender(signal, new Queue(this.#directory, signal, space, stats), stats, clock);
    this.#senders = { metrics: senderOf("metrics"), logs: senderOf("logs") };
    this.#senders.logs.metricsSender = this.#senders.metrics;
  }

  /** Reads the files that an earlier run left. A damaged or unknown file is reported, and does not stop the start. */
  async recover(): Promise<void> {
    const unreadable = { code: "BACKLOG_UNREADABLE", hint: "it may be another user's, or from a later release" };
    try {
      const segments = readdirSync(this.#directory).flatMap((name) => {
        const segment = parseSegmentName(name);
        const message = `${join(this.#directory, name)} is not a backlog file that this release reads, and is left in place`;
        if (!segment) this.#stats.log.warn(unreadable, message);
        return segment ?? [];
      });
      segments.sort((a, b) => a.number - b.number);
      const collected = segments.filter(({ signal, origin }) => signal === "metrics" && origin === "collected");
      const recent = collected.slice(-RECENT_FILES);
      for (const segment of segments) {
        this.#senders[segment.signal].queue.recover(segment, recent.includes(segment));
        await setImmediate();
      }
    } catch (error) {
      if (errorCode(error) !== "ENOENT") this.#stats.log.warn(unreadable, toProblem(error).message);
    }
    this.#stats.flush();
  }

  /**
   * Whether an exporter of that protocol can send all the data that this outbox holds, and any that is still being
   * encoded for it.
   */
  canBeSentBy(protocol: Protocol): boolean {
    if (this.#protocol) return this.#protocol === protocol;
    return Object.values(this.#senders).every(({ queue }) => [...queue.formats].every((it) => protocol.reads(it)));
  }

  /** Starts sending the backlog with the given exporter settings, which replace any earlier settings. */
  async connect(protocol: Protocol, config: ExporterConfig, name: string, native: boolean): Promise<Exporter> {
    const connection = await protocol.connect(config);
    this.#stats.flush();
    this.#stats.log = this.services.log.child({ exporter: name });
    this.#protocol = protocol;
    this.config = config;
    this.name = name;
    try {
      mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    } catch {
      // The folder is created early, because a disk that fills up later would refuse it. The first write reports any
      // fault.
    }
    const earlier = [...this.#connections];
    this.#connections.add(connection);
    const finished = Promise.all(Object.values(this.#senders).map((sender) => sender.use({ connection, config })));
    void finished.then(() => this.#closeConnections(earlier));

    const endpoint = shownUrl(protocol.destination(config).url);
    return {
      name,
      config,
      connection,
      selector: new Selector(config, name, native),
      enqueue: (batch) => void this.#enqueue(batch, "collected"),
      backlogEnd: () => this.#senders.metrics.queue.end,
      hadEnqueuedSince: (position, stream) => this.#senders.metrics.queue.hadRecordSince(position, crc32(stream)),
      enqueueReceived: (batches) => this.#enqueueReceived(batches),
      drop: (reason, points, cause) => this.#stats.drop(reason, points, cause),
      refusalOfReceived: (bytes) => this.#refusalOfReceived(bytes),
      status: () => ({ name, endpoint, ...this.status() }),
    };
  }

  status(): Omit<ExporterStatus, "name" | "endpoint"> {
    const { sent, retried, rejected, dropped, lastSuccessMs, lastLossMs } = this.#stats;
    const { metrics, logs } = this.#senders;
    const [first, second] = [metrics.backlog(), logs.backlog()];
    const oldestMs = Math.min(first.oldestMs ?? Infinity, second.oldestMs ?? Infinity);
    const backlog = {
      bytes: first.bytes + second.bytes,
      points: first.points + second.points,
      oldestMs: oldestMs === Infinity ? undefined : oldestMs,
      storage: metrics.queue.storage === "memory" || logs.queue.oldest("memory", "collected") ? "memory" : "disk",
    } as const;
    const error = metrics.problem ?? (second.points > 0 && !logs.mayHaveNoEndpoint ? logs.problem : undefined);
    return { sent, retried, rejected, dropped: { ...dropped }, backlog, lastSuccessMs, lastLossMs, error };
  }

  /** Keeps sending for a few seconds, and then stops. Unsent data on disk stays there. */
  async disconnect(): Promise<void> {
    const senders = Object.values(this.#senders);
    await waitAtMost(GRACE_MS.draining, Promise.all(senders.map((sender) => sender.drain())));
    const finished = Promise.all(senders.map((sender) => sender.use(undefined)));
    await waitAtMost(GRACE_MS.finishing, finished);
    await this.#closeConnections([...this.#connections]);
    await finished;
    this.config = undefined;
    await waitAtMost(GRACE_MS.syncing, Promise.all(senders.map(({ queue }) => queue.suspend())));
    this.#stats.flush();
  }

  /** Deletes the backlog folder. The folder must hold no unsent data, and `disconnect` must have finished. */
  discard(): void {
    for (const { queue } of Object.values(this.#senders)) this.services.space.queues.delete(queue);
    try {
      rmdirSync(this.#directory);
    } catch {
      // The folder was never created, or holds unknown files that must be left in place.
    }
  }

  /**
   * Queues a batch, and returns the segment that holds it. Returns `undefined` if the batch is empty or the exporter
   * has stopped.
   */
  #enqueue({ signal, streams, format, payloads }: Batch, origin: Origin): Segment | undefined {
    if (payloads.length === 0) return undefined;
    const shared = { format, streams: streams.map((stream) => crc32(stream)), timeMs: this.services.clock.now() };
    const records = payloads.map(({ body, points }) => ({ ...shared, body, points, bytes: body.length }));
    if (this.config) return this.#senders[signal].add(records, origin);
    for (const { points } of payloads) this.#stats.drop("stopped", points);
    return undefined;
  }

  #enqueueReceived(batches: readonly Batch[]): Receipt {
    const segments = batches.map((batch) => this.#enqueue(batch, "received"));
    const inMemory = segments.filter((segment) => segment?.storage === "memory");
    return {
      isOnDisk: segments.every((segment) => segment?.storage === "disk"),
      secured: async () => (await Promise.all(segments.map(async (segment) => segment?.secured))).every(Boolean),
      withdraw: () => inMemory.forEach((segment) => this.#senders.metrics.queue.evict(segment!, "withdrawn")),
    };
  }

  #refusalOfReceived(bytes: number): GatewayError | undefined {
    const { space } = this.services;
    const { queue, isRetrying } = this.#senders.metrics;
    const pendingBytes = queue.pendingBytes("received");
    try {
      space.checkDisk("received", bytes);
    } catch (error) {
      // While the backend works, pushed data can be queued in memory instead, and the client's request waits until the
      // data is delivered.
      if (!isRetrying && !(pendingBytes > 0 && space.isFull("memory", "received", bytes))) return undefined;
      const message = `the gateway's backend is down or slow, and its backlog on disk cannot take the request: ${toProblem(error).message}`;
      const hint = "bring the backend back, and check the free space in state_dir and backlog.max_size";
      return new GatewayError("BACKLOG_FULL", { message, hint });
    }
    // An exporter that keeps up may always write, which evicts the data of another exporter that is behind.
    const keepsUp = !isRetrying && pendingBytes + bytes <= space.limit("disk", "received") / 2;
    if (pendingBytes === 0 || keepsUp || !space.isFull("disk", "received", bytes)) return undefined;
    const hint = "bring its backend back, or raise backlog.max_size";
    return new GatewayError("BACKLOG_FULL", { message: "the gateway's backlog is full", hint });
  }

  async #closeConnections(connections: Connection[]): Promise<void> {
    const open = connections.filter((connection) => this.#connections.delete(connection));
    await Promise.allSettled(open.flatMap(({ metrics, logs }) => [metrics.close(), ...(logs ? [logs.close()] : [])]));
  }
}
