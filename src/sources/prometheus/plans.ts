import { GONE, type Renumbering } from "../../bytes/shared-array.js";
import type { ByteSet } from "../../bytes/byte-set.js";
import type { JobAndInstance, Labels, Metric } from "../../model/metric.js";
import type { Families, Family, NativeSeries } from "../../formats/prometheus/families.js";
import { parseLabels, parseName } from "../../formats/prometheus/labels.js";

/**
 * Says which metric the scraped samples of one name are stored as, and how they are converted. One name can be stored
 * as several metrics.
 */
export interface Output {
  /** The metric to store the lines as: any gauge or counter, or the scraped metric unchanged. */
  readonly metric: Metric;
  /** The factor that each value is multiplied by, to convert its unit. Default 1. */
  readonly scale?: number;
  /** Whether lines that map to the same series are added up. Otherwise the first is kept. */
  readonly sum?: boolean;
  /**
   * Store the sample as an ordinary value of `metric`, even if it was scraped as a component of a counter or histogram,
   * such as `_created` or `_sum`.
   */
  readonly asPlainValue?: boolean;
  /**
   * Returns the labels to store the series with, or `undefined` to leave the sample out. The function must be pure. Use
   * the same function for several metrics where you can, because each distinct label text is converted once for each
   * function.
   */
  readonly relabel?: (labels: Labels) => Labels | undefined;
}

/** Parses label text. Returns `undefined` if the text is malformed or ambiguous. */
export type LabelDecoder = (text: string) => Labels | undefined;

/**
 * Maps the sample names in a scraped response to the metrics that they are stored as. Its results are cached, so pass a
 * new translator when they would change.
 */
export interface Translator {
  outputs(series: NativeSeries): readonly Output[];
  /** The parser for this name's labels. Default: the standard one. Share one function among names where you can. */
  decoder?(series: NativeSeries): LabelDecoder;
  /**
   * The target's `job` and `instance`, given only for `honor_labels`. A sample's own `job` and `instance` labels then
   * override them.
   */
  readonly identity?: JobAndInstance;
}

/**
 * The functions that turn a sample's raw label text into its stored labels. Metrics that use the same functions share
 * one cache of the results.
 */
export interface Route {
  readonly decode: LabelDecoder;
  readonly relabel: Output["relabel"];
  readonly boundLabel: string | undefined;
}

export interface PlannedOutput {
  readonly metric: Metric;
  readonly scale: number;
  readonly sum: boolean;
  readonly asPlainValue: boolean;
  readonly route: number;
  /**
   * The scraped metric is stored unchanged. A second, different value for one of its series is then reported as a lost
   * sample instead of being ignored.
   */
  readonly asGiven: boolean;
}

/** The cached decision on which metrics the samples of one scraped name are stored as. */
export interface Plan {
  readonly name: string;
  /**
   * The `# TYPE`, `# HELP` and `# UNIT` that the name had when this decision was cached. If they change, the decision
   * is made again.
   */
  readonly family: Family | undefined;
  readonly part: NativeSeries["part"];
  readonly outputs: readonly PlannedOutput[];
}

/** Caches, for each sample name scraped from one URL, which metrics its samples are stored as. */
export class Plans {
  byName: Plan[] = [];
  routes: Route[] = [];
  translator: Translator | undefined;
  /** The largest number of metrics that any one sample name has been stored as. */
  width = 0;
  /** Whether any sample stored so far was a histogram bucket, a summary quantile or a `_sum`. */
  hasParts = false;
  #families: Families | undefined;

  /**
   * Works out which metrics each new sample name is stored as. Returns the ids of the known names for which that was
   * worked out again, because their `# TYPE`, `# HELP` or `# UNIT` or the translator changed.
   */
  update(names: ByteSet, families: Families, translator: Translator): number[] {
    const anew = translator !== this.translator;
    const first = anew || families !== this.#families ? 0 : this.byName.length;
    if (anew) this.routes = [];
    this.translator = translator;
    this.#families = families;
    const changed: number[] = [];
    for (let id = first; id < names.count; id++) {
      const before = this.byName[id];
      const name = before?.name ?? parseName(names.text(id));
      const family = families.familyOf(name);
      if (before && !anew && sameDeclaration(before.family, family)) continue;
      if (before) changed.push(id);
      const series = families.describe(name);
      const outputs = this.#outputsOf(series, translator);
      this.byName[id] = sharedPlan(series, { name: series.name, family, part: series.part, outputs });
      this.hasParts ||= outputs.length > 0 && (series.part === "bound" || series.part === "sum");
      this.width = Math.max(this.width, outputs.length);
    }
    return changed;
  }

  compact(names: Renumbering): void {
    this.byName = this.byName.filter((_, id) => names.ids[id] !== GONE);
  }

  #outputsOf(series: NativeSeries, translator: Translator): Plan["outputs"] {
    const decode = translator.decoder?.(series) ?? parseLabels;
    const { boundLabel } = series;
    return translator.outputs(series).map(({ metric, scale = 1, sum = false, asPlainValue = false, relabel }) => {
      const known = this.routes.findIndex(
        (route) => route.decode === decode && route.relabel === relabel && route.boundLabel === boundLabel,
      );
      const route = known >= 0 ? known : this.routes.push({ decode, relabel, boundLabel }) - 1;
      return {
        metric,
        scale,
        sum,
        asPlainValue,
        route,
        asGiven: metric === series.metric && (!relabel || translator.identity !== undefined),
      };
    });
  }
}

/**
 * The latest `Plan` (the metrics that a sample name is stored as) for each sample name. Brokers of one version share
 * their `NativeSeries` objects, so through this map they also share one `Plan` object for each name, which saves
 * memory.
 */
const latestPlans = new WeakMap<NativeSeries, Plan>();

function sharedPlan(series: NativeSeries, plan: Plan): Plan {
  // A sample name without a `# TYPE` line gets a new `NativeSeries` object for each target, so a cache keyed by that
  // object would never be hit by another target.
  if (!plan.family) return plan;
  const known = latestPlans.get(series);
  const isSame = (output: PlannedOutput, index: number): boolean =>
    Object.entries(output).every(([key, value]) => plan.outputs[index]![key as keyof PlannedOutput] === value);
  if (known?.outputs.length === plan.outputs.length && known.outputs.every(isSame)) return known;
  latestPlans.set(series, plan);
  return plan;
}

function sameDeclaration(a: Family | undefined, b: Family | undefined): boolean {
  return a?.type === b?.type && a?.help === b?.help && a?.unit === b?.unit;
}
