import type { Signal } from "../formats/payload.js";
import { toProblem, type Problem } from "../model/errors.js";
import type { Clock } from "../runtime/clock.js";
import { attempt, type FinalOutcome } from "./attempt.js";
import type { Queue } from "./backlog/queue.js";
import type { NewRecord, Origin, Segment } from "./backlog/segment.js";
import { Backoff } from "./backoff.js";
import type { ExporterConfig } from "./config.js";
import { MAX_IN_FLIGHT, type Connection, type Retry } from "./protocol.js";
import type { ExporterStats } from "./stats.js";
import { Window, type Job } from "./window.js";

/**
 * A poison request is one whose content makes the backend fail, as with a 500, every time. After `failuresToSuspect`
 * failures, the sender tries parts of the request. After `failuresToTryLater` failures, it tries one of the next
 * `laterRequests` requests instead. That threshold is higher, because the requests arrive out of order if the backend
 * recovers at that moment. For `alertMs` after a poison request was dropped, both steps are taken without waiting.
 */
const POISON = { failuresToSuspect: 2, failuresToTryLater: 5, laterRequests: 8, alertMs: 300_000 };
/**
 * While the backend refuses every point of one request after another, as it does with a backlog that is too old, only
 * `requests` in every `outOf` are cut up in search of good points.
 */
const SPLIT_WHILE_REFUSED = { requests: 8, outOf: 64 };
/** A refusal marks the exporter as failing only if the backend has accepted nothing for this long. */
const ACCEPTED_RECENTLY_MS = 60_000;
/**
 * With `catch_up: newest_first`, each new batch is tried without waiting for the backoff to end, but no sooner than
 * this after a failure.
 */
const MIN_PAUSE_MS = 500;
const NO_LOGS_HINT = "this backend takes metrics but no logs; to keep log records, point logs_url at one that does";

export interface Route {
  readonly connection: Connection;
  readonly config: ExporterConfig;
}

/**
 * Sends the requests of one backlog queue. Batches that hold the same resource go one after another, and all others in
 * parallel.
 */
export class Sender {
  /** Why delivery is failing, if it is. */
  problem: Problem | undefined;
  /**
   * The same exporter's sender of metrics, set only on its sender of logs. If metrics are accepted while logs get a
   * 404, the backend is up and takes no logs.
   */
  metricsSender: Sender | undefined;
  #route: Route | undefined;
  /** These three times are from `performance.now()`, and are reset when the exporter's settings change. */
  #acceptedAt = -Infinity;
  #poisonDroppedAt = -Infinity;
  #wrongPathSince = Infinity;
  /** How many requests have been refused since the backend last accepted a point. */
  #refusedRequests = 0;
  #warned = false;
  readonly #window: Window;
  readonly #sending = new Set<Promise<void>>();
  readonly #backoff = new Backoff(() => this.#sendReady());

  constructor(
    private readonly signal: Signal,
    readonly queue: Queue,
    private readonly stats: ExporterStats,
    private readonly clock: Clock,
  ) {
    this.#window = new Window(queue);
  }

  /** Whether the default url for logs has only ever answered "not found" while metrics work. That is not a fault. */
  get mayHaveNoEndpoint(): boolean {
    const unproven = this.#wrongPathSince < Infinity && this.#acceptedAt < 0;
    const optional = this.#route?.connection.logsOptional === true && this.#route.config.signals.includes("metrics");
    return unproven && optional && this.metricsSender?.problem === undefined;
  }

  /** Whether the latest request failed and will be tried again. */
  get isRetrying(): boolean {
    return this.#backoff.failing;
  }

  backlog(): { points: number; bytes: number; oldestMs: number | undefined } {
    let { points, bytes } = this.queue.untaken();
    let oldestMs: number | undefined;
    for (const { points: left, entry } of this.#window.jobs) {
      points += left;
      bytes += entry.metadata.bytes;
      oldestMs = Math.min(oldestMs ?? Infinity, entry.metadata.timeMs);
    }
    return { points, bytes, oldestMs };
  }

