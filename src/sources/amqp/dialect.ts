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
  /** The same on every node of one cluster, and in no other. */
  readonly clusterId?: string;
  /** False for a follower, which has no queues or clients to report. */
  readonly serving: boolean;
  /** Whether the reply holds a sign of a cluster. */
  readonly clustered: boolean;
  readonly uptimeSeconds: number | undefined;
  /** `/metrics` lists every object in place of the totals. */
  readonly perObject?: boolean;
  /** Erlang's time counters hold milliseconds under names that say seconds. */
  readonly millisecondTimes?: boolean;
  /** Families that are worth asking for by default only now, since the node has their objects. */
  readonly extraFamilies?: readonly string[];
}

/** A family of `/metrics/detailed`. */
export interface DetailFamily {
  /** Matches names that only this family gives. */
  readonly names: RegExp;
  /** Its headers come and go with its objects, so their absence is no fault. */
  readonly transient?: boolean;
}

/** Reports a normalized value, which native naming hides. */
export type Report = (metric: Metric, value: number | undefined, labels?: Labels) => void;

/** Each is absent for a reply that does not give that kind of figure. */
export interface Reports {
  /** For the node's totals, which ignore the `vhosts` and `queues` filters. */
  readonly totals: Report | undefined;
  /** For the figures of single objects. It applies those filters. */
  readonly details: Report | undefined;
}

/** How a broker's two ports show themselves to someone who has mixed them up. */
export interface Ports {
  /** What to check when the connection is refused. */
  readonly startHint: string;
  /** The codes with which `/metrics` fails on the management port. */
  readonly managementFailures: readonly string[];
  /** Completes "the url is". */
  readonly managementFault: string;
  /** Judges a reply to `/api/overview`. */
  isManagement(reply: HttpReply): boolean;
  /** Whether metrics that came with these headers give cause to ask for that. */
  mayBeManagement?(headers: HttpReply["headers"], hasLogin: boolean): boolean;
}

/** All that differs between the metrics of LavinMQ and RabbitMQ. */
export interface MetricsDialect {
  readonly product: string;
  readonly ports: Ports;
  readonly series: readonly SeriesMapping[];
  readonly quirks: readonly Quirk[];
  /** The role of a serving node in a cluster. */
  readonly clusterRole: Role;
  /** Names that a serving node always has on `/metrics`, from the start of the reply to its end. */
  readonly steadyNames: RegExp;
  /** Names that every reply repeats. Dashboards join on them, which needs exactly one. */
  readonly infoNames?: RegExp;
  readonly families: ReadonlyMap<string, DetailFamily>;

  /** `undefined` if the reply is not this broker's. */
  identify(reply: Reply, headers: HttpReply["headers"]): NodeInfo | undefined;
  /** What the node that sent a reply calls itself, if the reply tells. */
  nodeName(reply: Reply): string | undefined;
  /** Why `/metrics/detailed` is not found, if the node's release explains it. */
  lacksDetails?(node: NodeInfo): Problem | undefined;
  /** What to ask of `/metrics/detailed`. */
  detailFamilies(node: NodeInfo, configured: readonly string[] | undefined): readonly string[];
  /** Which of `families` must also be asked for all vhosts, since node totals come from them. */
  totalFamilies(families: readonly string[], role: Role): readonly string[];
  /** The name under which the mapping and the quirks know a series. */
  tableName(name: string, node: NodeInfo): string;
  /** The fixed label orders that a series may have, if its labels hold names that users choose. */
  labelOrders(tableName: string): readonly LabelOrder[] | undefined;
  /** How a queue's labels are printed without escaping, less the braces. */
  readonly queueLabelText: (queue: QueueName) => string;
  quoting(tableName: string, version: string | undefined): Quoting;
  /** Whether the headers of a family stay when it has no objects. */
  keepsHeaders(version: string | undefined): boolean;
  /** Changes a reply before it is written, and reports the figures of it that the mapping cannot express. */
  amend(reply: Reply, node: NodeInfo, reports: Reports): void;
  /** Reports what is computed from several series of `/metrics`. */
  derive(reply: Reply, node: NodeInfo, role: Role, report: Report, out: Collection): void;
}

/** The used share of a limit. It is above 1 if the limit is enforced late, and `undefined` if there is no limit. */
export function utilization(used: number | undefined, limit: number | undefined): number | undefined {
  return used !== undefined && limit !== undefined && used >= 0 && limit > 0 ? used / limit : undefined;
}
