import type { Metric, MetricKind, Part } from "../../model/metric.js";
import { UNIT_WORDS } from "../../model/prometheus-names.js";
import { unescape } from "./labels.js";

/** What the `# TYPE`, `# HELP` and `# UNIT` lines say of a family. Where a line is repeated, the first counts. */
export interface Family {
  readonly name: string;
  type?: string;
  help?: string;
  unit?: string;
}

/** What a sample name stands for. For a `bound`, `boundLabel` names the label that holds it. */
export interface NativeSeries {
  /** The name on the line. */
  readonly name: string;
  /** The metric under its own name. */
  readonly metric: Metric;
  readonly part: Exclude<Part, number> | "bound";
  readonly boundLabel?: string;
}

const HEADER = /^\s*#[ \t]+(TYPE|HELP|UNIT)[ \t]+(?:([^\s"]+)|"((?:[^"\\]|\\.)+)")(?:[ \t](.*?))?\r?\n$/s;
const FIELDS = { TYPE: "type", HELP: "help", UNIT: "unit" } as const;
const UNITS = new Map([...UNIT_WORDS].map(([unit, word]) => [word, unit])).set("ratio", "1");

interface Shape {
  kind: MetricKind;
  /** By suffix of the sample name. */
  parts: Record<string, NativeSeries["part"]>;
  boundLabel?: string;
  /** The suffix that the metric keeps in its name. */
  suffix?: string;
}

const TOTALS = { _sum: "sum", _count: "count", _created: "created" } as const;
const SHAPES = new Map<string | undefined, Shape>([
  ["counter", { kind: "counter", parts: { "": "value", _total: "value", _created: "created" }, suffix: "_total" }],
  ["histogram", { kind: "histogram", parts: { _bucket: "bound", ...TOTALS }, boundLabel: "le" }],
  ["summary", { kind: "summary", parts: { "": "bound", ...TOTALS }, boundLabel: "quantile" }],
  ["info", { kind: "updown", parts: { "": "value", _info: "value" }, suffix: "_info" }],
  ["stateset", { kind: "updown", parts: { "": "value" } }],
  ["gauge", { kind: "gauge", parts: { "": "value" } }],
]);
const SUFFIX = /_(?:total|created|bucket|sum|count|info|gsum|gcount)$/;

/** The families of one reply. */
export class Families extends Map<string, Family> {
  /** Reads a comment line. Returns the family if the line is its `TYPE`. */
  declare(line: string): Family | undefined {
    const found = HEADER.exec(line);
    if (!found) return undefined;
    const name = found[2] ?? unescape(found[3]!);
    const field = FIELDS[found[1] as keyof typeof FIELDS];
    let family = this.get(name);
    if (!family) this.set(name, (family = { name }));
    family[field] ??= field === "help" ? unescape(found[4] ?? "") : found[4]?.trim().toLowerCase();
    return field === "type" ? family : undefined;
  }

  /** The family that declares a sample name, under that name or with a suffix that its type allows. */
  familyOf(name: string): Family | undefined {
    const own = this.get(name);
    const suffix = own?.type === undefined ? SUFFIX.exec(name)?.[0] : undefined;
    const base = suffix === undefined ? undefined : this.get(name.slice(0, -suffix.length));
    return base?.type === "gaugehistogram" || SHAPES.get(base?.type)?.parts[suffix ?? ""] ? base : own;
  }

  /** `undefined` for a sample that OTLP has no form for: part of a gauge histogram, or a histogram's bare name. */
  describe(name: string): NativeSeries | undefined {
    const family = this.familyOf(name) ?? { name };
    if (family.type === "gaugehistogram") return undefined;
    const known = SHAPES.get(family.type);
    const shape = known ?? SHAPES.get("gauge")!;
    const part = shape.parts[name.slice(family.name.length)];
    if (!part) return undefined;
    const keepsSuffix = shape.suffix !== undefined && name !== family.name && !family.name.endsWith(shape.suffix);
    const metric: Metric = {
      name: keepsSuffix ? family.name + shape.suffix : family.name,
      kind: shape.kind,
      unit: UNITS.get(family.unit ?? "") ?? family.unit ?? "",
      help: family.help ?? "",
      prometheusType: known ? family.type : "unknown",
    };
    return { name, metric, part, boundLabel: part === "bound" ? shape.boundLabel : undefined };
  }
}
