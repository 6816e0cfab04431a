import type { Collection } from "../../store/collection.js";
import { isAnswering } from "../shared/committed.js";
import { CounterRepair } from "../shared/counter-repair.js";
import { MetricsSource } from "../amqp/source.js";
import { tcpCheck } from "../shared/tcp-check.js";
import type { Source, SourceContext } from "../source.js";
import { Alarms } from "./alarms.js";
import { Cluster } from "./cluster.js";
import type { RabbitmqConfig } from "./config.js";
import { rabbitmqDialect } from "./dialect.js";
import { dropsInMetrics } from "./drops-in-metrics.js";

/** All that is asked of a RabbitMQ node, or with `url: false` of a whole cluster. */
export async function rabbitmqSources(config: RabbitmqConfig, context: SourceContext): Promise<Source[]> {
  const { management, hosted, tcp_check: address } = config;
  const { resource } = context;
  const repair = new CounterRepair(context.state);
  const cluster = new Cluster();
  const alarms = new Alarms(resource, cluster);
  const gaps = { streamTypes: hosted, streamLag: hosted };
  const shared = { repair, cluster, alarms, gaps };
  const api =
    management &&
    (await import("./management/source.js")).rabbitmqManagement({ ...config, management }, shared, context);
  const sources = api ? [api.source] : [];
  if (!hosted) {
    const dialect = rabbitmqDialect(cluster, gaps, api?.listedStreams);
    const clustered = config.cluster !== undefined;
    const options = { dialect, repair, clustered, listNames: api?.listNames, correction: dropsInMetrics(context) };
    sources.unshift(new MetricsSource(config, context, options));
  }
  // Each endpoint costs every round, so one reports all that several others bear on.
  const collect = (out: Collection): void => {
    alarms.reportBlocked(out);
    if (isAnswering(resource)) cluster.report(out);
  };
  return [
    ...sources,
    {
      endpoints: [
        { name: "publishing", derived: true, collect },
        ...(address ? [tcpCheck(address, config.timeout)] : []),
      ],
    },
  ];
}
