import { GONE, type Renumbering } from "../../bytes/shared-array.js";
import type { ByteSet } from "../../bytes/byte-set.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { Families, Family, NativeSeries } from "../../formats/prometheus/families.js";
import { parseLabels, parseName } from "../../formats/prometheus/labels.js";

/** One series that a line feeds. */
export interface Target {
  /** A gauge or counter, or the native metric itself. */
  readonly metric: Metric;
  /** Multiplies the value. Default 1. */
  readonly scale?: number;
  /** Lines that land on one series are added up. Otherwise the first wins. */
  readonly sum?: boolean;
  /**
   * The labels of the series, or `undefined` to leave the line out. It must be pure. Share one function among
   * targets wherever you can: each label text is worked out once per function.
   */
  readonly relabel?: (labels: Labels) => Labels | undefined;
}

/** Reads label text; `undefined` if it cannot be read with certainty. */
export type LabelDecoder = (text: string) => Labels | undefined;

/** Says what the lines of a reply mean. Its answers are remembered, so pass a new one when they would change. */
export interface Translator {
  targets(series: NativeSeries): readonly Target[];
  /** Default: as the format defines it. Share one function among names wherever you can. */
  decoder?(series: NativeSeries): LabelDecoder;
}

/** One way from a label text to a label set. Targets that share one share the work. */
export interface Route {
  readonly decode: LabelDecoder;
  readonly relabel: Target["relabel"];
  readonly boundLabel: string | undefined;
}

export interface PlannedTarget {
  readonly metric: Metric;
  readonly scale: number;
  readonly sum: boolean;
  readonly route: number;
  /** It is the series as the source gave it, so a second value for it is a loss and not a copy. */
  readonly asGiven: boolean;
}

/** What the lines of one name feed. */
export interface Plan {
  readonly name: string;
  /** What the headers said when the plan was made. */
  readonly family: Family | undefined;
  /** `undefined` if OTLP has no form for such a sample. */
  readonly part: NativeSeries["part"] | undefined;
  readonly targets: readonly PlannedTarget[];
}

/** The plan for each name in a line table. */
export class Plans {
  byName: Plan[] = [];
  routes: Route[] = [];
  translator: Translator | undefined;
  /** The most targets that a plan has had. */
  width = 0;
  /** Some name has been that of a bucket, a quantile or a sum. */
  hasParts = false;
  #families: Families | undefined;

  /** Plans the new names. Returns the old ones whose plan had to change. */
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
      const targets = series ? this.#targetsOf(series, translator) : [];
      this.byName[id] = { name: series?.name ?? name, family, part: series?.part, targets };
      this.hasParts ||= targets.length > 0 && (series?.part === "bound" || series?.part === "sum");
      this.width = Math.max(this.width, targets.length);
    }
    return changed;
  }

  compact(names: Renumbering): void {
    this.byName = this.byName.filter((_, id) => names.ids[id] !== GONE);
  }

  #targetsOf(series: NativeSeries, translator: Translator): Plan["targets"] {
    const decode = translator.decoder?.(series) ?? parseLabels;
    const { boundLabel } = series;
    return translator.targets(series).map(({ metric, scale = 1, sum = false, relabel }) => {
      const known = this.routes.findIndex(
        (route) => route.decode === decode && route.relabel === relabel && route.boundLabel === boundLabel,
      );
      const route = known >= 0 ? known : this.routes.push({ decode, relabel, boundLabel }) - 1;
      return { metric, scale, sum, route, asGiven: metric === series.metric && !relabel };
    });
  }
}

function sameDeclaration(a: Family | undefined, b: Family | undefined): boolean {
  return a?.type === b?.type && a?.help === b?.help && a?.unit === b?.unit;
}
