import type { Clock } from "../runtime/clock.js";
import { toProblem, type Problem } from "../model/errors.js";
import type { Signal } from "../formats/otlp/encoding.js";
import type { Queue } from "./backlog/queue.js";
import type { Entry, NewRecord, Segment } from "./backlog/segment.js";
import { Pace } from "./pace.js";
import { repack, sameFormat } from "./repack.js";
import type { Tally } from "./tally.js";
import type { Parcel, Transport } from "./transport.js";
import type { Verdict } from "./verdict.js";

/** How far the sender looks into the queue for requests that may go now. Only their headers are in memory. */
const WINDOW_REQUESTS = 512;
/** New batches keep their bodies in memory, and need no reading, while less than this waits. */
const KEPT_BYTES = 8 * 2 ** 20;

interface Job {
  readonly entry: Entry;
  /** Those not settled yet. */
  points: number;
  /** What is left to send, once the backend has had the request split. */
  pieces?: Parcel[];
  failures: number;
  sending: boolean;
}

type Retry = Extract<Verdict, { kind: "retry" }>;

/** Empties one queue. The batches of a stream go one after another, and all else goes side by side. */
export class Sender {
  /** Why the latest request was not accepted. */
  problem: Problem | undefined;
  /** The backend has accepted a request since `use`. */
  proven = false;
  /** Says whether a url with nothing behind it is the backend's nature, and no mistake that the data should wait out. */
  takesNone: () => boolean = () => false;
  #transport: Transport | undefined;
  #window: Job[] = [];
  #warned = false;
  readonly #sending = new Set<Promise<void>>();
  readonly #pace = new Pace(() => this.#pump());

  constructor(
    private readonly signal: Signal,
    readonly queue: Queue,
    private readonly tally: Tally,
    private readonly clock: Clock,
  ) {
    queue.onEvict = (segment) => this.#forget(segment);
  }

