import type { Signal } from "../formats/payload.js";
import { toProblem, type Problem } from "../model/errors.js";
import type { Clock } from "../runtime/clock.js";
import { attempt, type Final } from "./attempt.js";
import type { Queue } from "./backlog/queue.js";
import type { NewRecord } from "./backlog/segment.js";
import type { ExporterConfig } from "./config.js";
import { Pace } from "./pace.js";
import { MAX_IN_FLIGHT, type Connection, type Retry } from "./protocol.js";
import type { Tally } from "./tally.js";
import { Window, type Job } from "./window.js";

/**
 * After how many failures a request's content is doubted, and after how many a later request is tried in its place,
 * which would break their order if the backend came back at that instant. Both are at once for a while after a conviction.
 */
const DOUBT = { failures: 2, failuresForWitness: 5, witnesses: 8, lastsMs: 300_000 };
/** While a backlog is refused wholesale, as one that is too old is, only this share of it is cut up in search of a culprit. */
const SEPARATED = { refusals: 8, of: 64 };
/** Under `newest_first` each new batch is tried, but no sooner than this after a failure. */
const MIN_PAUSE_MS = 500;
const NO_LOGS_HINT = "this backend takes metrics but no logs; to keep log records, point logs_url at one that does";

export interface Route {
  readonly connection: Connection;
  readonly config: ExporterConfig;
}

/** Empties one queue. Batches that share a stream go one after another, and all else goes side by side. */
export class Sender {
  /** Why the latest request was not accepted. */
  problem: Problem | undefined;
  /** For logs: the sender of the metrics, whose fortunes tell a backend without logs from one that is away. */
  sibling: Sender | undefined;
  #route: Route | undefined;
  /** These three are on the clock of `performance`, and concern the present route. */
  #acceptedAt = -Infinity;
  #convictedAt = -Infinity;
  #wrongPathSince = Infinity;
  #refusedInARow = 0;
  #warned = false;
  readonly #window: Window;
  readonly #sending = new Set<Promise<void>>();
  readonly #pace = new Pace(() => this.#pump());

  constructor(
    private readonly signal: Signal,
    readonly queue: Queue,
    private readonly tally: Tally,
    private readonly clock: Clock,
  ) {
    this.#window = new Window(queue);
  }

  /** Nothing has ever been behind the url, which nobody named, while the sibling's works. That is no fault. */
  get mayHaveNoEndpoint(): boolean {
    const unproven = this.#wrongPathSince < Infinity && this.#acceptedAt < 0;
    const optional = this.#route?.connection.logsOptional === true && this.#route.config.signals.includes("metrics");
    return unproven && optional && this.sibling?.problem === undefined;
  }

  backlog(): { points: number; bytes: number; oldestMs: number | undefined } {
    let { points, bytes } = this.queue.untaken();
    let oldestMs: number | undefined;
    for (const { points: left, entry } of this.#window.jobs) {
      points += left;
      bytes += entry.facts.bytes;
      oldestMs = Math.min(oldestMs ?? Infinity, entry.facts.timeMs);
    }
    return { points, bytes, oldestMs };
  }

