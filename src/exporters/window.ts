import type { Queue } from "./backlog/queue.js";
import type { Entry, NewRecord, Origin, Segment } from "./backlog/segment.js";
import type { StoredPayload } from "./protocol.js";

/**
 * How many requests the sender reads ahead in the backlog, to find some that may be sent now. Only the headers of those
 * requests are loaded.
 */
const WINDOW_REQUESTS = 512;
/**
 * While the request bodies held in memory total fewer bytes than this, a new batch also keeps its bodies in memory,
 * which saves reading them back from disk.
 */
const KEPT_BYTES = 8 * 2 ** 20;

/** One request that has been read from the backlog, and has been neither delivered nor dropped yet. */
export interface Job {
  readonly entry: Entry;
  /** The points that have been neither delivered nor dropped yet. */
  points: number;
  /** The parts that are left to send, after the request was split and some part was delivered or dropped. */
  pieces?: StoredPayload[];
  failures: number;
  /** When the request last failed, by `performance.now()`. */
  failedAt: number;
  sending: boolean;
}

/** Holds the requests at the front of a queue, and decides in which order they may be sent. */
export class Window {
  jobs: Job[] = [];
  newestFirst = false;

  constructor(private readonly queue: Queue) {
    queue.onEvict = (segment) => this.#forget(segment);
  }

  /** Stores a batch, and returns its segment. `soon` says that the batch will probably be sent shortly. */
  add(records: readonly NewRecord[], origin: Origin, soon: boolean): Segment {
    const { queue, jobs } = this;
    const keep = soon && jobs.reduce((sum, { entry }) => sum + (entry.body?.length ?? 0), 0) < KEPT_BYTES;
    const next = keep && jobs.length < WINDOW_REQUESTS && queue.exhausted;
    const { segment, entries } = queue.append(records, origin, next ? "next" : this.newestFirst ? "ahead" : "later");
    for (const entry of entries) {
      if (!keep) entry.body = undefined;
      this.#admit(entry);
    }
    // With `catch_up: newest_first`, every new batch enters the in-memory list at once. When the list grows too long,
    // its oldest requests go back to the queue on disk.
    let excess = this.jobs.length - 2 * WINDOW_REQUESTS;
    const isPutBack = (job: Job): boolean => !job.sending && !job.pieces && queue.putBack(job.entry) && excess-- > 0;
    if (excess > 0) this.jobs = this.jobs.filter((job) => excess === 0 || !isPutBack(job));
    return segment;
  }

  /** Takes requests from the queue until the window is full. Throws if the queue cannot be read at the moment. */
  fill(): void {
    for (let entry; this.jobs.length < WINDOW_REQUESTS && (entry = this.queue.take());) this.#admit(entry);
  }

  /**
   * The requests that may be sent now, in order of priority. A request that keeps failing comes last, so that it does
   * not delay other streams.
   */
  ready(): Job[] {
    const ready = this.newestFirst
      ? this.jobs
          .filter(({ sending }) => !sending)
          .reverse()
          .sort((a, b) => b.entry.metadata.timeMs - a.entry.metadata.timeMs)
      : this.#inOrder();
    return ready.sort((a, b) => a.failures - b.failures);
  }

  /** Removes a request from memory and from the backlog, once it has been delivered or dropped. */
  settle(job: Job): void {
    this.jobs.splice(this.jobs.indexOf(job), 1);
    this.queue.settle(job.entry);
  }

  /** Frees the memory of the bodies. They are read from their segments again when they are needed. */
  releaseBodies(): void {
    for (const { entry } of this.jobs) entry.body = undefined;
  }

  #admit(entry: Entry): void {
    this.jobs.push({ entry, points: entry.metadata.points, failures: 0, failedAt: Infinity, sending: false });
  }

  /** The waiting requests whose batch shares no resource with an earlier unsent batch. */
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

  /**
   * Drops the waiting requests of an evicted segment, and returns how many points they held. A request that is in
   * flight may still arrive, so it counts as lost only if it fails.
   */
  #forget(segment: Segment): number {
    const isLost = (job: Job): boolean => job.entry.segment === segment && !job.sending;
    const points = this.jobs.filter(isLost).reduce((sum, job) => sum + job.points, 0);
    this.jobs = this.jobs.filter((job) => !isLost(job));
    return points;
  }
}
