/** Finds the series of one target that `/metrics` shows under a name, and that have certain labels. */
import { PointReader } from "../../formats/points.js";
import type { Labels, Metric, Part } from "../../model/metric.js";
import { globMatcher, type Matcher } from "../../model/patterns.js";
import { prometheusLabelName, prometheusName } from "../../model/prometheus-names.js";
import { formatNumber } from "../../model/series-names.js";
import { TEAM } from "../../process/owners.js";
import type { Column } from "../../store/column.js";
import type { Run } from "../../store/listing.js";
import type { Resource } from "../../store/resource.js";
import type { SeriesTable } from "../../store/series-table.js";
import { keyOf, type Subject } from "../vector.js";

/**
 * Caches the decoded labels of each series. `null` stands for a series whose labels do not satisfy the check's `match`.
 */
type Subjects = Map<number, Subject | null>;

const names = new WeakMap<Metric, string>();

function nameOf(metric: Metric): string {
  let name = names.get(metric);
  if (name === undefined) names.set(metric, (name = prometheusName(metric)));
  return name;
}

/** The suffix that `/metrics` adds to the name of a histogram or summary for one of its parts. */
function suffixOf({ kind }: Metric, part: Part): string {
  if (typeof part === "number") return kind === "histogram" ? "_bucket" : "";
  return part === "value" ? "" : `_${part}`;
}

/** Every name that `/metrics` shows for a target. */
export function shownNames(resource: Resource): string[] {
  return resource.shown().flatMap(({ live }) =>
    live.runs.flatMap(({ entry: { metric }, composite }) => {
      if (metric.hidden) return [];
      const parts: Part[] = composite ? [0, "sum", "count"] : ["value"];
      return parts.map((part) => nameOf(metric) + suffixOf(metric, part));
    }),
  );
}

/**
 * The series from one endpoint that `/metrics` shows under the wanted name. This object is valid until a series of that
 * endpoint appears or disappears.
 */
export class NamedSeries {
  /**
   * For a histogram or summary, the positions of the series with the wanted suffix, such as `_count`. `undefined` for
   * other metrics, all of whose series have the name.
   */
  readonly indexes: readonly number[] | undefined;
  readonly #parts: readonly Part[] | undefined;
  /** Caches decoded labels by the id of the label set or, for a histogram or summary, by the position of the series. */
  readonly #subjects: Subjects;

  constructor(
    readonly table: SeriesTable,
    readonly run: Run,
    suffix: string,
    byLabelSet: Subjects,
    private readonly subjectOf: (labels: Labels) => Subject | null,
  ) {
    this.#subjects = run.composite ? new Map<number, Subject | null>() : byLabelSet;
    if (!run.composite) return;
    const points = new PointReader(table.points(table.live));
    const parts = Array.from({ length: run.to - run.from }, (_, index) => points.part(run.from + index));
    this.#parts = parts;
    this.indexes = [...parts.keys()].filter((index) => suffixOf(run.entry.metric, parts[index]!) === suffix);
  }

  get column(): Column {
    return this.table.column(this.run);
  }

  /**
   * The labels of the series at `index`, decoded on first use and then cached. `null` if they do not satisfy the
   * check's `match`.
   */
  subjectAt(column: Column, index: number): Subject | null {
    const id = this.#parts ? index : column.labelSet(index);
    let subject = this.#subjects.get(id);
    if (subject === undefined) {
      const part = this.#parts?.[index];
      const bound = column.metric.kind === "histogram" ? "le" : "quantile";
      const labels = { ...column.labels(index), ...(typeof part === "number" && { [bound]: formatNumber(part) }) };
      this.#subjects.set(id, (subject = this.subjectOf(labels)));
    }
    return subject;
  }
}

export class SeriesFinder {
  readonly #matchers: readonly (readonly [string, Matcher])[];
  /**
   * Caches the search result for each endpoint. The key is the endpoint's list of metrics, which the store replaces
   * whenever a series appears or disappears.
   */
  readonly #found = new WeakMap<readonly Run[], readonly NamedSeries[]>();
  readonly #subjects = new Map<SeriesTable, { generation: number; commonLabels: Labels; byLabelSet: Subjects }>();

  constructor(
    private readonly resource: Resource,
    private readonly name: string,
    match: Readonly<Record<string, readonly string[]>>,
  ) {
    this.#matchers = Object.entries(match).map(([label, globs]) => [label, globMatcher(globs)]);
  }

  /** The series with the wanted name that `/metrics` shows now. The series of a failing endpoint are left out. */
  find(): NamedSeries[] {
    return this.resource.shown().flatMap((table) => {
      const { runs } = table.live;
      let found = this.#found.get(runs);
      if (!found) this.#found.set(runs, (found = runs.flatMap((run) => this.#seriesOf(table, run))));
      return found;
    });
  }

  #seriesOf(table: SeriesTable, run: Run): NamedSeries[] {
    const { metric } = run.entry;
    const base = nameOf(metric);
    if (metric.hidden || !(run.composite ? this.name.startsWith(base) : this.name === base)) return [];
    const { service: job, instance } = this.resource.identity;
    const [{ generation }, { commonLabels }] = [table, table.last!];
    let cache = this.#subjects.get(table);
    if (cache?.generation !== generation || cache.commonLabels !== commonLabels)
      this.#subjects.set(table, (cache = { generation, commonLabels, byLabelSet: new Map() }));
    const common = { job, instance, ...commonLabels };
    const series = new NamedSeries(table, run, this.name.slice(base.length), cache.byLabelSet, (labels) =>
      this.#subjectOf(labels, common),
    );
    return series.indexes?.length === 0 ? [] : [series];
  }

  /**
   * The labels that identify a series' alert, or `null` if the series does not match. `team` is left out, so that a
   * queue's alert continues when the queue passes to another team.
   */
  #subjectOf(own: Labels, common: Labels): Subject | null {
    const shown = new Map(
      Object.entries({ ...common, ...own }).map(([key, value]) => [prometheusLabelName(key), value]),
    );
    if (!this.#matchers.every(([label, matches]) => matches(shown.get(label) ?? ""))) return null;
    const labels =
      "broker.node" in common ? Object.fromEntries(Object.entries(own).filter(([key]) => key !== TEAM)) : own;
    return { key: keyOf(labels), labels };
  }
}
