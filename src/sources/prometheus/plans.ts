import { GONE, type Renumbering } from "../../bytes/shared-array.js";
import type { ByteSet } from "../../bytes/byte-set.js";
import type { JobAndInstance, Labels, Metric } from "../../model/metric.js";
import type { Families, Family, NativeSeries } from "../../formats/prometheus/families.js";
import { parseLabels, parseName } from "../../formats/prometheus/labels.js";

/** A series that the lines of one name are stored as. A name can have several outputs. */
export interface Output {
  /** The metric to store the lines as: any gauge or counter, or the scraped metric unchanged. */
  readonly metric: Metric;
  /** The factor that each value is multiplied by, to convert its unit. Default 1. */
  readonly scale?: number;
  /** Whether lines that map to the same series are added up. Otherwise the first is kept. */
  readonly sum?: boolean;
  /** Store the value as a whole point of `metric`, even if the line is one part of a counter or histogram. */
  readonly asPlainValue?: boolean;
  /**
   * Returns the labels of the series, or `undefined` to leave the line out. It must be pure. Share one function among
   * outputs where you can, because each label text is converted once for each function.
   */
  readonly relabel?: (labels: Labels) => Labels | undefined;
}

/** Parses label text. Returns `undefined` if the text is malformed or ambiguous. */
export type LabelDecoder = (text: string) => Labels | undefined;

/** Maps the names in a reply to metrics. Its results are cached, so pass a new translator when they would change. */
export interface Translator {
  outputs(series: NativeSeries): readonly Output[];
  /** The parser for this name's labels. Default: the standard one. Share one function among names where you can. */
  decoder?(series: NativeSeries): LabelDecoder;
  /** The target's `job` and `instance`. If this is set, a line's own labels of those names override them. */
  readonly identity?: JobAndInstance;
}

/** A conversion from label text to a label set. Outputs with the same route share its cached results. */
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
  /** The series is stored unchanged, so a second value for it is reported as lost instead of ignored as a copy. */
  readonly asGiven: boolean;
}

/** How the lines of one name are stored. */
export interface Plan {
  readonly name: string;
  /** The name's `# TYPE`, `# HELP` and `# UNIT` when the plan was made. */
  readonly family: Family | undefined;
  readonly part: NativeSeries["part"];
  readonly outputs: readonly PlannedOutput[];
}

/** The plan for each name in a line table. */
export class Plans {
  byName: Plan[] = [];
  routes: Route[] = [];
  translator: Translator | undefined;
  /** The largest number of outputs that any plan has had. */
  width = 0;
  /** Whether any name so far was that of a bucket, a quantile or a sum. */
  hasParts = false;
  #families: Families | undefined;

  /** Makes plans for new names. Returns the ids of known names whose plan has changed. */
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

/** The latest plan for each series. Brokers of one version share their `NativeSeries`, and so come to share their plans. */
const latestPlans = new WeakMap<NativeSeries, Plan>();

function sharedPlan(series: NativeSeries, plan: Plan): Plan {
  // A name without a `# TYPE` gets a new `NativeSeries` for each target, so its plan could never be shared.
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
