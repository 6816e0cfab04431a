/** Generates docs/reference/metrics.md from the mapping table. */
import type { Metric } from "../../src/model/metric.js";
import { prometheusName } from "../../src/model/prometheus-names.js";
import type { Quirk } from "../../src/sources/amqp/mapping.js";
import { lavinmqQuirks } from "../../src/sources/lavinmq/mapping.js";
import { rabbitmqQuirks } from "../../src/sources/rabbitmq/mapping.js";
import type { Mapping } from "../../src/catalog/broker.js";
import { mappingTable } from "./mapping-table.js";
import { code, table } from "./markdown.js";

const INTRODUCTION = `# Metrics

Generated from the mapping table by \`npm run generate\`.

OTLP carries the dotted name and the unit. \`/metrics\` shows the name below it, which is the one that Prometheus derives,
with the dots in label names turned into underscores. A LavinMQ or RabbitMQ series that is not listed keeps its own name.
[Names and counters](../names-and-counters.md) describes the labels that every point carries.`;

const GROUPS = [
  ["All brokers", /^broker\./],
  ["LavinMQ and RabbitMQ", /^(?:lavinmq|rabbitmq)\./],
  ["Solace", /^solace\./],
  ["The host", /^system\./],
  ["The gateway", /^brokerscope\./],
] as const;

function metricRow(metric: Metric): string[] {
  const sources = Object.entries(mappingTable).filter(([, rows]) =>
    rows.some((row) => row.metric.name === metric.name),
  );
  return [
    `${code(metric.name)}<br>${code(prometheusName(metric))}`,
    [metric.kind, ...(metric.unit ? [code(metric.unit)] : [])].join(", "),
    (metric.labels ?? []).map(code).join(", "),
    sources.map(([name]) => name).join(", "),
    metric.help,
  ];
}

function origins(rows: readonly Mapping[]): string {
  const sorted = rows.toSorted((a, b) => (a.metric.name < b.metric.name ? -1 : Number(a.metric.name > b.metric.name)));
  return table(
    ["Metric", "From", "Note"],
    sorted.map(({ metric, from, note = "" }) => [
      code(metric.name),
      from.startsWith("the ") || from.includes("`") ? from : code(from),
      note,
    ]),
  );
}

function corrections(quirks: readonly Quirk[]): string {
  return table(
    ["The broker's series", "Treatment"],
    quirks.map(({ names, note }) => [code(names.source), note]),
  );
}

export function metricsReference(): string {
  const rows = Object.values(mappingTable).flat();
  const metrics = [...new Map(rows.map(({ metric }) => [metric.name, metric])).values()].sort((a, b) =>
    a.name < b.name ? -1 : 1,
  );
  const { LavinMQ, RabbitMQ, Solace, Host, Logs, Checks } = mappingTable;
  const sections = [
    INTRODUCTION,
    ...GROUPS.flatMap(([title, names]) => [
      `## ${title}`,
      table(
        ["Name", "Kind, unit", "Labels", "Source", "Meaning"],
        metrics.filter(({ name }) => names.test(name)).map(metricRow),
      ),
    ]),
    "## Where each value comes from",
    "### LavinMQ",
    origins(LavinMQ),
    corrections(lavinmqQuirks),
    "### RabbitMQ",
    origins(RabbitMQ),
    corrections(rabbitmqQuirks),
    "### SEMP",
    origins(Solace),
    "### Host, logs and checks",
    origins([...Host, ...Logs, ...Checks]),
  ];
  return `${sections.join("\n\n")}\n`;
}
