export type Labels = Readonly<Record<string, string>>;

/** `updown` is OTLP's non-monotonic Sum: a gauge whose series may be added up. */
export type MetricKind = "gauge" | "counter" | "updown" | "histogram" | "summary";

export interface Metric {
  readonly name: string;
  readonly kind: MetricKind;
  /** The UCUM unit, in base units. `1` is only for ratios; a gauge that is 0 or 1 has no unit. */
  readonly unit: string;
  readonly help: string;
  /** The point labels that its series may carry, for the reference page. */
  readonly labels?: readonly string[];
  /**
   * When a counter was zero. `process` is the start of the broker's process. `service` is when the node became the
   * leader or active node, or else when it started. `object` is when a queue or the like was created, which is unknown
   * but no earlier than `service`.
   */
  readonly since?: "process" | "service" | "object";
  /** The `# TYPE` of a scraped metric that keeps its own name. `/metrics` adds no unit or `_total` to such a name. */
  readonly prometheusType?: string;
  /** The `otel_scope_*` labels that a scraped series came with. */
  readonly scope?: Labels;
  /** A hidden metric is stored for the checks and the status page, but is not exported. */
  readonly hidden?: boolean;
  /**
   * The `job` and `instance` of scraped series that do not have their target's, because of `honor_labels` or a relabel
   * rule.
   */
  readonly identity?: JobAndInstance;
  /** A scraped series that OTLP carries in another form: `target_info` as the resource, `_created` as a start time. */
  readonly notInOtlp?: boolean;
  /** It is `up` or a `scrape_*` series, which the gateway adds to each scrape and relabel rules cannot drop. */
  readonly isScrapeReport?: boolean;
}

/** An empty value means that the series has no such label. */
export interface JobAndInstance {
  readonly job: string;
  readonly instance: string;
}

export const SCOPE_PREFIX = "otel_scope_";

/**
 * Which component of a metric a series holds: the plain value, `_sum`, `_count` or `_created`. A number is a histogram
 * bucket's upper bound or a summary's quantile.
 */
export type Part = "value" | "sum" | "count" | "created" | number;

export interface Exemplar {
  labels: Labels;
  value: number;
  timeMs: number | undefined;
}

export type Role = "leader" | "follower" | "peer" | "active" | "standby" | "monitor" | "standalone" | "unknown";

/**
 * When a broker's counters were zero, in milliseconds since the epoch: the start of its process, and the time when it
 * became the leader or active node. See `Metric.since`.
 */
export interface StartTimes {
  readonly process?: number;
  readonly service?: number;
}
