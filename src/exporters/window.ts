import type { Queue } from "./backlog/queue.js";
import type { Entry, NewRecord, Origin, Segment } from "./backlog/segment.js";
import type { StoredPayload } from "./protocol.js";

/** How far the sender looks into the queue for requests that may go now. Only their headers are in memory. */
const WINDOW_REQUESTS = 512;
/** New batches keep their bodies in memory, and need no reading, while less than this waits. */
const KEPT_BYTES = 8 * 2 ** 20;

/** One request on its way. */
export interface Job {
  readonly entry: Entry;
  /** Those not settled yet. */
  points: number;
  /** What is left to send, once part of the request is settled. */
  pieces?: StoredPayload[];
  failures: number;
  /** When it last failed, on the clock of `performance`. */
  failedAt: number;
  sending: boolean;
}

/** The front of a queue, and the order in which its requests may go. */
export class Window {
  jobs: Job[] = [];
  newestFirst = false;

  constructor(private readonly queue: Queue) {
    queue.onEvict = (segment) => this.#forget(segment);
  }

  /** Stores a batch. With `soon`, it is likely to be sent before long. */
  add(records: readonly NewRecord[], origin: Origin, soon: boolean): Segment {
    const { queue, jobs } = this;
    const keep = soon && jobs.reduce((sum, { entry }) => sum + (entry.body?.length ?? 0), 0) < KEPT_BYTES;
    const next = keep && jobs.length < WINDOW_REQUESTS && queue.exhausted;
    const { segment, entries } = queue.append(records, origin, next ? "next" : this.newestFirst ? "ahead" : "later");
    for (const entry of entries) {
      if (!keep) entry.body = undefined;
      this.#admit(entry);
    }
    // Batches that went ahead and are no longer the newest wait for their turn, so that the window stays bounded.
    let excess = this.jobs.length - 2 * WINDOW_REQUESTS;
    const isPutBack = (job: Job): boolean => !job.sending && !job.pieces && queue.putBack(job.entry) && excess-- > 0;
    if (excess > 0) this.jobs = this.jobs.filter((job) => excess === 0 || !isPutBack(job));
    return segment;
  }

  /** Throws if the queue cannot be read just now. */
  fill(): void {
    for (let entry; this.jobs.length < WINDOW_REQUESTS && (entry = this.queue.take());) this.#admit(entry);
  }

  /** The requests that may go now, best first. One that keeps failing goes last, and so holds up no other stream. */
  ready(): Job[] {
    const ready = this.newestFirst
      ? this.jobs
          .filter(({ sending }) => !sending)
          .reverse()
          .sort((a, b) => b.entry.metadata.timeMs - a.entry.metadata.timeMs)
      : this.#inOrder();
    return ready.sort((a, b) => a.failures - b.failures);
  }

  /** The job has been delivered, or never will be. */
  settle(job: Job): void {
    this.jobs.splice(this.jobs.indexOf(job), 1);
    this.queue.settle(job.entry);
  }

  /** Frees the bodies that can be read again. */
  releaseBodies(): void {
    for (const { entry } of this.jobs) entry.body = undefined;
  }

  #admit(entry: Entry): void {
    this.jobs.push({ entry, points: entry.metadata.points, failures: 0, failedAt: Infinity, sending: false });
  }

  /** The waiting requests that no earlier batch shares a stream with. */
  #inOrder(): Job[] {
    const seen = new Set<number>();
    let first: Entry | undefined;
    let free = false;
    return this.jobs.filter(({ entry, sending }) => {
      if (first?.segment !== entry.segment || first.batch !== entry.batch) {
        first = entry;
        free = !entry.metadata.streams.some((stream) => seen.has(stream));
        for (const stream of entry.metadata.streams) seen.add(stream);
      }
      return free && !sending;
    });
  }

  /** A request that is under way may still arrive, so it counts as lost only if it fails. */
  #forget(segment: Segment): number {
    const isLost = (job: Job): boolean => job.entry.segment === segment && !job.sending;
    const points = this.jobs.filter(isLost).reduce((sum, job) => sum + job.points, 0);
    this.jobs = this.jobs.filter((job) => !isLost(job));
    return points;
  }
}
