import { GatewayError, type Problem } from "../model/errors.js";
import type { Labels, Metric, Role, StartTimes } from "../model/metric.js";
import type { SeriesTable } from "./series-table.js";

/** An interned label set, valid within the collection that made it. */
export type LabelSet = number;

const NO_LABELS: Labels = {};

/** What one endpoint reports in one round. It is committed whole when `collect` returns, and dropped if that throws. */
export class Collection {
  /**
   * The broker's role in its cluster, such as leader or follower, according to this response. Only the first of the
   * requests that the gateway makes to a broker sets it.
   */
  role: Role | undefined;
  /**
   * The times at which the broker's counters were zero. Only the first of the requests that the gateway makes to a
   * broker sets them, and they must be the same in every collection until the broker restarts.
   */
  starts: StartTimes | undefined;
  /** Resource attributes that the reply gave in `target_info`. */
  resourceAttributes: Labels | undefined;
  /**
   * Set when the request to the broker was postponed. The gateway then tries it again the next time it polls this
   * broker, without waiting for the request's own interval.
   */
  askAgain = false;
  /** The number of lines or rows that could not be read. */
  skipped = 0;
  readonly warnings: Problem[] = [];
  #added = 0;
  #unlabelled: LabelSet | undefined;

  constructor(
    readonly table: SeriesTable,
    /**
     * How many series this collection may have: `limits.max_series`, less the series from the target's other requests.
     */
    readonly maxSeries: number,
  ) {}

  /** Interns labels that several `add` calls share. */
  labelSet(labels: Labels): LabelSet {
    return this.table.labelSets.idOf(labels);
  }

  /**
   * Reports a value. `undefined` reports nothing, so a value that the broker omits has no series. If a series is added
   * twice, the first value is kept.
   */
  add(metric: Metric, value: number | undefined, labels: Labels | LabelSet = NO_LABELS): void {
    if (value !== undefined) this.#stage(this.seriesOf(metric, labels), value, false);
  }

  /** Like `add`, but values for one series are added up. */
  sum(metric: Metric, value: number | undefined, labels: Labels | LabelSet = NO_LABELS): void {
    if (value !== undefined) this.#stage(this.seriesOf(metric, labels), value, true);
  }

  /** The id of a series, for `addById`. It is valid until `table.generation` changes. */
  seriesOf(metric: Metric, labels: Labels | LabelSet): number {
    return this.table.staging.seriesOf(metric, "value", this.#idOf(labels));
  }

  /** Like `add`, for a source that keeps the ids of its series between collections. */
  addById(id: number, value: number): void {
    this.#stage(id, value, false);
  }

  /** Replaces each value reported so far for a metric. Costs a pass over the table. */
  rewrite(metric: Metric, replace: (value: number, labels: Labels) => number): void {
    const { staging, labelSets } = this.table;
    staging.eachStaged(metric, (id) => {
      staging.restage(id, replace(staging.staged(id), labelSets.cachedLabels(staging.labelSetOf(id))));
    });
  }

  /** Reports a problem that the operator should fix. The collection is still committed. */
  warn(problem: Problem): void {
    this.warnings.push(problem);
  }

  #idOf(labels: Labels | LabelSet): LabelSet {
    if (labels === NO_LABELS) return (this.#unlabelled ??= this.labelSet(labels));
    return typeof labels === "number" ? labels : this.labelSet(labels);
  }

  #stage(id: number, value: number, sum: boolean): void {
    const { staging } = this.table;
    if (!staging.isStaged(id) && ++this.#added > this.maxSeries) throw tooManySeries();
    staging.stage(id, value, sum);
  }
}

export function tooManySeries(): GatewayError {
  return new GatewayError("TOO_MANY_SERIES", {
    message: "the source has more series than limits.max_series allows, so this collection was dropped",
    hint: "ask for fewer families or vhosts, or raise limits.max_series",
  });
}
