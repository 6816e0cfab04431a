/**
 * Scrapes the per-channel counts of unroutable messages from RabbitMQ before 4.0, which has no such counts per
 * exchange.
 */
import { broker } from "../../catalog/broker.js";
import { exchangeLabels, isRelease } from "../amqp/mapping.js";
import type { Supplement } from "../amqp/source.js";
import { normalized, reporter } from "../amqp/translator.js";
import type { Reply } from "../prometheus/reply.js";
import type { RequestBudget } from "../shared/request-budget.js";
import type { SourceContext } from "../source.js";
import { readChannelSamples, type ChannelSample, type RequestFamilies } from "./channel-metrics.js";
import { mixesDrops, UnroutableByChannel, type ChannelCount } from "./unroutable.js";

/** The metrics do not name a channel's protocol, so a channel counts as MQTT's if it uses MQTT's default exchange. */
const MQTT_EXCHANGE = "amq.topic";
/** An MQTT connection opens one channel to consume, and one more to publish with confirms. */
const CHANNELS_PER_MQTT_LOGIN = 2;

export function unroutableInMetrics(
  context: SourceContext,
  budget: RequestBudget,
  request: RequestFamilies,
  vhosts: readonly string[] | undefined,
): Supplement {
  let counts: UnroutableByChannel | undefined;
  const needsChannels = (version: string | undefined): boolean => isRelease(version, { from: "3.10", before: "4.0" });
  return {
    amendTotals(out, reply, { version }, serviceMs) {
      if (!needsChannels(version)) return;
      const mqttLogins = sum(reply, "rabbitmq_auth_attempts_succeeded_total", "mqtt");
      const channels = reply.value("rabbitmq_channels_opened_total") ?? 0;
      const amqpLogins = sum(reply, "rabbitmq_auth_attempts_succeeded_total", "amqp091");
      (counts ??= new UnroutableByChannel(context, budget)).split(
        out,
        normalized(broker.unroutable, context.settings.naming),
        {
          serviceMs,
          dropped: sum(reply, "rabbitmq_global_messages_unroutable_dropped_total", "amqp091"),
          returned: sum(reply, "rabbitmq_global_messages_unroutable_returned_total", "amqp091"),
          mixesMqtt: mixesDrops(version) && mqttLogins > 0,
          opened: { mqtt: mqttLogins, amqp: amqpLogins + channels - CHANNELS_PER_MQTT_LOGIN * mqttLogins },
        },
      );
    },

    async addDetails(out, { version }, signal) {
      if (!counts || !needsChannels(version)) return;
      await counts.update(out, async (account) =>
        channelCounts(await readChannelSamples(await request(["channel_exchange_metrics"], signal), version, account)),
      );
      const report = reporter(out, context);
      counts.reportExchanges((metric, value, labels) => {
        if (!labels || (vhosts?.includes(labels.vhost!) ?? true)) report(metric, value, labels);
      });
    },
  };
}

function sum(reply: Reply, name: string, protocol: string): number {
  return reply
    .samples(name)
    .reduce((total, { labels, value }) => total + (labels.protocol === protocol ? value : 0), 0);
}

function channelCounts(samples: readonly ChannelSample[]): Map<string, ChannelCount> {
  const counts = new Map<string, ChannelCount>();
  for (const { name, labels, value: count } of samples) {
    const outcome = /_unroutable_(dropped|returned)_/.exec(name)?.[1] as ChannelCount["outcome"] | undefined;
    if (!outcome) continue;
    const isMqtt = labels.exchange === MQTT_EXCHANGE;
    counts.set(JSON.stringify([outcome, labels]), { count, outcome, isMqtt, exchange: exchangeLabels(labels) });
  }
  return counts;
}
