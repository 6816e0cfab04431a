import { stringify } from "yaml";
import { broker } from "../catalog/broker.js";
import type { Labels, Metric } from "../model/metric.js";
import { prometheusLabelName, prometheusName } from "../model/prometheus-names.js";
import { TEAM } from "../process/owners.js";
import { adviceForAll, tune, type OwnerSettings, type Settings } from "./check.js";
import { customRow } from "./custom/check.js";
import type { CustomCheck } from "./custom/config.js";
import { countingOnce, type Select } from "./once.js";
import { durationText, MINUTE } from "./promql.js";
import { checkGroups } from "./table.js";
import { summaryTemplate } from "./wording.js";

const HEADER = `# Brokerscope's checks as alerting rules, for Prometheus or vmalert. Made by \`brokerscope rules\`: to change a
# threshold, set it under \`checks\` in the gateway's configuration and run that again with --config.
`;

export interface RuleOptions {
  readonly custom?: readonly CustomCheck[];
  readonly owners?: readonly OwnerSettings[];
  /**
   * The top-level `labels` of the configuration, which every series has. The recording rules group by them, to tell
   * apart clusters that have the same name.
   */
  readonly labels?: Labels;
  /** The longest time for which a healthy node may send no sample. It sets the default threshold of `NodeSilent`. */
  readonly quietMs?: number;
}

/** The checks as a Prometheus rule file, with the same settings as the gateway's own evaluation. */
export function ruleFile(
  given: Settings,
  { custom = [], owners = [], labels = {}, quietMs = 0 }: RuleOptions = {},
): string {
  const threshold = given.NodeSilent?.threshold ?? Math.max(MINUTE, quietMs) / 1000;
  const config = { ...given, NodeSilent: { ...given.NodeSilent, threshold } };
  const groups = Object.entries({ ...checkGroups, Custom: custom.map(customRow) }).map(([title, checks]) => ({
    name: `brokerscope-${title.toLowerCase()}`,
    rules: tune(checks, config, owners).map((check) => ({
      alert: check.name,
      expr: check.condition.promql(check.name),
      for: durationText(check.forMs),
      labels: { severity: check.severity, ...(check.team && { [TEAM]: check.team }) },
      annotations: {
        summary: summaryTemplate(check.summary, check.unit),
        description: adviceForAll(check) || undefined,
      },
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
