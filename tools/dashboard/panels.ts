/** What the Grafana dashboard shows. After a change, `npm run generate` rewrites config/grafana/brokerscope.json. */
import { derived } from "../../src/catalog/checks.js";
import { ledgerMetrics } from "../../src/catalog/ledger.js";
import { gateway } from "../../src/catalog/gateway.js";
import { host } from "../../src/catalog/host.js";
import { broker } from "../../src/catalog/broker.js";
import { solace } from "../../src/catalog/solace.js";
import { countingOnce, SILENT_NODES, unlessSilent, type Select } from "../../src/checks/once.js";
import { UNLESS_HOLDING } from "../../src/checks/queue-holding.js";
import type { Metric } from "../../src/model/metric.js";
import { prometheusName } from "../../src/model/prometheus-names.js";

export interface Query {
  readonly expr: string;
  readonly legend?: string;
}

export interface Panel {
  readonly type: "stat" | "table" | "timeseries";
  readonly title: string;
  readonly unit: string;
  readonly queries: readonly Query[];
  /** The colour that a stat panel takes when its value is 1 or more. */
  readonly alarm?: string;
  /** For a table: the heading of its column of values. Without one, the column is hidden. */
  readonly value?: string;
}

interface Lines {
  readonly by?: readonly string[];
  /** Added to the legend, to tell these lines from the other lines of the panel. */
  readonly word?: string | readonly string[];
  readonly operation?: "sum" | "max" | "min";
  readonly top?: number;
}

/**
 * The label matchers for the dashboard's variables. Choosing "All" gives `.*`, which also matches series that lack the
 * label, such as those of a broker without a cluster, of a host or of the gateway.
 */
const CHOSEN = 'broker_cluster=~"$cluster", broker_node=~"$node", broker_role=~"$role"';
const NODE = ["broker_cluster", "broker_node"];
/** A Solace topic endpoint may have a queue's name, and differs from it by `queue_type`. */
const QUEUE = ["vhost", "queue", "queue_type"];
/** A host or gateway is named by `instance` after a scrape, and by `service_instance_id` in VictoriaMetrics over OTLP. */
const MACHINE = ["instance", "service_instance_id"];

const select = (metric: Metric, ...matchers: string[]): string =>
  `${prometheusName(metric)}{${[CHOSEN, ...matchers].join(", ")}}`;
const selecting = (metric: Metric): Select => select.bind(undefined, metric);
/**
 * Drops the `broker_role` label. If a gateway dies during a failover, the series with the old role are not marked
 * stale, and for a while the node has series for both roles.
 */
const now: typeof select = (...selection) => `max without (broker_role) (${select(...selection)})`;
const rate: typeof select = (...selection) => `rate(${select(...selection)}[$__rate_interval])`;
/**
 * The gateway's own series belong to no broker, so they are not filtered by the dashboard's cluster, node and role
 * variables.
 */
const own = prometheusName;
const ownRate = (metric: Metric): string => `rate(${own(metric)}[$__rate_interval])`;
const once = countingOnce();
const eachQueue = (metric: Metric): string => `max without (broker_role) ${once.queues(selecting(metric))}`;

const grouped = (operation: string, labels: readonly string[], expression: string): string =>
  `${operation} by (${labels.join(", ")}) (${expression})`;
const shown = (labels: readonly string[]): string[] => labels.map((label) => `{{${label}}}`);

/** A query that draws one line for each broker node and each combination of the `by` labels. */
function perNode(expression: string, { by = [], word = [], operation = "sum", top = 0 }: Lines = {}): Query {
  const expr = grouped(operation, [...NODE, ...by], expression);
  return {
    expr: top ? `topk(${top}, ${expr})` : expr,
    legend: shown([...NODE, ...by])
      .concat(word)
      .join(" "),
  };
}

function perMachine(expression: string, { by = [], word = [], operation = "max" }: Lines = {}): Query {
  return {
    expr: grouped(operation, [...MACHINE, ...by], expression),
    legend: [shown(MACHINE).join(""), ...shown(by)].concat(word).join(" "),
  };
}

const topQueues = (expression: string): Query => perNode(expression, { by: QUEUE, top: 10 });
const firing = (severity: string): string => `sum(${unlessSilent(now(broker.alert, `severity="${severity}"`))})`;
/**
 * Finds nodes that have stopped reporting. When a host dies together with its gateway, `broker_up` stays at 1 until the
 * backend drops the series.
 */
