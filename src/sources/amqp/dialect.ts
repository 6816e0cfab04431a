import type { Quirk, SeriesMapping } from "./mapping.js";
import type { Labels, Metric, Role } from "../../model/metric.js";
import type { Reply } from "../prometheus/reply.js";
import type { Problem } from "../../model/errors.js";
import type { HttpReply } from "../../runtime/http/client.js";
import type { Collection } from "../../store/collection.js";
import type { QueueName } from "../shared/queue-name.js";
import type { LabelOrder, Quoting } from "./names/label-text.js";

/** What a reply of `/metrics` says about the node that sent it. */
export interface NodeInfo {
  readonly version: string | undefined;
  /** An id that is the same on every node of one cluster, and differs between clusters. */
  readonly clusterId?: string;
  /** The name by which the other nodes of the cluster know this node. */
  readonly memberName?: string;
  /** False for a follower, which has no queues or clients to report. */
  readonly serving: boolean;
  /** Whether the reply shows that the node belongs to a cluster. */
  readonly clustered: boolean;
  readonly uptimeSeconds: number | undefined;
  /** Whether `/metrics` lists every object in place of the totals, which is RabbitMQ's per-object mode. */
  readonly perObject?: boolean;
  /** Whether Erlang's time counters hold milliseconds, although their names say seconds. */
  readonly millisecondTimes?: boolean;
  /**
   * Metric families to request from `/metrics/detailed` in addition to the defaults, because the node now has the
   * objects that they describe, such as stream consumers.
   */
  readonly extraFamilies?: readonly string[];
}

/** A group of metrics that is requested with the `family` parameter of `/metrics/detailed`. */
export interface DetailFamily {
  /** Matches the metric names that only this family gives. */
  readonly names: RegExp;
  /**
   * True if the broker prints the family's `# TYPE` lines only while it has objects to report, so that a reply without
   * those lines is still complete.
   */
  readonly transient?: boolean;
}

/**
 * Reports a value under the gateway's broker-independent `broker.*` name. With `naming: native` the value is kept for
 * the alert checks, but not exported.
 */
export type Report = (metric: Metric, value: number | undefined, labels?: Labels) => void;

/**
 * The callbacks through which broker-specific code reports values that it computes from a scrape. A callback is
 * `undefined` if another scrape reports that kind of value.
 */
export interface Reports {
  /** Reports a total for the whole node, ignoring the `vhosts` and `queues` filters. */
  readonly totals: Report | undefined;
  /** Reports a value for a single queue, exchange or other object, if the `vhosts` and `queues` filters select it. */
  readonly details: Report | undefined;
}

/** How to recognise that `url` points to a broker's management port instead of its metrics port. */
export interface Ports {
  /** What to check when the connection is refused. */
  readonly startHint: string;
  /** The error codes with which a request for `/metrics` fails on the management port. */
  readonly managementFailures: readonly string[];
  /** Words that complete the error message "the url is …". */
  readonly managementFault: string;
  /** Whether a reply to `/api/overview` came from the management port. */
  isManagement(reply: HttpReply): boolean;
  /**
   * Whether a successful reply of `/metrics` with these headers may have come from the management port. If so, the
   * gateway requests `/api/overview` to find out.
   */
  mayBeManagement?(headers: HttpReply["headers"], hasLogin: boolean): boolean;
}

/** Everything that differs between the Prometheus metrics of LavinMQ and those of RabbitMQ. */
export interface MetricsDialect {
  readonly product: string;
  readonly ports: Ports;
  readonly series: readonly SeriesMapping[];
  readonly quirks: readonly Quirk[];
  /** The `broker.role` of a cluster node that serves queues: `leader` on LavinMQ and `peer` on RabbitMQ. */
  readonly clusterRole: Role;
  /**
   * Matches the metric names that `/metrics` always has, except on a follower. They are spread over the whole reply, so
   * a truncated reply is recognised by lacking some of them.
   */
  readonly steadyNames: RegExp;
  /**
   * Matches the info metrics that both `/metrics` and `/metrics/detailed` print. Only the copy in `/metrics` is
   * exported, because a PromQL join needs exactly one series.
   */
  readonly infoNames?: RegExp;
  readonly families: ReadonlyMap<string, DetailFamily>;

  /**
   * Reads what a reply of `/metrics` says about the node. Returns `undefined` if the reply is not from this kind of
   * broker.
   */
  identify(reply: Reply, headers: HttpReply["headers"]): NodeInfo | undefined;
  /** The name of the node that sent a reply, if the reply has it. */
  nodeName(reply: Reply): string | undefined;
  /** A warning that explains a 404 for `/metrics/detailed`, if the node's release does not have that path. */
  lacksDetails?(node: NodeInfo): Problem | undefined;
  /** The families to request from `/metrics/detailed`. */
  detailFamilies(node: NodeInfo, configured: readonly string[] | undefined): readonly string[];
  /**
   * Selects from `families` the metric families that are summed into totals for the whole node. They are requested for
   * all vhosts even if the `vhosts` setting selects only some.
   */
  totalFamilies(families: readonly string[], role: Role): readonly string[];
  /** Converts a scraped metric name to the name under which the `series` and `quirks` tables list it. */
  tableName(name: string, node: NodeInfo): string;
  /**
   * The orders in which the broker may print a series' labels. `undefined` if no label holds a name that users choose.
   */
  labelOrders(tableName: string): readonly LabelOrder[] | undefined;
  /** A queue's labels as the broker prints them without escaping, and without the braces. */
  readonly queueLabelText: (queue: QueueName) => string;
  quoting(tableName: string, version: string | undefined): Quoting;
  /** Whether this broker version prints a family's `# TYPE` and `# HELP` lines even when the family has no samples. */
  keepsHeaders(version: string | undefined): boolean;
  /**
   * Corrects a parsed scrape before its series are stored, and reports the values that need more logic than a row of
   * the mapping table can express.
   */
  amend(reply: Reply, node: NodeInfo, reports: Reports): void;
  /** Reports what is computed from several series of `/metrics`. */
  derive(reply: Reply, node: NodeInfo, role: Role, report: Report, out: Collection): void;
}

/** The used share of a limit. It is above 1 if the limit is enforced late, and `undefined` if there is no limit. */
export function utilization(used: number | undefined, limit: number | undefined): number | undefined {
  return used !== undefined && limit !== undefined && used >= 0 && limit > 0 ? used / limit : undefined;
}
