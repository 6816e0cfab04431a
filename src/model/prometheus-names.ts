import type { Metric, MetricKind, Part } from "./metric.js";

/** The word that Prometheus appends for a UCUM unit when it receives OTLP. */
export const UNIT_WORDS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    d: "days",
    h: "hours",
    min: "minutes",
    s: "seconds",
    ms: "milliseconds",
    us: "microseconds",
    ns: "nanoseconds",
    By: "bytes",
    m: "meters",
    V: "volts",
    A: "amperes",
    J: "joules",
    W: "watts",
    g: "grams",
    Cel: "celsius",
    Hz: "hertz",
    "%": "percent",
  }),
);

/** The name that `/metrics` shows: the one that Prometheus derives from the OTLP name, unit and kind. */
export function prometheusName(metric: Metric): string {
  if (metric.prometheusType !== undefined) return metric.name.replace(/[^\w:]/g, "_").replace(/^\d/, "_$&");

  let words = metric.name.split(/[^a-zA-Z0-9:]+/).filter(Boolean);
  const [unit = "", per] = metric.unit.replace(/\{[^{}]*\}/g, "").split("/");
  const unitWord = UNIT_WORDS.get(unit);
  if (unitWord !== undefined && !words.includes(unitWord)) words.push(unitWord);
  if (per === "s") words.push("per", "second");
  const last =
    metric.kind === "counter" ? "total" : metric.kind === "gauge" && metric.unit === "1" ? "ratio" : undefined;
  if (last !== undefined) words = [...words.filter((word) => word !== last), last];
  return words.join("_");
}

export function prometheusLabelName(key: string): string {
  return key.replace(/\W/g, "_").replace(/^(?:\d|__name__$)/, "key_$&");
}

/** What follows a metric's name in the name of one of its series. */
export function suffixOf(kind: MetricKind, part: Part): string {
  if (typeof part === "number") return kind === "histogram" ? "_bucket" : "";
  return part === "value" ? "" : `_${part}`;
}

export function boundLabelOf(kind: MetricKind): string {
  return kind === "histogram" ? "le" : "quantile";
}

/** A value or a bound as `/metrics` shows it. */
export function formatNumber(value: number): string {
  return value === Infinity ? "+Inf" : value === -Infinity ? "-Inf" : String(value);
}