  /** Sends this way from now on, or not at all. Resolves when the requests under way before have ended. */
  async use(route: Route | undefined): Promise<void> {
    const earlier = [...this.#sending];
    this.#route = route?.connection[this.signal] && route;
    this.#window.newestFirst = route?.config.catch_up === "newest_first";
    this.problem = undefined;
    this.#acceptedAt = this.#convictedAt = -Infinity;
    this.#wrongPathSince = Infinity;
    this.#pace.reset();
    this.#pump();
    await Promise.all(earlier);
  }

  add(records: readonly NewRecord[]): void {
    this.#window.add(records, !this.#pace.failing);
    if (this.#window.newestFirst) this.#pace.hurry(MIN_PAUSE_MS);
    this.#pump();
  }

  /** Makes one more attempt now. Resolves when everything is sent, or the backend fails. */
  async drain(): Promise<void> {
    this.#pace.hurry();
    this.#pump();
    while (this.#sending.size > 0) await Promise.all(this.#sending);
  }

  #pump(): void {
    const route = this.#route;
    if (!route) return;
    try {
      this.#window.fill();
    } catch (error) {
      this.#failed({ kind: "retry", problem: toProblem(error) });
    }
    if (route.config.max_age !== undefined) this.#expire(this.clock.now() - route.config.max_age);
    const room = this.#pace.limit - this.#sending.size;
    for (const job of room > 0 ? this.#window.ready().slice(0, room) : []) void this.#start(job, route, false);
  }

  #expire(beforeMs: number): void {
    const expired = this.#window.jobs.filter(({ entry, sending }) => !sending && entry.facts.timeMs < beforeMs);
    for (const job of expired) {
      this.tally.drop("too_old", job.points);
      this.#window.settle(job);
    }
    if (expired.length > 0) setImmediate(() => this.#pump());
  }

  #start(job: Job, route: Route, asWitness: boolean): Promise<void> {
    job.sending = true;
    const sending = this.#attempt(job, route, asWitness)
      .catch((error: unknown): Retry => ({ kind: "retry", problem: toProblem(error) }))
      .then((retry) => {
        this.#sending.delete(sending);
        job.sending = false;
        if (retry) this.#keep(job, retry, route);
        else this.#window.settle(job);
        this.#pump();
      });
    this.#sending.add(sending);
    return sending;
  }

  /** Resolves with the reason to try again, or with nothing once all the job's points are accounted for. */
  async #attempt(job: Job, route: Route, asWitness: boolean): Promise<Retry | undefined> {
    const { facts } = job.entry;
    const body = job.pieces ? undefined : this.queue.read(job.entry);
    const pieces = job.pieces ?? (body ? [{ body, points: job.points, format: facts.format }] : []);
    const startedAt = performance.now();
    const wary = startedAt - this.#convictedAt < DOUBT.lastsMs;
    const behind = this.#window.jobs.length > MAX_IN_FLIGHT;
    const hasNoEndpoint = this.mayHaveNoEndpoint && this.sibling!.#acceptedAt > this.#wrongPathSince;

    const retry = await attempt(pieces, {
      signal: this.signal,
      connection: route.connection,
      separates: facts.streams.length > 1 && (!behind || this.#refusedInARow % SEPARATED.of < SEPARATED.refusals),
      doubts: !asWitness && (wary || job.failures >= DOUBT.failures),
      backendWorks: this.#acceptedAt > job.failedAt,
      callWitness: async () => (wary || job.failures >= DOUBT.failuresForWitness) && this.#callWitness(route),
      settle: (outcome, points, convicted) => {
        job.pieces = pieces;
        job.points -= points;
        if (convicted) this.#convictedAt = performance.now();
        this.#account(outcome, points);
      },
    });
    if (!retry?.wrongPath || !this.sibling) return retry;
    this.#wrongPathSince = Math.min(this.#wrongPathSince, startedAt);
    if (!hasNoEndpoint || !this.mayHaveNoEndpoint) return retry;
    this.#pace.succeeded();
    this.tally.drop("no_logs_endpoint", job.points, { message: retry.problem.message, hint: NO_LOGS_HINT });
    return undefined;
  }

  async #callWitness(route: Route): Promise<boolean> {
    const waiting = this.#window.jobs.filter(({ sending }) => !sending).slice(0, DOUBT.witnesses);
    const [witness] = waiting.sort((a, b) => a.failures - b.failures);
    const calledAt = performance.now();
    if (witness && route === this.#route) await this.#start(witness, route, true);
    return this.#acceptedAt > calledAt;
  }

  #account(outcome: Final, points: number): void {
    const { tally } = this;
    this.#pace.succeeded();
    if (outcome.kind !== "accepted") {
      this.problem = outcome.problem;
      this.#refusedInARow++;
      return tally.drop(outcome.kind, points, outcome.problem);
    }
    const rejected = Math.min(points, outcome.rejected);
    if (this.#warned) tally.log.info(`the backend takes ${this.signal} again`);
    this.#warned = false;
    this.problem = undefined;
    this.#refusedInARow = 0;
    this.#acceptedAt = performance.now();
    tally.sent += points - rejected;
    tally.lastSuccessMs = this.clock.now();
    if (rejected > 0) tally.reject(rejected, `the backend took only part of a request: ${outcome.remark}`);
    else if (outcome.remark)
      tally.warn({ code: "BACKEND_WARNING", message: `the backend answered: ${outcome.remark}` });
  }

  #keep(job: Job, retry: Retry, route: Route): void {
    const { evicted } = job.entry.segment;
    job.failures++;
    job.failedAt = performance.now();
    if (evicted) {
      this.tally.drop(evicted, job.points);
      this.#window.settle(job);
    } else this.tally.retried += job.points;
    // A failure under the previous configuration says nothing of this one.
    if (route === this.#route) this.#failed(retry);
  }

  #failed({ problem, afterMs }: Retry): void {
    this.problem = problem;
    const message = `${this.signal} are kept until they can be sent: ${problem.message}`;
    if (this.tally.warn({ ...problem, message })) this.#warned = true;
    this.#pace.failed(afterMs);
    this.#window.lighten();
  }
}