  /**
   * Sends with the given connection and settings from now on, or stops sending if `route` is `undefined`. Resolves when
   * the requests that were in flight have ended.
   */
  async use(route: Route | undefined): Promise<void> {
    const earlier = [...this.#sending];
    this.#route = route?.connection[this.signal] && route;
    this.#window.newestFirst = route?.config.catch_up === "newest_first";
    this.problem = undefined;
    this.#acceptedAt = this.#poisonDroppedAt = -Infinity;
    this.#wrongPathSince = Infinity;
    this.#backoff.reset();
    this.#sendReady();
    await Promise.all(earlier);
  }

  /** Stores a batch and starts to send it. Returns the segment that holds it. */
  add(records: readonly NewRecord[], origin: Origin): Segment {
    const segment = this.#window.add(records, origin, !this.#backoff.failing);
    if (this.#window.newestFirst) this.#backoff.endPause(MIN_PAUSE_MS);
    this.#sendReady();
    return segment;
  }

  /** Retries at once, without waiting for the backoff. Resolves when everything is sent, or when the backend fails. */
  async drain(): Promise<void> {
    this.#backoff.endPause();
    this.#sendReady();
    while (this.#sending.size > 0) await Promise.all(this.#sending);
  }

  #sendReady(): void {
    const route = this.#route;
    if (!route) return;
    try {
      this.#window.fill();
    } catch (error) {
      this.#failed({ kind: "retry", problem: toProblem(error) });
    }
    if (route.config.max_age !== undefined) this.#expire(this.clock.now() - route.config.max_age);
    const room = this.#backoff.limit - this.#sending.size;
    for (const job of room > 0 ? this.#window.ready().slice(0, room) : []) void this.#start(job, route, false);
  }

  #expire(beforeMs: number): void {
    const expired = this.#window.jobs.filter(({ entry, sending }) => !sending && entry.metadata.timeMs < beforeMs);
    for (const job of expired) {
      this.stats.drop("too_old", job.points);
      this.#window.settle(job);
    }
    if (expired.length > 0) setImmediate(() => this.#sendReady());
  }

  /** @param isTrial The request is sent ahead of its turn, to see whether the backend accepts anything. */
  #start(job: Job, route: Route, isTrial: boolean): Promise<void> {
    job.sending = true;
    const sending = this.#attempt(job, route, isTrial)
      .catch((error: unknown): Retry => ({ kind: "retry", problem: toProblem(error) }))
      .then((retry) => {
        this.#sending.delete(sending);
        job.sending = false;
        if (job.pieces) job.points = job.pieces.reduce((sum, { points }) => sum + points, 0);
        if (retry) this.#keep(job, retry, route);
        else this.#window.settle(job);
        this.#sendReady();
      });
    this.#sending.add(sending);
    return sending;
  }

  /**
   * Sends one request. Resolves with the reason to retry it, or with `undefined` once all its points are delivered or
   * dropped.
   */
  async #attempt(job: Job, route: Route, isTrial: boolean): Promise<Retry | undefined> {
    const body = job.pieces ? undefined : this.queue.read(job.entry);
    const pieces = job.pieces ?? (body ? [{ body, points: job.points, format: job.entry.metadata.format }] : []);
    const startedAt = performance.now();
    const sawPoison = startedAt - this.#poisonDroppedAt < POISON.alertMs;
    const isBehind = this.#window.jobs.length > MAX_IN_FLIGHT;
    const hasNoEndpoint = this.mayHaveNoEndpoint && this.metricsSender!.#acceptedAt > this.#wrongPathSince;

    const retry = await attempt(pieces, {
      signal: this.signal,
      connection: route.connection,
      splitsRefused: !isBehind || this.#refusedRequests % SPLIT_WHILE_REFUSED.outOf < SPLIT_WHILE_REFUSED.requests,
      suspectsContent: !isTrial && (sawPoison || job.failures >= POISON.failuresToSuspect),
      backendWorks: this.#acceptedAt > job.failedAt,
      tryLaterRequest: async () =>
        (sawPoison || job.failures >= POISON.failuresToTryLater) && this.#tryLaterRequest(route),
      settle: (outcome, points, isPoison) => {
        job.pieces = pieces;
        // Converting a request to another format can add points, so this count is corrected when the attempt ends.
        job.points = Math.max(1, job.points - points);
        if (isPoison) this.#poisonDroppedAt = performance.now();
        this.#account(outcome, points);
      },
    });
    if (!retry && this.#acceptedAt < startedAt) this.#refusedRequests++;
    if (!retry?.wrongPath || !this.metricsSender) return retry;
    this.#wrongPathSince = Math.min(this.#wrongPathSince, startedAt);
    if (!hasNoEndpoint || !this.mayHaveNoEndpoint) return retry;
    this.#backoff.succeeded();
    this.stats.drop("no_logs_endpoint", job.points, { message: retry.problem.message, hint: NO_LOGS_HINT });
    return undefined;
  }

  async #tryLaterRequest(route: Route): Promise<boolean> {
    const waiting = this.#window.jobs.filter(({ sending }) => !sending).slice(0, POISON.laterRequests);
    const [trial] = waiting.sort((a, b) => a.failures - b.failures);
    const startedAt = performance.now();
    if (trial && route === this.#route) await this.#start(trial, route, true);
    return this.#acceptedAt > startedAt;
  }

  #account(outcome: FinalOutcome, points: number): void {
    const { stats } = this;
    this.#backoff.succeeded();
    if (outcome.kind !== "accepted") {
      this.problem = performance.now() - this.#acceptedAt < ACCEPTED_RECENTLY_MS ? undefined : outcome.problem;
      return stats.drop(outcome.kind, points, outcome.problem);
    }
    const rejected = Math.min(points, outcome.rejected);
    if (this.#warned) stats.log.info(`the backend takes ${this.signal} again`);
    this.#warned = false;
    this.problem = undefined;
    this.#refusedRequests = 0;
    this.#acceptedAt = performance.now();
    stats.sent += points - rejected;
    stats.lastSuccessMs = this.clock.now();
    if (rejected > 0) stats.reject(rejected, `the backend took only part of a request: ${outcome.warning}`);
    else if (outcome.warning) {
      stats.warn({ code: "BACKEND_WARNING", message: `the backend answered: ${outcome.warning}` });
    }
  }

  #keep(job: Job, retry: Retry, route: Route): void {
    const { evicted } = job.entry.segment;
    job.failures++;
    job.failedAt = performance.now();
    if (evicted) {
      if (evicted !== "withdrawn") this.stats.drop(evicted, job.points);
      this.#window.settle(job);
    } else this.stats.retried += job.points;
    // A failure under the previous configuration must not pause sending under the new one.
    if (route === this.#route) this.#failed(retry);
  }

  #failed({ problem, afterMs }: Retry): void {
    this.problem = problem;
    const message = `${this.signal} are kept until they can be sent: ${problem.message}`;
    if (this.stats.warn({ ...problem, message })) this.#warned = true;
    this.#backoff.failed(afterMs);
    this.#window.releaseBodies();
  }
}
