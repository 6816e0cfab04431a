import { DEFAULT_METRICS_URL, rabbitmq, type RabbitmqConfig } from "../amqp/config.js";
import type { BrokerKind } from "../broker-kind.js";
import { sidecarSources } from "../sidecar.js";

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
    const { amqpSource } = await import("../amqp/source.js");
    const { managementSource } = await import("../amqp/management/source.js");
    return [
      amqpSource(config, context),
      managementSource(config, context),
      ...(await sidecarSources(config, context, {
        dataDirectories: ["/var/lib/rabbitmq/mnesia", "/var/lib/rabbitmq"],
        logDialect: async () => new (await import("./log-dialect.js")).RabbitmqDialect(),
      })),
    ];
  },
};
