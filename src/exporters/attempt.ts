import { setImmediate } from "node:timers/promises";
import type { Signal } from "../formats/payload.js";
import type { Connection, Outcome, Parcel, Retry } from "./protocol.js";

/** Into how many parts a request is cut, to see whether the backend takes any of it. */
const PROBES = 8;
/**
 * How often in a row a piece must fail, right after the backend has taken other data, before it is given up. The first
 * must rule out a backend that fails at random, as when one of those behind a load balancer is broken.
 */
const STRIKES = { first: 16, later: 3 };

export type Final = Exclude<Outcome, Retry | { kind: "switched" }>;

/** What an attempt needs of its sender. */
export interface Terms {
  readonly signal: Signal;
  readonly connection: Connection;
  /** Whether to cut a refused request between its resources, and send the parts. */
  readonly separates: boolean;
  /** Whether failures that the content may have caused have gone on for long enough to look into. */
  readonly doubts: boolean;
  /** The backend has taken other data since this request last failed. */
  readonly backendWorks: boolean;
  /** Tries a later request, if that is due. Resolves with whether the backend took it. */
  callWitness(): Promise<boolean>;
  /** Told once of every point that needs no more sending. `convicted` ones kept failing while the backend worked. */
  settle(outcome: Final, points: number, convicted: boolean): void;
}

/** Each repacking takes milliseconds of the main thread, so they take turns with everything else. */
let turn: Promise<unknown> = Promise.resolve();

/**
 * Sends the pieces of one request, converting and cutting them as the backend needs. What is settled leaves `pieces`.
 * Resolves with the reason to try the rest again later, if there is a rest.
 */
export async function attempt(pieces: Parcel[], terms: Terms): Promise<Retry | undefined> {
  const { connection, signal } = terms;
  let { backendWorks } = terms;
  let strikes = 0;
  let mostStrikes = STRIKES.first;
  const replaced = (parts: Parcel[] | undefined): boolean => Boolean(parts && pieces.splice(0, 1, ...parts));

  for (let piece; (piece = pieces[0]);) {
    if (piece.format !== connection.codec.format && replaced(await repack(piece, "convert", terms))) continue;
    let outcome = await connection[signal]!.send(piece);
    if (outcome.kind === "switched") continue;
    if (outcome.kind === "retry" && !(outcome.suspect && terms.doubts)) return outcome;
    if (outcome.kind === "retry" && !backendWorks) {
      backendWorks = replaced(await probe(piece, terms)) || (await terms.callWitness());
      if (backendWorks) continue;
      return outcome;
    }
    if (outcome.kind === "too_large" && replaced(await repack(piece, "halve", terms))) continue;
    const separable = (outcome.kind === "refused" || outcome.kind === "retry") && terms.separates && strikes === 0;
    if (separable && replaced(await repack(piece, "separate", terms))) continue;
    const convicted = outcome.kind === "retry";
    if (outcome.kind === "retry") {
      if (++strikes < mostStrikes) continue;
      mostStrikes = STRIKES.later;
      outcome = { kind: "refused", problem: outcome.problem };
    }
    strikes = 0;
    pieces.shift();
    terms.settle(outcome, piece.points, convicted);
  }
  return undefined;
}

/**
 * Tells a backend that fails at everything from one that fails at this content, without sending anything out of
 * order. If the backend takes a part of the piece, resolves with the other parts.
 */
async function probe(piece: Parcel, terms: Terms): Promise<Parcel[] | undefined> {
  const parts = [piece];
  for (let cuts = 1; cuts < PROBES; cuts++) {
    const part = parts.shift()!;
    parts.push(...((await repack(part, "separate", terms)) ?? (await repack(part, "halve", terms)) ?? [part]));
  }
  for (const part of parts.length > 1 ? parts : []) {
    const outcome = await terms.connection[terms.signal]!.send(part);
    if (outcome.kind === "retry" && outcome.suspect) continue;
    if (outcome.kind !== "accepted") break;
    terms.settle(outcome, part.points, false);
    return parts.filter((other) => other !== part);
  }
  return undefined;
}

/** `undefined` if it cannot be done: there is nothing to cut, or the body is zstd from a Node.js newer than this one. */
async function repack(
  parcel: Parcel,
  how: "convert" | "halve" | "separate",
  { connection, signal }: Terms,
): Promise<Parcel[] | undefined> {
  if (how !== "convert" && parcel.points < 2) return undefined;
  await (turn = turn.then(() => setImmediate()));
  const { codec } = connection;
  try {
    return codec[how](parcel, signal)?.map((payload) => ({ ...payload, format: codec.format }));
  } catch {
    return undefined;
  }
}
