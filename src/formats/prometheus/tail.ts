import type { Exemplar } from "../../model/metric.js";
import { parseLabels } from "./labels.js";
import { parseNumber } from "./number.js";

/** The optional timestamp and exemplar that follow a sample's value. */
export interface Tail {
  timeMs: number | undefined;
  exemplar: Exemplar | undefined;
}

/** OTLP times are unsigned 64-bit nanoseconds. */
const LATEST_MS = 2 ** 64 / 1e6;

/**
 * Parses the timestamp and exemplar after a sample's value, and returns `undefined` if they are malformed. OpenMetrics
 * gives times in seconds, and Prometheus text in whole milliseconds.
 */
export function parseTail(text: string, openMetrics: boolean): Tail | undefined {
  const mark = text.indexOf("#");
  const time = (mark < 0 ? text : text.slice(0, mark)).trim();
  const timeMs =
    time === "" ? undefined : openMetrics ? fromSeconds(time) : /^[+-]?\d+$/.test(time) ? Number(time) : NaN;
  if (timeMs !== undefined && !Number.isFinite(timeMs)) return undefined;
  const exemplar = mark < 0 ? undefined : parseExemplar(text.slice(mark + 1).trim());
  return mark < 0 || exemplar ? { timeMs: representable(timeMs), exemplar } : undefined;
}

function parseExemplar(text: string): Exemplar | undefined {
  const labelsEnd = text.lastIndexOf("}") + 1;
  const [gap, valueText = "", time, more] = text.slice(labelsEnd).split(/\s+/, 4);
  if (!text.startsWith("{") || gap !== "" || more !== undefined) return undefined;
  const labels = parseLabels(text.slice(0, labelsEnd));
  const value = parseNumber(valueText);
  const timeMs = time === undefined ? undefined : fromSeconds(time);
  return labels && value !== undefined && !Number.isNaN(timeMs)
    ? { labels, value, timeMs: representable(timeMs) }
    : undefined;
}

function fromSeconds(text: string): number {
  return (parseNumber(text) ?? NaN) * 1000;
}

/** Discards a timestamp that OTLP cannot carry. The sample then gets the time of the collection. */
function representable(timeMs: number | undefined): number | undefined {
  return timeMs !== undefined && timeMs > 0 && timeMs < LATEST_MS ? timeMs : undefined;
}
