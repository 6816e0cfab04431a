import type { Envelope } from "./input.js";

/** Captures the microseconds in a time such as `2027-01-02T12:44:21.527865Z`. */
const MICROSECONDS = /^.{19}\.\d{3}(\d{3})/;
const ZONE = /(?:Z|[+-]\d\d:?\d\d)$/i;
const LONGEST = 40;

/** Milliseconds since the epoch, with the microseconds that keep a burst of lines in order. */
export function timeOf(time: Envelope["time"]): number | undefined {
  const ms = typeof time === "string" ? parse(time) : time;
  return ms !== undefined && ms > 0 && Number.isFinite(ms) ? ms : undefined;
}

function parse(time: string): number {
  if (/^\d{10}(?:\.\d+)?$/.test(time)) return Number(time) * 1000;
  if (/^\d{16}$/.test(time)) return Number(time) / 1000;
  // A time without a zone is not used, since the broker's time zone may differ from the gateway's.
  if (time.length > LONGEST || !ZONE.test(time)) return NaN;
  return Date.parse(time) + Number(MICROSECONDS.exec(time)?.[1] ?? 0) / 1000;
}
