import { DEFAULT_METRICS_URL } from "../amqp/config.js";
import type { BrokerKind } from "../broker-kind.js";
import { sidecarSources } from "../sidecar.js";
import { lavinmq, type LavinmqConfig } from "./config.js";

export const lavinmqKind: BrokerKind<LavinmqConfig> = {
  type: "lavinmq",
  title: "LavinMQ",
  schema: lavinmq,
  recognize: { url: DEFAULT_METRICS_URL, sign: /^lavinmq_/m },
  async sources(config, context) {
    const { lavinmqSources } = await import("./sources.js");
    return [
      ...(await lavinmqSources(config, context)),
      ...(await sidecarSources(config, context, {
        dataDirectories: ["/var/lib/lavinmq"],
        logDialect: async () => new (await import("./log-dialect.js")).LavinmqDialect(),
      })),
    ];
  },
};