  backlog(): { points: number; bytes: number; oldestMs: number | undefined } {
    let { points, bytes } = this.queue.untaken();
    for (const job of this.#window) {
      points += job.points;
      bytes += job.entry.facts.bytes;
    }
    return { points, bytes, oldestMs: this.#window[0]?.entry.facts.timeMs };
  }

  /** Sends through `transport` from now on, or not at all. Resolves when the requests under way before have ended. */
  async use(transport: Transport | undefined): Promise<void> {
    const earlier = [...this.#sending];
    this.#transport = transport;
    this.problem = undefined;
    this.proven = false;
    this.#pace.reset();
    this.#pump();
    await Promise.all(earlier);
  }

  add(records: readonly NewRecord[]): void {
    const keptBytes = this.#window.reduce((sum, { entry }) => sum + (entry.body?.length ?? 0), 0);
    const keep = !this.#pace.failing && keptBytes < KEPT_BYTES && this.#window.length < WINDOW_REQUESTS;
    for (const entry of this.queue.append(records, keep)) this.#admit(entry);
    this.#pump();
  }

  /** Makes one more attempt now. Resolves when everything is sent, or the backend fails. */
  async drain(): Promise<void> {
    this.#pace.hurry();
    this.#pump();
    while (this.#sending.size > 0) await Promise.all(this.#sending);
  }

  #admit(entry: Entry): void {
    this.#window.push({ entry, points: entry.facts.points, failures: 0, sending: false });
  }

  #pump(): void {
    const transport = this.#transport;
    if (!transport) return;
    try {
      for (let entry; this.#window.length < WINDOW_REQUESTS && (entry = this.queue.take());) this.#admit(entry);
    } catch (error) {
      this.#failed({ kind: "retry", problem: toProblem(error) });
    }
    const room = this.#pace.limit - this.#sending.size;
    for (const job of room > 0 ? this.#ready().slice(0, room) : []) {
      job.sending = true;
      const sending = this.#attempt(job, transport)
        .catch((error: unknown): Retry => ({ kind: "retry", problem: toProblem(error) }))
        .then((retry) => {
          this.#sending.delete(sending);
          job.sending = false;
          if (retry) this.#keep(job, retry, transport);
          else this.#settle(job);
          this.#pump();
        });
      this.#sending.add(sending);
    }
  }

  /** The waiting requests of each stream's oldest batch. One that keeps failing goes last, and so holds up no other stream. */
  #ready(): Job[] {
    const firsts = new Map<number, Entry>();
    const ready = this.#window.filter(({ entry, sending }) => {
      const first = firsts.get(entry.facts.stream) ?? entry;
      if (first === entry) firsts.set(entry.facts.stream, entry);
      return !sending && first.segment === entry.segment && first.batch === entry.batch;
    });
    return ready.sort((a, b) => a.failures - b.failures);
  }

  /** Resolves with the reason to try again, or with nothing once all the job's points are accounted for. */
  async #attempt(job: Job, transport: Transport): Promise<Retry | undefined> {
    const { format } = transport;
    let pieces = job.pieces;
    if (!pieces) {
      const body = this.queue.read(job.entry);
      pieces = body ? [{ body, points: job.points, format: job.entry.facts.format }] : [];
    }
    for (let piece; (piece = pieces[0]);) {
      const converted = !sameFormat(piece.format, format) && (await repack(piece, this.signal, format, false));
      if (converted) {
        pieces.splice(0, 1, ...converted);
        continue;
      }
      const verdict = await transport.send(piece);
      if (verdict.kind === "retry" && !(verdict.wrongPath && this.takesNone())) return verdict;
      const halves = verdict.kind === "too_large" && (await repack(piece, this.signal, format, true));
      pieces.splice(0, 1, ...(halves || []));
      job.pieces = pieces;
      if (halves) continue;
      job.points -= piece.points;
      this.#account(verdict, piece.points);
    }
    return undefined;
  }

  #account(verdict: Verdict, points: number): void {
    const { tally } = this;
    this.#pace.succeeded();
    this.problem = undefined;
    if (verdict.kind === "accepted") {
      const rejected = Math.min(points, verdict.rejected);
      if (this.#warned) tally.log.info(`the backend takes ${this.signal} again`);
      this.#warned = false;
      this.proven = true;
      tally.sent += points - rejected;
      tally.lastSuccessMs = this.clock.now();
      if (rejected > 0) tally.reject(rejected, `the backend took only part of a request: ${verdict.remark}`);
      else if (verdict.remark)
        tally.warn({ code: "BACKEND_WARNING", message: `the backend answered: ${verdict.remark}` });
    } else if (verdict.kind === "retry") {
      const hint = "this backend takes metrics but no logs; to keep log records, point logs_url at one that does";
      tally.drop("no_logs_endpoint", points, { message: verdict.problem.message, hint });
    } else {
      this.problem = verdict.problem;
      tally.drop(verdict.kind, points, verdict.problem);
    }
  }

  #settle(job: Job): void {
    this.#window.splice(this.#window.indexOf(job), 1);
    this.queue.settle(job.entry);
  }

  #keep(job: Job, retry: Retry, transport: Transport): void {
    const { evicted } = job.entry.segment;
    job.failures++;
    if (evicted) {
      this.tally.drop(evicted, job.points);
      this.#settle(job);
    } else this.tally.retried += job.points;
    // A failure under the previous configuration says nothing of this one.
    if (transport === this.#transport) this.#failed(retry);
  }

  #failed({ problem, afterMs }: Retry): void {
    this.problem = problem;
    const message = `${this.signal} are kept until they can be sent: ${problem.message}`;
    if (this.tally.warn({ ...problem, message })) this.#warned = true;
    this.#pace.failed(afterMs);
    for (const { entry } of this.#window) entry.body = undefined;
  }

  /** A request that is under way may still arrive, so it counts as lost only if it fails. */
  #forget(segment: Segment): number {
    const isLost = (job: Job): boolean => job.entry.segment === segment && !job.sending;
    const points = this.#window.filter(isLost).reduce((sum, job) => sum + job.points, 0);
    this.#window = this.#window.filter((job) => !isLost(job));
    return points;
  }
}
