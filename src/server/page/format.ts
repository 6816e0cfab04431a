import { formatBytes } from "../../model/format.js";

/** What a broker does not report is shown as a dash, never as 0. */
export const ABSENT = "–";

export type Format = (value: number | null | undefined) => string;

function orAbsent(format: (value: number) => string): Format {
  return (value) => (value === undefined || value === null ? ABSENT : format(value));
}

function formatter(options: Intl.NumberFormatOptions): Format {
  const numbers = new Intl.NumberFormat("en", options);
  return orAbsent((value) => numbers.format(value));
}

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const signed = formatter({ notation: "compact", maximumSignificantDigits: 3, signDisplay: "exceptZero" });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const exact = orAbsent((value) => (Math.abs(value) < 100 ? compact(value) : whole(value)));
export const bytes = orAbsent(formatBytes);
export const latency = orAbsent((seconds) =>
  seconds >= 1 ? `${compact(seconds)} s` : `${Number((seconds * 1000).toPrecision(2))} ms`,
);

export function counted(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

/** A length of time, in its largest unit that gives at least two. */
export function span(ms: number): string {
  const [unit, size] = TIME_UNITS.find(([, size]) => ms >= 2 * size) ?? TIME_UNITS[3];
  return `${Math.floor(Math.max(0, ms) / size)} ${unit}`;
}

export function ago(nowMs: number, timeMs: number | undefined): string {
  return timeMs === undefined ? "never" : `${span(nowMs - timeMs)} ago`;
}

const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

/** In the browser's time zone, as are the charts. */
export function timeOfDay(ms: number): string {
  return clock.format(ms);
}

export function dateAndTime(ms: number): string {
  return `${calendar.format(ms)}, ${clock.format(ms)}`;
}
