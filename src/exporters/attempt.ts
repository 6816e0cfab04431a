/** One attempt to deliver one request of the backlog, including the search for the points that a backend refuses. */
import { setImmediate } from "node:timers/promises";
import type { Signal } from "../formats/payload.js";
import type { Connection, Outcome, Refusal, Retry, StoredPayload } from "./protocol.js";

/** Into how many parts a request that keeps failing is cut, to see whether the backend takes any of it. */
const PROBE_PARTS = 8;
/**
 * How many times in a row a part of a request must fail, right after the backend has accepted other data, before the
 * exporter concludes that its content makes the backend fail, and drops it. `first` is high enough to rule out a
 * backend that fails at random, as when one server behind a load balancer is broken. `later` applies once a part of the
 * same request has been dropped.
 */
const POISON_FAILURES = { first: 16, later: 3 };
/**
 * After the backend has refused this many parts of one request in a row, the whole request is assumed to be bad, and
 * its remaining parts are not split further.
 */
const MAX_REFUSALS_IN_A_ROW = 128;

/** An outcome after which the points are not sent again. */
export type FinalOutcome = Exclude<Outcome, Retry | { kind: "switched" }>;

/** What an attempt needs from its sender. */
export interface AttemptContext {
  readonly signal: Signal;
  readonly connection: Connection;
  /** Whether a request that the backend refuses may be split and resent, so that only the bad points are lost. */
  readonly splitsRefused: boolean;
  /** Whether the request has failed often enough to suspect that its content makes the backend fail. */
  readonly suspectsContent: boolean;
  /** The backend has taken other data since this request last failed. */
  readonly backendWorks: boolean;
  /**
   * Sends a later request of the backlog, if the current request has failed often enough to justify that. Resolves with
   * whether the backend accepted the later request.
   */
  tryLaterRequest(): Promise<boolean>;
  /**
   * Reports points that have been delivered or dropped. Each point is reported once. `isPoison` is true if the points
   * were dropped because they kept failing while the backend accepted other data.
   */
  settle(outcome: FinalOutcome, points: number, isPoison: boolean): void;
}

/**
 * Splitting or converting a request takes milliseconds of the main thread, so only one request is re-encoded in each
 * turn of the event loop.
 */
let nextTurn: Promise<unknown> = Promise.resolve();

/**
 * Sends the parts of one request in order, and converts or splits them as the backend requires. A part that has been
 * delivered or dropped is removed from `pieces`. If some parts remain, the result is the reason to retry them later.
 */
export async function attempt(pieces: StoredPayload[], context: AttemptContext): Promise<Retry | undefined> {
  const { connection, signal } = context;
  let { backendWorks } = context;
  let failures = 0;
  let maxFailures = POISON_FAILURES.first;
  let refusalsInARow = 0;
  const replaced = (parts: StoredPayload[] | undefined): boolean => Boolean(parts && pieces.splice(0, 1, ...parts));

  for (let piece; (piece = pieces[0]);) {
    if (piece.format !== connection.codec.format && replaced(await repack(piece, "convert", context))) continue;
    let outcome = await connection[signal]!.send(piece);
    if (outcome.kind === "switched") {
      if (replaced(await repack(piece, "convert", context))) continue;
      return { kind: "retry", problem: { code: "BACKLOG_UNREADABLE", message: "a request cannot be converted" } };
    }
    if (outcome.kind === "retry" && !(outcome.suspect && context.suspectsContent)) return outcome;
    if (outcome.kind === "retry" && !backendWorks) {
      backendWorks = replaced(await probe(piece, context)) || (await context.tryLaterRequest());
      if (backendWorks) continue;
      return outcome;
    }
    if (outcome.kind === "too_large" && replaced(await repack(piece, "halve", context))) continue;
    refusalsInARow = outcome.kind === "refused" ? refusalsInARow + 1 : 0;
    const maySplit = context.splitsRefused && failures === 0 && refusalsInARow < MAX_REFUSALS_IN_A_ROW;
    if (maySplit && outcome.kind === "refused" && replaced(await splitRefused(piece, outcome, context))) continue;
    if (maySplit && outcome.kind === "retry" && replaced(await repack(piece, "splitByResource", context))) continue;
    const isPoison = outcome.kind === "retry";
    if (outcome.kind === "retry") {
      if (++failures < maxFailures) continue;
      maxFailures = POISON_FAILURES.later;
      outcome = { kind: "refused", problem: outcome.problem };
    }
    failures = 0;
    pieces.shift();
    context.settle(outcome, piece.points, isPoison);
  }
  return undefined;
}

/**
 * Splits a request that the backend refused, in the way most likely to separate the good points from the bad. Returns
 * `undefined` if no split can save any point.
 */
async function splitRefused(
  piece: StoredPayload,
  { cause }: Refusal,
  context: AttemptContext,
): Promise<StoredPayload[] | undefined> {
  if (cause === "time" && context.connection.codec.splitByTime) return repack(piece, "splitByTime", context);
  return (await repack(piece, "splitByResource", context)) ?? (cause && repack(piece, "halve", context));
}

/**
 * Finds out whether the backend fails on every request or only on this content, by splitting the request and sending
 * its parts. If the backend accepts one part, the result is the other parts.
 */
async function probe(piece: StoredPayload, context: AttemptContext): Promise<StoredPayload[] | undefined> {
  const parts = [piece];
  for (let cuts = 1; cuts < PROBE_PARTS; cuts++) {
    const part = parts.shift()!;
    const halves = (await repack(part, "splitByResource", context)) ?? (await repack(part, "halve", context));
    parts.push(...(halves ?? [part]));
  }
  for (const part of parts.length > 1 ? parts : []) {
    const outcome = await context.connection[context.signal]!.send(part);
    if (outcome.kind === "retry" && outcome.suspect) continue;
    if (outcome.kind !== "accepted") break;
    context.settle(outcome, part.points, false);
    return parts.filter((other) => other !== part);
  }
  return undefined;
}

/**
 * Splits or converts a stored request. Returns `undefined` if the request cannot be split, or if its body is zstd and
 * this version of Node.js cannot decompress zstd.
 */
async function repack(
  payload: StoredPayload,
  method: "convert" | "halve" | "splitByResource" | "splitByTime",
  { connection, signal }: AttemptContext,
): Promise<StoredPayload[] | undefined> {
  if (method !== "convert" && payload.points < 2) return undefined;
  await (nextTurn = nextTurn.then(() => setImmediate()));
  const { codec } = connection;
  try {
    return codec[method]?.(payload, signal)?.map((part) => ({ ...part, format: codec.format }));
  } catch {
    return undefined;
  }
}
