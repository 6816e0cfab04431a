import { stringify } from "yaml";
import { broker } from "../catalog/broker.js";
import type { Labels, Metric } from "../model/metric.js";
import { prometheusLabelName, prometheusName } from "../model/prometheus-names.js";
import { TEAM } from "../process/owners.js";
import { tune, type OwnerSettings, type Settings } from "./check.js";
import { countingOnce, type Select } from "./once.js";
import { durationText, MINUTE } from "./promql.js";
import { checkGroups } from "./table.js";
import { summaryTemplate } from "./wording.js";

const HEADER = `# Brokerscope's checks as alerting rules, for Prometheus or vmalert. Made by \`brokerscope rules\`: to change a
# threshold, set it under \`checks\` in the gateway's configuration and run that again with --config.
`;

export interface RuleOptions {
  readonly owners?: readonly OwnerSettings[];
  /** On every point. They tell clusters of one name apart. */
  readonly labels?: Labels;
  /** The longest time between two points of a node that is well. */
  readonly quietMs?: number;
}

/** The checks as a Prometheus rule file, tuned as the gateway's own evaluation is. */
export function ruleFile(given: Settings, { owners = [], labels = {}, quietMs = 0 }: RuleOptions = {}): string {
  const threshold = given.NodeSilent?.threshold ?? Math.max(MINUTE, quietMs) / 1000;
  const config = { ...given, NodeSilent: { ...given.NodeSilent, threshold } };
  const groups = Object.entries(checkGroups).map(([title, checks]) => ({
    name: `brokerscope-${title.toLowerCase()}`,
    rules: tune(checks, config, owners).map(({ name, condition, forMs, severity, summary, unit, advice, team }) => ({
      alert: name,
      expr: condition.promql(name),
      for: durationText(forMs),
      labels: { severity, ...(team && { [TEAM]: team }) },
      annotations: { summary: summaryTemplate(summary, unit), description: advice },
    })),
  }));
  const totals = { name: "brokerscope-totals", rules: recordingRules(Object.keys(labels).map(prometheusLabelName)) };
  return (
    HEADER + stringify({ groups: [...groups.filter(({ rules }) => rules.length > 0), totals] }, { lineWidth: 120 })
  );
}

/** Totals that count each queue once, whichever nodes have reported it. */
function recordingRules(labels: readonly string[]): { record: string; expr: string }[] {
  const { queues, total } = countingOnce(labels);
  const select =
    (metric: Metric): Select =>
    (...matchers) =>
      `${prometheusName(metric)}{${matchers.join(", ")}}`;
  const depth = `sum by (${[...new Set([...labels, "broker_cluster", "vhost", "queue", "queue_type", TEAM])].join(", ")})`;
  return [
    { record: "cluster:broker_messages_ready:sum", expr: total(select(broker.ready), select(broker.queueReady)) },
    { record: "cluster:broker_messages_unacked:sum", expr: total(select(broker.unacked), select(broker.queueUnacked)) },
    { record: "cluster_queue:broker_queue_depth:sum", expr: `${depth} ${queues(select(broker.queueDepth))}` },
  ];
}
