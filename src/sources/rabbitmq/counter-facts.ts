/**
 * Interprets the per-queue and per-exchange counters that RabbitMQ's metrics have from 4.0: whether a missing series
 * means zero, how far the counters lag, and which exchanges have unroutable messages.
 */
import { broker } from "../../catalog/broker.js";
import { counting, watching } from "../../catalog/ledger-inputs.js";
import { parseLabels } from "../../formats/prometheus/labels.js";
import type { NodeInfo, Report } from "../amqp/dialect.js";
import { withhold } from "../amqp/lines.js";
import { exchangeLabels } from "../amqp/mapping.js";
import type { Reply } from "../prometheus/reply.js";
import { LEDGER_COUNTERS, STATISTICS_DELAY_SECONDS } from "./mapping.js";

const OUTCOMES = ["dropped", "returned"];
const EXCHANGE_COUNTERS = ["published", "confirmed", ...OUTCOMES.map((outcome) => `unroutable_${outcome}`)];

/**
 * RabbitMQ prints the `# TYPE` lines of its per-queue and per-exchange counters even if it collects no such statistics.
 * A missing series for a queue or an exchange therefore means zero only if the reply has at least one series of that
 * kind.
 * @param exportsExchanges Whether the operator has asked for the exchanges' own series.
 */
export function reportCounterFacts(
  reply: Reply,
  prefix: string,
  { clustered, perObject }: NodeInfo,
  report: Report,
  exportsExchanges: boolean,
): void {
  const hasSeries = (name: string): boolean => reply.families.has(name) && reply.value(name) !== undefined;
  const queueNames = [`${prefix}queue_exchange_messages_published_total`, `${prefix}queue_messages_acked_total`];
  if (!clustered && queueNames.every((name) => reply.families.has(name)) && queueNames.some(hasSeries)) {
    report(counting.everyQueue, 1);
    for (const counter of Object.keys(LEDGER_COUNTERS)) report(counting.zeroIfAbsent, 1, { counter });
  }
  if (!clustered && queueNames.some(hasSeries)) {
    report(counting.delay, STATISTICS_DELAY_SECONDS);
    report(counting.publishedIncludesRefused, 1);
  }

  const nameOf = (counter: string): string => `${prefix}exchange_messages_${counter}_total`;
  if (!hasSeries(nameOf("published"))) return;
  report(watching.exchanges, 1);
  const { table } = reply;
  for (const outcome of OUTCOMES) {
    for (const line of reply.lines(nameOf(`unroutable_${outcome}`))) {
      const labels = reply.valueAt(line) > 0 && parseLabels(table.labels.text(table.labelsOf(line)));
      if (labels) report(broker.exchangeUnroutable, reply.valueAt(line), { ...exchangeLabels(labels), outcome });
    }
  }
  if (!exportsExchanges && !perObject) for (const counter of EXCHANGE_COUNTERS) withhold(reply, nameOf(counter));
}
