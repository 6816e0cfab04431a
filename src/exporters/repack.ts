import { setImmediate } from "node:timers/promises";
import type { Signal } from "../formats/otlp/encoding.js";
import { pack, packHalves, unpack, type Format } from "../formats/otlp/pack.js";
import type { Parcel } from "./transport.js";

/** Each request takes milliseconds of the main thread, so they take turns with everything else. */
let turn: Promise<unknown> = Promise.resolve();

export function sameFormat(a: Format, b: Format): boolean {
  return a.protocol === b.protocol && a.compression === b.compression;
}

/**
 * The same points in `format`, and with `halved` in two or more requests. `undefined` if that cannot be done: there is
 * one point to halve, or the body is zstd from a Node.js newer than this one.
 */
export async function repack(
  parcel: Parcel,
  signal: Signal,
  format: Format,
  halved: boolean,
): Promise<Parcel[] | undefined> {
  if (halved && parcel.points < 2) return undefined;
  await (turn = turn.then(() => setImmediate()));
  try {
    const protobuf = unpack(parcel.body, signal, parcel.format);
    const requests = (halved ? packHalves : pack)(protobuf, parcel.points, signal, format);
    return requests.map((request) => ({ ...request, format }));
  } catch {
    return undefined;
  }
}
