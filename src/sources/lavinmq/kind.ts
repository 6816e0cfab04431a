import { DEFAULT_METRICS_URL, lavinmq, type LavinmqConfig } from "../amqp/config.js";
import type { BrokerKind } from "../broker-kind.js";
import { sidecarSources } from "../sidecar.js";

export const lavinmqKind: BrokerKind<LavinmqConfig> = {
  type: "lavinmq",
  title: "LavinMQ",
  schema: lavinmq,
  recognize: { url: DEFAULT_METRICS_URL, sign: /^lavinmq_/m },
  async sources(config, context) {
    const { amqpSource } = await import("../amqp/source.js");
    const { managementSource } = await import("../amqp/management/source.js");
    return [
      amqpSource(config, context),
      managementSource(config, context),
      ...(await sidecarSources(config, context, {
        dataDirectories: ["/var/lib/lavinmq"],
        logDialect: async () => new (await import("./log-dialect.js")).LavinmqDialect(),
      })),
    ];
  },
};
