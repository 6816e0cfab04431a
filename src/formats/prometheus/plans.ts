import { GONE, type Renumbering } from "../../bytes/shared-array.js";
import type { ByteSet } from "../../bytes/byte-set.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { Families, Family, NativeSeries } from "./families.js";
import { parseLabels, parseName } from "./labels.js";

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
export interface Shape {
  readonly decode: LabelDecoder;
  readonly relabel: Target["relabel"];
  readonly boundLabel: string | undefined;
}

/** What the lines of one name feed. */
export interface Plan {
  readonly name: string;
  /** What the headers said when the plan was made. */
  readonly family: Family | undefined;
  readonly part: NativeSeries["part"];
  readonly targets: readonly { metric: Metric; scale: number; sum: boolean; shape: number }[];
}

/** The plan for each name in a line table. */
export class Plans {
  byName: Plan[] = [];
  shapes: Shape[] = [];
  translator: Translator | undefined;

  /** Plans the new names. Returns the old ones whose plan had to change. */
  update(names: ByteSet, families: Families, translator: Translator): Set<number> {
    const anew = translator !== this.translator;
    if (anew) this.shapes = [];
    this.translator = translator;
    const changed = new Set<number>();
    for (let id = 0; id < names.count; id++) {
      const before = this.byName[id];
      const name = before?.name ?? parseName(names.text(id));
      const family = families.familyOf(name);
      if (before && !anew && sameDeclaration(before.family, family)) continue;
      if (before) changed.add(id);
      const series = families.describe(name);
      const targets = series ? this.#targetsOf(series, translator) : [];
      this.byName[id] = { name, family, part: series?.part ?? "value", targets };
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
      const known = this.shapes.findIndex(
        (shape) => shape.decode === decode && shape.relabel === relabel && shape.boundLabel === boundLabel,
      );
      return { metric, scale, sum, shape: known >= 0 ? known : this.shapes.push({ decode, relabel, boundLabel }) - 1 };
    });
  }
}

function sameDeclaration(a: Family | undefined, b: Family | undefined): boolean {
  return a?.type === b?.type && a?.help === b?.help && a?.unit === b?.unit;
}
