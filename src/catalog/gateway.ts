import type { Metric } from "../model/metric.js";
import { counter, gauge } from "./broker.js";
import { receivers } from "./receivers.js";

const ENDPOINT = { labels: ["source", "endpoint"], since: "process" } as const;
const EXPORTER = { labels: ["exporter"], since: "process" } as const;
const withLabel = ({ labels }: { labels: readonly string[] }, label: string): Pick<Metric, "labels" | "since"> => ({
  labels: [...labels, label],
  since: "process",
});

/**
 * The gateway's own metrics. The `source` label identifies the broker or other target that a series is about: its `job`
 * and `instance`, joined by a slash.
 */
export const gateway = {
  info: gauge("brokerscope.info", "", "1, with the gateway's version.", { labels: ["version"] }),
  lastReloadSuccessful: gauge(
    "brokerscope.config.last_reload.successful",
    "",
    "0 if the last reload of the configuration was refused, else 1.",
  ),
  collectionUp: gauge("brokerscope.collection.up", "", "1 if the endpoint's latest collection succeeded.", ENDPOINT),
  loginRefused: gauge(
    "brokerscope.login.refused",
    "",
    "1 while one of the source's endpoints refuses the gateway's login.",
    { labels: ["source"] },
  ),
  discoveryEmpty: gauge("brokerscope.discovery.empty", "", "1 while every entry under `discovery` lists no target."),
  collectionDuration: gauge("brokerscope.collection.duration", "s", "How long the latest collection took.", ENDPOINT),
  collectionWarnings: gauge(
    "brokerscope.collection.warnings",
    "{warning}",
    "Faults that the latest collection reported without failing.",
    ENDPOINT,
  ),
  collections: counter(
    "brokerscope.collections",
    "{collection}",
    "Collections, by `result`: `success` or `failure`.",
    withLabel(ENDPOINT, "result"),
  ),
  series: gauge("brokerscope.series", "{series}", "Series that the endpoint has now.", ENDPOINT),
  linesSkipped: counter("brokerscope.lines.skipped", "{line}", "Lines or rows that could not be read.", ENDPOINT),
  pointsSent: counter(
    "brokerscope.points.sent",
    "{point}",
    "Points and log records that the backend accepted.",
    EXPORTER,
  ),
  pointsRetried: counter(
    "brokerscope.points.retried",
    "{point}",
    "Points and log records that had to be sent again.",
    EXPORTER,
  ),
  pointsRejected: counter(
    "brokerscope.points.rejected",
    "{point}",
    "Points and log records that the backend refused in a partial success.",
    EXPORTER,
  ),
  pointsDropped: counter(
    "brokerscope.points.dropped",
    "{point}",
    "Points and log records that were lost, by `reason`: by an `exporter`, or to the rules of a `source`.",
    withLabel({ labels: [...EXPORTER.labels, ...ENDPOINT.labels] }, "reason"),
  ),
  exporterUp: gauge("brokerscope.exporter.up", "", "0 while delivery is failing.", EXPORTER),
  backlogSize: gauge("brokerscope.backlog.size", "By", "Bytes that wait to be sent.", EXPORTER),
  backlogPoints: gauge(
    "brokerscope.backlog.points",
    "{point}",
    "Points and log records that wait to be sent.",
    EXPORTER,
  ),
  backlogAge: gauge("brokerscope.backlog.age", "s", "How long the oldest of them has waited.", EXPORTER),
  backlogDurable: gauge("brokerscope.backlog.durable", "", "0 while the backlog has fallen back to memory.", EXPORTER),
  workers: gauge("brokerscope.workers", "{thread}", "Worker threads that are running."),
  cpuTime: counter("brokerscope.cpu.time", "s", "CPU time of the gateway's process.", { since: "process" }),
  memoryResident: gauge("brokerscope.memory.resident", "By", "Resident memory of the gateway's process."),
  peerUp: gauge("brokerscope.peer.up", "", "1 while another node's gateway answers.", { labels: ["peer"] }),
  notifierUp: gauge("brokerscope.notifier.up", "", "1 unless the latest attempt to notify failed.", {
    labels: ["notifier"],
  }),
  ...receivers,
} as const;
