import type { Exemplar, Labels, Metric, Part } from "../../model/metric.js";
import { prometheusName, UNIT_WORDS } from "../../model/prometheus-names.js";
import { BOUND_LABELS, formatBound, suffixOf, typeOf } from "../../model/series-names.js";
import { SeriesLabels } from "./labels.js";
import type { Family, Frame } from "./pieces.js";
import type { RequestWriter } from "./request.js";

const TARGET_INFO: Family = { name: "target_info", type: "gauge", help: "The attributes of a resource.", unit: "" };
const families = new WeakMap<Metric, Family>();

function familyOf(metric: Metric): Family {
  let family = families.get(metric);
  if (family) return family;
  const unit = UNIT_WORDS.get(metric.unit) ?? "";
  const name = prometheusName(metric) || "_";
  families.set(metric, (family = { name, type: typeOf(metric), help: metric.help, unit }));
  return family;
}

/**
 * Caches the encoded `__name__`, `le` or `quantile` label, and metadata for each kind of series of one metric, such as
 * `_sum` or one bucket. The cache is valid for one request.
 */
export class Frames {
  readonly #frames = new Map<Part, Frame>();

  /** @param spellBound Gives the value of the `le` or `quantile` label. */
  constructor(
    private readonly request: RequestWriter,
    private readonly metric: Metric,
    private readonly spellBound = (bound: number): string => formatBound(metric, bound),
  ) {}

  of(part: Part): Frame {
    let frame = this.#frames.get(part);
    if (frame) return frame;
    const { kind } = this.metric;
    const family = familyOf(this.metric);
    const bound = typeof part === "number" ? ([BOUND_LABELS[kind]!, this.spellBound(part)] as const) : undefined;
    this.#frames.set(part, (frame = this.request.frame(family, family.name + suffixOf(kind, part), bound)));
    return frame;
  }
}

export interface ClassicNumbers {
  /** Cumulative counts by upper bound, in rising order and ending with infinity. */
  readonly buckets: ReadonlyMap<number, number>;
  readonly count: number;
  readonly sum: number | undefined;
}

/** Writes the `_bucket`, `_sum` and `_count` series of one point. Each bucket gets the last exemplar in its range. */
export function writeClassicHistogram(
  request: RequestWriter,
  labels: number,
  frames: Frames,
  { buckets, count, sum, ended, exemplars }: ClassicNumbers & { ended: boolean; exemplars: readonly Exemplar[] },
): void {
  let above = -Infinity;
  for (const [bound, upTo] of buckets) {
    const exemplar = exemplars.findLast(({ value }) => value > above && value <= bound);
    request.sample(labels, frames.of(bound), upTo, ended, exemplar);
    above = bound;
  }
  if (sum !== undefined) request.sample(labels, frames.of("sum"), sum, ended);
  request.sample(labels, frames.of("count"), count, ended);
}

/** Writes the `target_info` series, which carries a resource's attributes as labels beside `job` and `instance`. */
export function writeTargetInfo(
  request: RequestWriter,
  target: { identity: Labels; attributes: Labels; timeMs: number; ended: boolean },
): void {
  const labels = new SeriesLabels(request, target.identity).addTexts(target.attributes);
  request.setTime(target.timeMs, 0);
  request.sample(labels, request.frame(TARGET_INFO, TARGET_INFO.name), 1, target.ended);
}
