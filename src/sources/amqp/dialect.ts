import type { Quirk, Row } from "./mapping.js";
import type { Labels, Metric, Role } from "../../model/metric.js";
import type { Reply } from "../../formats/prometheus/reply.js";
import type { QueueName } from "./management/queue-names.js";
import type { Layout, Quoting } from "./names/label-text.js";

/** What a reply of `/metrics` says about the node that sent it. */
export interface Sighting {
  readonly version: string | undefined;
  /** False for a LavinMQ follower, which has no queues or clients to report. */
  readonly serving: boolean;
  /** Whether the reply holds a sign of a cluster. */
  readonly clustered: boolean;
  readonly uptimeSeconds: number | undefined;
  /** RabbitMQ's `/metrics` lists every object in place of the totals. */
  readonly perObject?: boolean;
  /** Erlang's time counters hold milliseconds under names that say seconds. */
  readonly millisecondTimes?: boolean;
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

/** All that differs between LavinMQ and RabbitMQ. */
export interface Dialect {
  readonly product: string;
  readonly rows: readonly Row[];
  readonly quirks: readonly Quirk[];
  /** The role of a serving node in a cluster. */
  readonly clusterRole: Role;
  /** Names that a serving node always has on `/metrics`, from the start of the reply to its end. */
  readonly steadyNames: RegExp;
  readonly families: ReadonlyMap<string, DetailFamily>;

  /** `undefined` if the reply is not this broker's. `known` tells that a sign of a cluster is no longer needed. */
  sight(reply: Reply, versionHeader: string | undefined, known: { clustered: boolean }): Sighting | undefined;
  /** What to ask of `/metrics/detailed`. */
  detailFamilies(node: Sighting, configured: readonly string[] | undefined): readonly string[];
  /** Which of `families` must also be asked for all vhosts, since node totals come from them. */
  totalFamilies(families: readonly string[], role: Role): readonly string[];
  /** The name under which the rows and quirks know a series. */
  tableName(name: string, node: Sighting): string;
  /** The fixed label orders that a series may have, if its labels hold names that users choose. */
  layouts(tableName: string): readonly Layout[] | undefined;
  /** How a queue's labels are printed without escaping, less the braces. */
  readonly queueLabelText: (queue: QueueName) => string;
  quoting(tableName: string, version: string | undefined): Quoting;
  /** Whether the headers of a family stay when it has no objects. */
  keepsHeaders(version: string | undefined): boolean;
  /**
   * Amends a reply before it is written.
   * @param totals There if this reply is the one that node totals come from.
   * @param streams Those that the management API has listed.
   */
  amend(reply: Reply, node: Sighting, totals: Report | undefined, streams: () => QueueName[]): void;
  /** Reports what is worked out from several series of `/metrics`. */
  derive(reply: Reply, node: Sighting, role: Role, report: Report): void;
}

/** `undefined` unless both numbers are known and there is a limit. */
export function share(used: number | undefined, limit: number | undefined): number | undefined {
  return used !== undefined && limit !== undefined && used >= 0 && limit > 0 ? used / limit : undefined;
}
