import type { Metric, MetricKind, Part } from "../../model/metric.js";
import { UNIT_WORDS } from "../../model/prometheus-names.js";

/** What the `# TYPE`, `# HELP` and `# UNIT` lines say of a family. Where a line is repeated, the first counts. */
export interface Family {
  readonly name: string;
  type?: string;
  help?: string;
  unit?: string;
}

/** One `# TYPE`, `# HELP` or `# UNIT` line. */
export interface Header {
  readonly name: string;
  readonly field: "type" | "help" | "unit";
  readonly value: string | undefined;
  readonly line: string;
  /** The line ends like a sample with labels, so it may really be the rest of an unescaped label value. */
  readonly closesLabels: boolean;
}

/**
 * Says which metric a sample name belongs to, and which part of that metric it is, such as the `_sum` or a `_bucket` of
 * a histogram. For a bucket or quantile, `boundLabel` is `le` or `quantile`.
 */
export interface NativeSeries {
  /** The sample's name as the target printed it. */
  readonly name: string;
  /** The metric that the sample belongs to, with the name that the target gave it. */
  readonly metric: Metric;
  readonly part: Exclude<Part, number> | "bound";
  readonly boundLabel?: string;
}

const UNITS = new Map([...UNIT_WORDS].map(([unit, word]) => [word, unit])).set("ratio", "1");

interface Form {
  kind: MetricKind;
  /**
   * What each suffix of a sample name means for this metric type: the value, the sum, the count, the creation time, or
   * a bucket or quantile (`bound`).
   */
  parts: Record<string, NativeSeries["part"]>;
  boundLabel?: string;
  /** The suffix, such as `_total`, that stays part of the metric's name. */
  suffix?: string;
}

const TOTALS = { _sum: "sum", _count: "count", _created: "created" } as const;
const FORMS = new Map<string | undefined, Form>([
  ["counter", { kind: "counter", parts: { "": "value", _total: "value", _created: "created" }, suffix: "_total" }],
  ["histogram", { kind: "histogram", parts: { _bucket: "bound", ...TOTALS }, boundLabel: "le" }],
  ["summary", { kind: "summary", parts: { "": "bound", ...TOTALS }, boundLabel: "quantile" }],
  ["info", { kind: "updown", parts: { "": "value", _info: "value" }, suffix: "_info" }],
  ["stateset", { kind: "updown", parts: { "": "value" } }],
  ["gauge", { kind: "gauge", parts: { "": "value" } }],
]);
const SUFFIX = /_(?:total|created|bucket|sum|count|info|gsum|gcount)$/;

/**
 * Whether a sample name belongs to a metric family: it is the family's name, alone or with a suffix that the family's
 * type allows.
 */
export function belongsTo(name: string, family: string, type: string | undefined): boolean {
  if (!name.startsWith(family)) return false;
  const suffix = name.slice(family.length);
  if (type === "gaugehistogram" && SUFFIX.exec(suffix)?.index === 0) return true;
  return suffix === "" || Object.hasOwn(FORMS.get(type)?.parts ?? {}, suffix);
}

/**
 * The metric families that the `# TYPE`, `# HELP` and `# UNIT` lines of a response declare. Responses with the same
 * such lines share one instance, so the map must not be modified.
 */
export class Families extends Map<string, Family> {
  /** The cache of `describe`. It holds only declared names, so its size is bounded. */
  readonly #described = new Map<string, NativeSeries>();

  constructor(headers: readonly Header[]) {
    super();
    for (const { name, field, value } of headers) {
      if (!this.has(name)) this.set(name, { name, type: undefined, help: undefined, unit: undefined });
      this.get(name)![field] ??= value;
    }
  }

  /** The family that declares a sample name. */
  familyOf(name: string): Family | undefined {
    const own = this.get(name);
    const suffix = own?.type === undefined ? SUFFIX.exec(name)?.[0] : undefined;
    const base = suffix === undefined ? undefined : this.get(name.slice(0, -suffix.length));
    return base && belongsTo(name, base.name, base.type) ? base : own;
  }

  describe(name: string): NativeSeries {
    const family = this.familyOf(name);
    if (!family) return seriesOf(name, { name });
    if (!this.#described.has(name)) this.#described.set(name, seriesOf(name, family));
    return this.#described.get(name)!;
  }
}

function seriesOf(name: string, family: Family): NativeSeries {
  const known = FORMS.get(family.type);
  const form = known ?? FORMS.get("gauge")!;
  const part = form.parts[name.slice(family.name.length)];
  // OTLP has no gauge histogram, and no place for a sample under a histogram's bare name, so both become plain numbers.
  if (!part || family.type === "gaugehistogram") return seriesOf(name, { name, help: family.help });
  const keepsSuffix = form.suffix !== undefined && name !== family.name && !family.name.endsWith(form.suffix);
  const metric: Metric = {
    name: keepsSuffix ? family.name + form.suffix : family.name,
    kind: form.kind,
    unit: UNITS.get(family.unit ?? "") ?? family.unit ?? "",
    help: family.help ?? "",
    prometheusType: known ? family.type : "unknown",
  };
  return { name, metric, part, boundLabel: part === "bound" ? form.boundLabel : undefined };
}
