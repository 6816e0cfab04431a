/** What a node's metrics tell of the drops that are not MQTT's. */
import { broker } from "../../catalog/broker.js";
import { TextFeed } from "../prometheus/feed.js";
import type { Reply } from "../prometheus/reply.js";
import type { Correction } from "../amqp/source.js";
import { normalized } from "../amqp/translator.js";
import type { SourceContext } from "../source.js";
import { mixesDrops, MqttDrops, type ChannelDrops } from "./mqtt-drops.js";

const LOGINS = "rabbitmq_auth_attempts_succeeded_total";
const DROPPED = "rabbitmq_detailed_channel_messages_unroutable_dropped_total";
/** The metrics do not tell a channel's protocol, only that it publishes to the exchange which MQTT uses by default. */
const MQTT_EXCHANGE = /,exchange="amq\.topic"\}?$/;

export function dropsInMetrics(context: SourceContext): Correction {
  const { scanners, settings } = context;
  const drops = new MqttDrops(context);
  let feed: TextFeed | undefined;
  return {
    amend(out, reply, { version }, serviceMs) {
      if (!mixesDrops(version)) return;
      const hasMqtt = reply.samples(LOGINS).some(({ labels, value }) => labels.protocol === "mqtt" && value > 0);
      drops.split(out, normalized(broker.unroutable, settings.naming), hasMqtt, serviceMs);
    },
    look: (out, readFamily) =>
      drops.settle(out, async () => {
        feed ??= new TextFeed(scanners, settings.limits);
        return channelDrops(await feed.read(out, await readFamily("channel_exchange_metrics"), { rawLabels: true }));
      }),
  };
}

function channelDrops(reply: Reply): ChannelDrops {
  const { table } = reply;
  const counts = reply
    .lines(DROPPED)
    .filter((line) => reply.valueAt(line) > 0)
    .map((line) => [table.labels.text(table.labelsOf(line)), reply.valueAt(line)] as const);
  return new Map(counts.filter(([labels]) => !MQTT_EXCHANGE.test(labels)));
}
