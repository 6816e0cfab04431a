/** What the mapping tables of LavinMQ and RabbitMQ are made of. */
import type { Labels, Metric } from "../../model/metric.js";
import { broker, counter, gauge, type Mapping } from "../../catalog/broker.js";

type Relabel = (labels: Labels) => Labels | undefined;

/** A series of the broker that feeds a normalized metric. `from` is its name. */
export interface SeriesMapping extends Mapping {
  /** Multiplies the value. */
  readonly scale?: number;
  /** Series that land on one label set are added up. */
  readonly sum?: boolean;
  /** The labels of the point, or `undefined` to leave the series out. Default: the series' own. */
  readonly relabel?: Relabel;
  /** A node total that is worked out from details, and so must not see the `vhosts` and `queues` filters. */
  readonly nodeTotal?: boolean;
  /** The series says more than the metric does, so it leaves under its own name as well. */
  readonly keepsOwnName?: boolean;
  /** The row applies only while the node has no cluster, because the series counts only this node's clients. */
  readonly ifAlone?: boolean;
}

export interface Releases {
  readonly from?: string;
  readonly before?: string;
}

/** Something that is wrong with, or has to be known of, the series whose names match. */
export interface Quirk {
  readonly names: RegExp;
  readonly note: string;
  /** Another series has the same fact, so this one leaves only under native naming. */
  readonly copy?: boolean;
  /** The same as `copy`, for those of its series that belong to no queue. */
  readonly copyUnlessQueue?: boolean;
  /** A gauge, whatever the broker declares. */
  readonly gauge?: boolean;
  /** When the counter was zero. */
  readonly since?: Metric["since"];
  /** The broker lowers this total when something that it sums goes away. A fall then adds zero. */
  readonly repaired?: boolean;
  /** The releases in which this counter never moves. There it is left out for as long as it reads 0. */
  readonly stuck?: Releases;
  /** Holds milliseconds in some releases, though its name says seconds. */
  readonly mayHoldMilliseconds?: boolean;
}

/** Metrics that these two brokers add to the shared vocabulary. */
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

/** Gives every series the same labels, whichever it had. */
export function labelled(labels: Labels): Relabel {
  return () => labels;
}

/** The labels of an exchange. The default exchange has an empty name, which a backend would read as no label. */
export function exchangeLabels({ vhost = "", exchange }: Labels): Labels {
  return { vhost, exchange: exchange || "amq.default" };
}

/** Adds up all the series of a name. */
export const SUMMED = { sum: true, relabel: labelled({}) } as const;

/** Both brokers count messages that left a queue unacknowledged by reason, whether or not they had somewhere to go. */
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

/** The mapping as the reference page lists it, with what the quirks say of their series. */
export function described(series: readonly SeriesMapping[], quirks: readonly Quirk[]): Mapping[] {
  return series
    .filter(({ metric }) => !metric.hidden)
    .map(({ metric, from, note }) => {
      const notes = quirks.filter(({ names, repaired, stuck }) => (repaired ?? stuck) && names.test(from));
      return { metric, from, note: [note, ...notes.map((quirk) => quirk.note)].filter(Boolean).join(" ") || undefined };
    });
}

/** Whether a version lies in a range of releases. One that cannot be read lies in none. */
export function isRelease(version: string | undefined, { from, before }: Releases): boolean {
  const own = releaseNumber(version);
  return own >= releaseNumber(from ?? "0.0") && (before === undefined || own < releaseNumber(before));
}

function releaseNumber(version = ""): number {
  const [, major, minor] = /^v?(\d+)\.(\d+)/.exec(version) ?? [];
  return Number(major) * 1000 + Number(minor);
}
