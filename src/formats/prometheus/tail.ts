import type { Exemplar } from "../../model/metric.js";
import { parseLabels } from "./labels.js";
import { parseNumber } from "./number.js";

/** What may follow a sample's value. */
export interface Tail {
  timeMs: number | undefined;
  exemplar: Exemplar | undefined;
}

const TAIL = /^([^\s#]+)?\s*(?:#\s*(\{.*\})\s+(\S+)(?:\s+(\S+))?)?\s*$/s;
/** OTLP times are unsigned 64-bit nanoseconds. */
const LATEST_MS = 2 ** 64 / 1e6;

/** `undefined` if the text is malformed. OpenMetrics gives times in seconds, Prometheus text in whole milliseconds. */
export function parseTail(text: string, openMetrics: boolean): Tail | undefined {
  const found = TAIL.exec(text);
  if (!found) return undefined;
  const [, time, labelText, valueText, exemplarTime] = found;

  const timeMs =
    time === undefined ? undefined : openMetrics ? fromSeconds(time) : /^[+-]?\d+$/.test(time) ? Number(time) : NaN;
  if (timeMs !== undefined && !Number.isFinite(timeMs)) return undefined;
  if (labelText === undefined) return { timeMs: representable(timeMs), exemplar: undefined };

  const labels = parseLabels(labelText);
  const value = parseNumber(valueText!);
  const exemplarMs = exemplarTime === undefined ? undefined : fromSeconds(exemplarTime);
  if (!labels || value === undefined || Number.isNaN(exemplarMs)) return undefined;
  return { timeMs: representable(timeMs), exemplar: { labels, value, timeMs: representable(exemplarMs) } };
}

function fromSeconds(text: string): number {
  return (parseNumber(text) ?? NaN) * 1000;
}

/** A time that OTLP cannot carry gives way to the time of the collection. */
function representable(timeMs: number | undefined): number | undefined {
  return timeMs !== undefined && timeMs > 0 && timeMs < LATEST_MS ? timeMs : undefined;
}
