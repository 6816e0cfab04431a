import type { ByteSet } from "../../bytes/byte-set.js";
import { grown, sharedArray } from "../../bytes/shared-array.js";
import { SCOPE_PREFIX, type JobAndInstance, type Labels, type Metric } from "../../model/metric.js";
import type { LabelSets } from "../../store/label-sets.js";
import { parseLabels, parseSetLabels } from "../../formats/prometheus/labels.js";
import { parseNumber } from "../../formats/prometheus/number.js";
import type { Route } from "./plans.js";
import { MetricVariants } from "./metric-variants.js";

/**
 * Codes that are returned instead of a label set id. `LEFT_OUT` means that the sample is deliberately not stored, and
 * `UNREADABLE` that its labels are malformed.
 */
export const LEFT_OUT = -1;
export const UNREADABLE = -2;

const PLAIN_BOUND = /^([^"\\]*)"\}$/;
const NO_IDS = sharedArray(Int32Array, 0);
const NO_BOUNDS = sharedArray(Float64Array, 0);

/**
 * Parses and relabels the raw label texts of scraped lines, such as `{vhost="/",queue="a"}`, with one pair of
 * functions, and caches the id of each resulting label set.
 */
export class TextRoute {
  /**
   * For each label text id: the id of its label set plus one, `LEFT_OUT` or `UNREADABLE`, or zero if the text has not
   * been converted yet.
   */
  #labelSets: Int32Array = NO_IDS;
  #bounds: Float64Array = NO_BOUNDS;
  #variants: MetricVariants | undefined;
  /**
   * The last bucket that was parsed. The next one usually has the same `prefix`, up to the value of `le`, and so the
   * same label set.
   */
  #lastBucket: { prefix: string; labelSet: number } | undefined;

  constructor(
    private readonly route: Route,
    private readonly texts: ByteSet,
    private readonly labelSets: LabelSets,
    private readonly targetIdentity: JobAndInstance | undefined,
  ) {}

  labelSetOf(text: number): number {
    if (text >= this.#labelSets.length) this.#labelSets = grown(this.#labelSets, text + 1);
    const known = this.#labelSets[text]!;
    if (known !== 0) return known > 0 ? known - 1 : known;
    const labelSet = this.#convert(text);
    this.#labelSets[text] = labelSet < 0 ? labelSet : labelSet + 1;
    return labelSet;
  }

  boundOf(text: number): number {
    return this.#bounds[text]!;
  }

  variantOf(text: number, metric: Metric): Metric {
    return this.#variants ? this.#variants.metricFor(text, metric) : metric;
  }

  #convert(text: number): number {
    const { decode, relabel, boundLabel } = this.route;
    const written = this.texts.text(text);
    const sibling = this.#lastBucket;
    if (sibling && written.startsWith(sibling.prefix)) {
      const bound = PLAIN_BOUND.exec(written.slice(sibling.prefix.length))?.[1];
      if (bound !== undefined) return this.#noteBound(text, bound) ? sibling.labelSet : UNREADABLE;
    }
    const decoded = decode(written);
    if (!decoded) return UNREADABLE;
    const relabelled = relabel ? relabel(decoded) : decoded;
    if (!relabelled) return LEFT_OUT;
    const { labels, identity } = splitIdentity(relabelled, this.targetIdentity);
    if (boundLabel === undefined && !identity && !written.includes(SCOPE_PREFIX)) return this.labelSets.idOf(labels);

    if (boundLabel !== undefined && !this.#noteBound(text, labels[boundLabel] ?? "")) return UNREADABLE;
    const entries = Object.entries(labels);
    const scope = entries.filter(([key]) => key.startsWith(SCOPE_PREFIX));
    if (scope.length > 0 || identity) {
      const variant = { scope: scope.length > 0 ? Object.fromEntries(scope) : undefined, identity };
      (this.#variants ??= new MetricVariants()).set(text, variant);
    }
    const own = entries.filter(([key]) => key !== boundLabel && !key.startsWith(SCOPE_PREFIX));
    const labelSet = this.labelSets.idOf(Object.fromEntries(own));
    if (
      (decode === parseLabels || decode === parseSetLabels) &&
      !relabel &&
      scope.length === 0 &&
      entries.at(-1)?.[0] === boundLabel
    ) {
      const bound = `${labels[boundLabel!]}"}`;
      const prefix = written.slice(0, -bound.length);
      if (written.endsWith(`${boundLabel}="${bound}`)) this.#lastBucket = { prefix, labelSet };
    }
    return labelSet;
  }

  #noteBound(text: number, written: string): boolean {
    this.#bounds = grown(this.#bounds, text + 1);
    return !Number.isNaN((this.#bounds[text] = parseNumber(written) ?? NaN));
  }
}

/** For `honor_labels`, takes `job` and `instance` out of the labels. `identity` is set if they differ from the target's. */
function splitIdentity(all: Labels, target: JobAndInstance | undefined): { labels: Labels; identity?: JobAndInstance } {
  if (!target) return { labels: all };
  const { job = target.job, instance = target.instance, ...labels } = all;
  return job === target.job && instance === target.instance ? { labels } : { labels, identity: { job, instance } };
}
