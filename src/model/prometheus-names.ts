import type { Metric } from "./metric.js";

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
    KiBy: "kibibytes",
    MiBy: "mebibytes",
    GiBy: "gibibytes",
    TiBy: "tibibytes",
    KBy: "kilobytes",
    MBy: "megabytes",
    GBy: "gigabytes",
    TBy: "terabytes",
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

const PLAIN_LABEL = /^[a-zA-Z]\w*$/;
const NO_NAME = /[^a-zA-Z0-9:]+/;
const PER_WORDS: ReadonlyMap<string, string> = new Map(
  Object.entries({ s: "second", m: "minute", h: "hour", d: "day", w: "week", mo: "month", y: "year" }),
);

/** The name that `/metrics` shows: the one that Prometheus derives from the OTLP name, unit and kind. */
export function prometheusName(metric: Metric): string {
  if (metric.prometheusType !== undefined) return metric.name.replace(/[^\w:]/g, "_").replace(/^\d/, "_$&");

  let words = metric.name.split(NO_NAME).filter(Boolean);
  const [unit = "", per = ""] = metric.unit.replace(/\{[^{}]*\}/g, "").split("/");
  const unitWord = unit === "1" ? "" : (UNIT_WORDS.get(unit) ?? asWord(unit));
  const perWord = PER_WORDS.get(per) ?? asWord(per);
  if (unitWord !== "" && !words.includes(unitWord)) words.push(unitWord);
  if (perWord !== "" && !words.includes(perWord)) words.push("per", perWord);
  const last =
    metric.kind === "counter" ? "total" : metric.kind === "gauge" && metric.unit === "1" ? "ratio" : undefined;
  if (last !== undefined) words = [...words.filter((word) => word !== last), last];
  return words.join("_").replace(/^\d/, "_$&");
}

function asWord(unit: string): string {
  return unit.split(NO_NAME).filter(Boolean).join("_");
}

export function prometheusLabelName(key: string): string {
  if (PLAIN_LABEL.test(key)) return key;
  return key.replace(/\W/g, "_").replace(/^(?:\d|__name__$|$)/, "key_$&");
}