const silent = `max without (broker_role) (count_over_time(${select(broker.up)}[10m])) ^ 0 and (${SILENT_NODES})`;

function single(type: Panel["type"]) {
  return (title: string, expr: string, more?: Partial<Panel>): Panel => ({
    type,
    title,
    unit: "short",
    queries: [{ expr }],
    ...more,
  });
}

const [stat, table] = [single("stat"), single("table")];
const graph = (title: string, unit: string, ...queries: Query[]): Panel => ({
  type: "timeseries",
  title,
  unit,
  queries,
});

/** The dashboard's sections by title, each a list of rows of panels. The panels of a row share its width equally. */
export const SECTIONS: Readonly<Record<string, readonly (readonly Panel[])[]>> = {
  Overview: [
    [
      stat("Brokers down", `sum(${silent} or 1 - ${now(broker.up)})`, { alarm: "red" }),
      stat("Critical checks", firing("critical"), { alarm: "red" }),
      stat("Warnings", firing("warning"), { alarm: "orange" }),
      stat("Unjudged checks", `sum(${now(derived.alertUnjudged)}) or 0 * sum(${select(broker.alert)})`),
      stat("Ready messages", `sum${once.total(selecting(broker.ready), selecting(broker.queueReady))}`),
      stat("Published a second", `sum(${rate(broker.published)})`),
    ],
    [
      table(
        "Nodes",
        grouped("max", [...NODE, "broker_role"], `${unlessSilent(select(broker.up))} or 0 * (${silent})`),
        { value: "up" },
      ),
      table("Firing checks", `${grouped("max", [...NODE, "alert", "severity"], select(broker.alert))} == 1`),
      table(
        "What they fire for",
        grouped(
          "max",
          [...NODE, "alert", "vhost", "queue", "queue_type", "exchange", "user", "limit", "kind", "link", "listener"],
          select(derived.alertSubject),
        ),
      ),
    ],
  ],
  Messages: [
    [
      graph(
        "Depth",
        "short",
        perNode(unlessSilent(now(broker.ready)), { word: "ready" }),
        perNode(unlessSilent(now(broker.unacked)), { word: "unacked" }),
      ),
      graph(
        "Rates",
        "cps",
        perNode(rate(broker.published), { word: "published" }),
        perNode(rate(broker.delivered), { word: "delivered" }),
        perNode(rate(broker.redelivered), { word: "redelivered" }),
      ),
      graph(
        "Not delivered",
        "cps",
        perNode(rate(broker.unroutable), { word: "unroutable" }),
        perNode(rate(broker.deadLettered), { word: "dead-lettered" }),
        perNode(rate(broker.discarded), { word: "discarded" }),
      ),
    ],
  ],
  Queues: [
    [
      graph("Deepest queues", "short", topQueues(eachQueue(broker.queueDepth))),
      graph("Fastest-growing queues", "cps", topQueues(`deriv(${select(broker.queueDepth)}[$__rate_interval])`)),
      graph("Most unacknowledged", "short", topQueues(eachQueue(broker.queueUnacked))),
    ],
    [
      graph("Longest waits", "s", topQueues(eachQueue(ledgerMetrics.waitTime))),
      graph(
        "Lost or refused, by queue",
        "cps",
        ...Object.entries({
          expired: ledgerMetrics.expired,
          discarded: ledgerMetrics.discarded,
          "dead-lettered": ledgerMetrics.deadLettered,
          refused: ledgerMetrics.refused,
        }).map(([word, metric]) => perNode(`${rate(metric)} > 0`, { by: QUEUE, word, top: 10 })),
      ),
      graph(
        "Unroutable, by exchange",
        "cps",
        perNode(`${rate(broker.exchangeUnroutable)} > 0`, { by: ["vhost", "exchange"], top: 10 }),
      ),
      table("Soonest full", `bottomk(20, ${grouped("min", [...NODE, ...QUEUE], eachQueue(ledgerMetrics.fillTime))})`, {
        unit: "s",
        value: "full in",
      }),
    ],
    [
      table(
        "Queues with messages and no consumer",
        `topk(50, ${grouped("sum", [...NODE, "vhost", "queue", "queue_type"], `${eachQueue(broker.queueReady)} > 0 and ${now(broker.queueConsumers)} == 0 ${UNLESS_HOLDING}`)})`,
        { value: "ready" },
      ),
      graph("Longest with nothing consumed", "s", topQueues(now(ledgerMetrics.stuckTime))),
      // Every node of a RabbitMQ cluster lists the same unhealthy queues.
      table(
        "Unhealthy queues",
        grouped("max", ["broker_cluster", "vhost", "queue", "queue_type", "state"], select(broker.queueUnhealthy)),
      ),
    ],
  ],
  "Clients and capacity": [
    [
      graph(
        "Clients",
        "short",
        perNode(now(broker.connections), { word: "connections" }),
        perNode(now(broker.consumers), { word: "consumers" }),
      ),
      graph(
        "Churn",
        "cps",
        perNode(rate(broker.connectionsOpened), { word: "connections" }),
        perNode(rate(broker.channelsOpened), { word: "channels" }),
        perNode(rate(broker.queuesOpened), { word: "queues" }),
      ),
      graph(
        "Alarms and blocked publishers",
        "none",
        perNode(select(broker.alarm), { by: ["kind"], word: "alarm", operation: "max" }),
        perNode(select(broker.publishingBlocked), { word: "blocked", operation: "max" }),
      ),
    ],
    [
      graph(
        "Fullest limits",
        "percentunit",
        perNode(select(broker.limitUtilization), {
          by: ["limit", "disk", "user", ...QUEUE],
          operation: "max",
          top: 10,
        }),
      ),
      graph(
        "Broker memory",
        "bytes",
        perNode(now(broker.memoryResident), { word: "resident" }),
        perNode(now(broker.memoryHeap), { word: "heap" }),
      ),
      graph("Logged events", "cps", perNode(rate(broker.events), { by: ["event"] })),
      graph("Solace spool", "bytes", perNode(now(broker.spoolUsage))),
    ],
  ],
  Replication: [
    [
      graph(
        "Replicas in sync",
        "none",
        perNode(now(broker.replicasInSync), { word: "in sync" }),
        perNode(now(broker.replicasExpected), { word: "expected" }),
      ),
      graph("Connected followers", "none", perNode(now(broker.replicasConnected))),
      graph("Follower lag", "bytes", perNode(now(broker.replicaLag), { by: ["replica"] })),
    ],
    [
      graph("Unreachable peers", "none", perNode(select(broker.peersUnreachable), { operation: "max" })),
      graph("Links up", "none", perNode(select(broker.linkUp), { by: ["kind", "vhost", "link"], operation: "min" })),
      graph("Solace redundancy up", "none", perNode(select(solace.redundancyUp), { operation: "min" })),
    ],
  ],
  "Disks and hosts": [
    [
      graph(
        "Free disk",
        "bytes",
        perNode(select(broker.diskAvailable), { word: "by the broker", operation: "min" }),
        perNode(select(broker.dataDiskAvailable), { word: "under data_dir", operation: "min" }),
      ),
      graph("Data disk latency", "s", perNode(select(broker.dataDiskLatency), { by: ["operation"], operation: "max" })),
      graph("Data disk busy", "percentunit", perNode(select(broker.dataDiskBusy), { operation: "max" })),
    ],
    [
      graph(
        "CPU by mode",
        "percentunit",
        perMachine(select(host.cpuUtilization, 'cpu_mode=~"user|system|iowait|steal"'), { by: ["cpu_mode"] }),
      ),
      graph(
        "Host memory available",
        "percentunit",
        perMachine(`${now(host.memoryAvailable)} / ${now(host.memoryLimit)}`),
      ),
      graph(
        "Disk throughput",
        "Bps",
        perMachine(rate(host.diskIo), { by: ["system_device", "disk_io_direction"], operation: "sum" }),
      ),
    ],
  ],
  "Gateways (all of them)": [
    [
      table("Failing collections", `${grouped("min", ["source", "endpoint"], own(gateway.collectionUp))} == 0`),
      graph("Slowest collections", "s", {
        expr: `topk(10, ${grouped("max", ["source", "endpoint"], own(gateway.collectionDuration))})`,
        legend: "{{source}} {{endpoint}}",
      }),
      graph(
        "Points",
        "cps",
        ...Object.entries({
          sent: gateway.pointsSent,
          rejected: gateway.pointsRejected,
          dropped: gateway.pointsDropped,
        }).map(([word, metric]) => perMachine(ownRate(metric), { by: ["exporter"], word, operation: "sum" })),
      ),
    ],
    [
      graph("Backlog", "bytes", perMachine(own(gateway.backlogSize), { by: ["exporter"] })),
      graph("Gateway CPU, of one core", "percentunit", perMachine(ownRate(gateway.cpuTime))),
      graph("Gateway memory", "bytes", perMachine(own(gateway.memoryResident))),
    ],
  ],
};
