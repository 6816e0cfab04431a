/** The types and helpers from which the mapping tables of LavinMQ and RabbitMQ are built. */
import type { Labels, Metric } from "../../model/metric.js";
import { broker, counter, gauge, type Mapping } from "../../catalog/broker.js";

type Relabel = (labels: Labels) => Labels | undefined;

/**
 * Maps one of the broker's own metrics, named by `from`, to one of the gateway's broker-independent `broker.*` metrics.
 */
export interface SeriesMapping extends Mapping {
  /** A factor that converts the value to the metric's unit. */
  readonly scale?: number;
  /** Whether series that end up with the same labels are added together. */
  readonly sum?: boolean;
  /**
   * Converts the broker's labels to the exported labels, or returns `undefined` to drop the series. By default the
   * labels are unchanged.
   */
  readonly relabel?: Relabel;
  /**
   * The metric is a node total that is computed from detailed series, so the `vhosts` and `queues` filters do not
   * apply.
   */
  readonly nodeTotal?: boolean;
  /**
   * True if the broker's series has more detail than the metric that it is mapped to, so that it is also exported under
   * the broker's name.
   */
  readonly keepsOwnName?: boolean;
  /**
   * True if this mapping applies only to a node without a cluster, because the series counts only the clients of this
   * node.
   */
  readonly ifAlone?: boolean;
}

export interface Releases {
  readonly from?: string;
  readonly before?: string;
}

/** A defect or a special property of the series whose names match `names`. */
export interface Quirk {
  readonly names: RegExp;
  readonly note: string;
  /**
   * True if another series has the same information. The matching series are then left out under the default `naming:
   * normalized`.
   */
  readonly copy?: boolean;
  /**
   * Under `naming: normalized`, leaves out the matching series of `/metrics/detailed` that have no `queue` label,
   * because `/metrics` has them too.
   */
  readonly copyUnlessQueue?: boolean;
  /** The series are gauges, whatever type the broker declares. */
  readonly gauge?: boolean;
  /**
   * When the counter starts from zero: when the process starts, when the node begins to serve, or when its queue or
   * other object is created.
   */
  readonly since?: Metric["since"];
  /** The broker lowers this total when an object that it sums over is deleted. The gateway keeps it from falling. */
  readonly repaired?: boolean;
  /**
   * The releases in which this counter is stuck at 0. In those releases it is not exported until it has been above 0.
   */
  readonly stuck?: Releases;
  /** Some releases give milliseconds in these series, although the name says seconds. */
  readonly mayHoldMilliseconds?: boolean;
}

/** Metrics that LavinMQ and RabbitMQ export in addition to the `broker.*` metrics that all brokers share. */
export const amqp = {
  cpuTime: counter("broker.cpu.time", "s", "CPU time of the broker's process, `user` or `system`.", {
    labels: ["cpu.mode"],
    since: "process",
  }),
  queuesHosted: gauge("broker.queues.hosted", "{queue}", "Queues of which this node is the `leader` or a `follower`.", {
    labels: ["membership"],
  }),
  replicaSent: counter("broker.replica.sent", "By", "Bytes sent to a follower since it connected.", {
    labels: ["replica"],
    since: "object",
  }),
  replicaAcknowledged: counter("broker.replica.acknowledged", "By", "Bytes that a follower has acknowledged.", {
    labels: ["replica"],
    since: "object",
  }),
  replicationReceived: counter("broker.replication.received", "By", "Bytes that this follower got from its leader.", {
    labels: ["leader"],
    since: "object",
  }),
} as const;

/** Returns a `relabel` function that replaces a series' labels with these. */
export function labelled(labels: Labels): Relabel {
  return () => labels;
}

/** The labels of an exchange. The default exchange has an empty name, which a backend would read as no label. */
export function exchangeLabels({ vhost = "", exchange }: Labels): Labels {
  return { vhost, exchange: exchange || "amq.default" };
}

/** Mapping options that add up all the series of a metric into one series without labels. */
export const SUMMED = { sum: true, relabel: labelled({}) } as const;

/**
 * Maps the brokers' dead-letter counters. Both brokers also count in them the messages that were dropped because the
 * queue had no dead-letter exchange, and those are exported as discarded messages instead.
 */
export function deadLetterSeries(prefix: string): SeriesMapping[] {
  return ["expired", "maxlen", "rejected", "delivery_limit"].flatMap((reason) => {
    const mapping = (metric: Metric, dropped: boolean): SeriesMapping => ({
      metric,
      from: `${prefix}_global_messages_dead_lettered_${reason}_total`,
      note: `The series whose \`dead_letter_strategy\` is ${dropped ? "" : "not "}\`disabled\`, added up.`,
      sum: true,
      relabel: (labels) => ((labels.dead_letter_strategy === "disabled") === dropped ? { reason } : undefined),
    });
    return [mapping(broker.deadLettered, false), mapping(broker.discarded, true)];
  });
}

/**
 * Builds the rows of the manual's metric reference: each exported mapping, with notes on how the gateway corrects the
 * broker's values.
 */
export function described(series: readonly SeriesMapping[], quirks: readonly Quirk[]): Mapping[] {
  return series
    .filter(({ metric }) => !metric.hidden)
    .map(({ metric, from, note }) => {
      const notes = quirks.filter(({ names, repaired, stuck }) => (repaired ?? stuck) && names.test(from));
      return { metric, from, note: [note, ...notes.map((quirk) => quirk.note)].filter(Boolean).join(" ") || undefined };
    });
}

/** Whether a version lies in a range of releases. A version that cannot be parsed lies in no range. */
export function isRelease(version: string | undefined, { from, before }: Releases): boolean {
  const own = releaseNumber(version);
  return own >= releaseNumber(from ?? "0.0") && (before === undefined || own < releaseNumber(before));
}

function releaseNumber(version = ""): number {
  const [, major, minor] = /^v?(\d+)\.(\d+)/.exec(version) ?? [];
  return Number(major) * 1000 + Number(minor);
}
