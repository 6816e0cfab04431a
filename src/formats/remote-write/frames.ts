import type { Labels, Metric, Part } from "../../model/metric.js";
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

/** The frames of one metric in one request, by part. */
export class Frames {
  readonly #frames = new Map<Part, Frame>();

  constructor(
    private readonly request: RequestWriter,
    private readonly metric: Metric,
  ) {}

  of(part: Part): Frame {
    let frame = this.#frames.get(part);
    if (frame) return frame;
    const { kind } = this.metric;
    const family = familyOf(this.metric);
    const bound =
      typeof part === "number" ? ([BOUND_LABELS[kind]!, formatBound(this.metric, part)] as const) : undefined;
    this.#frames.set(part, (frame = this.request.frame(family, family.name + suffixOf(kind, part), bound)));
    return frame;
  }
}

/** The series that carries a resource's attributes, beside its `job` and `instance`. */
export function writeTargetInfo(
  request: RequestWriter,
  target: { identity: Labels; attributes: Labels; timeMs: number; ended: boolean },
): void {
  const labels = new SeriesLabels(request, target.identity).addTexts(target.attributes);
  request.setTime(target.timeMs, 0);
  request.sample(labels, request.frame(TARGET_INFO, TARGET_INFO.name), 1, target.ended);
}
