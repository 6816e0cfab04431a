import { DEFAULT_METRICS_URL } from "../amqp/config.js";
import type { BrokerKind } from "../broker-kind.js";
import { sidecarSources } from "../sidecar.js";
import { rabbitmq, type RabbitmqConfig } from "./config.js";

export const rabbitmqKind: BrokerKind<RabbitmqConfig> = {
  type: "rabbitmq",
  title: "RabbitMQ",
  schema: rabbitmq,
  recognize: {
    url: DEFAULT_METRICS_URL,
    sign: /^(?:rabbitmq|erlang_vm)_/m,
    hint: "RabbitMQ needs `rabbitmq-plugins enable rabbitmq_prometheus`",
  },
  async sources(config, context) {
    const { rabbitmqSources } = await import("./sources.js");
    return [
      ...(await rabbitmqSources(config, context)),
      ...(await sidecarSources(config, context, {
        dataDirectories: ["/var/lib/rabbitmq/mnesia", "/var/lib/rabbitmq"],
        logDialect: async () => new (await import("./log-dialect.js")).RabbitmqDialect(),
      })),
    ];
  },
};
