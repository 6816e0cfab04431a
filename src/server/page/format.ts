/** Writes numbers and times for the page. */
import { formatBytes, formatElapsed } from "../../model/format.js";

/** A value that the broker does not report is shown as a dash, never as 0. */
export const ABSENT = "–";

const MAX_NAMES = 5;

export type Format = (value: number | null | undefined) => string;

function orAbsent(format: (value: number) => string): Format {
  return (value) => (value === undefined || value === null ? ABSENT : format(value));
}

function formatter(options: Intl.NumberFormatOptions): Format {
  const numbers = new Intl.NumberFormat("en", options);
  return orAbsent((value) => numbers.format(value));
}

const twoDigits = formatter({ maximumSignificantDigits: 2 });

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const signed = formatter({ notation: "compact", maximumSignificantDigits: 2, signDisplay: "exceptZero" });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
/** Formats a count or a rate: as a whole number from 10 up, and with two significant digits below 10. */
export const amount = orAbsent((value) => (Math.abs(value) < 10 ? twoDigits(value) : whole(value)));
export const perSecond = orAbsent((value) => `${amount(value)}/s`);
export const bytes = orAbsent(formatBytes);
export const elapsedSeconds = orAbsent((seconds) => formatElapsed(seconds * 1000));
export const latency = orAbsent((seconds) =>
  seconds >= 1 ? `${compact(seconds)} s` : `${Number((seconds * 1000).toPrecision(2))} ms`,
);

/** Writes a count with its noun, such as "1 queue" or "1,200 queues". */
export function counted(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Joins the first five names with commas, and counts the rest, as in "and 3 more". */
export function listed(names: readonly string[]): string {
  const rest = names.length - MAX_NAMES;
  return names.slice(0, MAX_NAMES).join(", ") + (rest > 0 ? ` and ${whole(rest)} more` : "");
}

/** Turns a message of the gateway, which is in lower case and has no full stop, into a sentence. */
export function asSentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

export function ago(nowMs: number, timeMs: number): string {
  return `${formatElapsed(nowMs - timeMs)} ago`;
}

const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

/** Formats the time of day in the browser's time zone, which the page uses for all times. */
export function timeOfDay(ms: number): string {
  return clock.format(ms);
}

export function date(ms: number): string {
  return calendar.format(ms);
}

export function dateAndTime(ms: number): string {
  return `${date(ms)}, ${timeOfDay(ms)}`;
}

/** The time of day, with the date if it is not today. */
export function moment(nowMs: number, ms: number): string {
  return date(ms) === date(nowMs) ? timeOfDay(ms) : dateAndTime(ms);
}
