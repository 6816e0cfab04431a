import type { Collection } from "../../store/collection.js";
import { MetricsSource } from "../amqp/source.js";
import { isAnswering } from "../shared/committed.js";
import { CounterRepair } from "../shared/counter-repair.js";
import { RequestBudget } from "../shared/request-budget.js";
import { tcpCheck } from "../shared/tcp-check.js";
import type { Source, SourceContext } from "../source.js";
import { reportBlocked } from "./alarms.js";
import type { RequestFamilies } from "./channel-metrics.js";
import { membersOf, reportCluster } from "./cluster.js";
import type { RabbitmqConfig } from "./config.js";
import { scrapeCostMs } from "./costs.js";
import { rabbitmqDialect } from "./dialect.js";
import { unroutableInMetrics } from "./unroutable-in-metrics.js";

/** Creates the collectors for one RabbitMQ node, or for a whole cluster if the configuration has `url: false`. */
export async function rabbitmqSources(config: RabbitmqConfig, context: SourceContext): Promise<Source[]> {
  const { management, hosted, tcp_check: address } = config;
  const { resource, clock, intervalMs } = context;
  const repair = new CounterRepair(context);
  const budget = new RequestBudget(clock, intervalMs, () => (hosted ? 0 : scrapeCostMs(resource)));
  const requestFamilies: RequestFamilies = (families, signal) => metrics!.requestFamilies(families, signal);
  const parts = { repair, budget, requestFamilies };
  const api =
    management &&
    (await import("./management/source.js")).rabbitmqManagement({ ...config, management }, parts, context);
  const metrics: MetricsSource | undefined = hosted
    ? undefined
    : new MetricsSource(config, context, {
        dialect: rabbitmqDialect(config.families, api?.listedStreams),
        repair,
        clustered: config.cluster !== undefined,
        listNames: api?.listNames,
        supplement: unroutableInMetrics(context, budget, requestFamilies, config.vhosts),
      });

  // The metrics that are computed from other collected values share one `Endpoint`, because each `Endpoint` has a fixed
  // cost in every collection.
  const collect = (out: Collection): void => {
    const members = membersOf(resource);
    reportBlocked(out, resource, resource.role === "standalone" || members?.size === 1);
    if (members && isAnswering(resource)) reportCluster(out, resource, members);
  };
  const endpoints = [
    { name: "publishing", derived: true, collect },
    ...(address ? [tcpCheck(address, config.timeout)] : []),
  ];
  return [...(metrics ? [metrics] : []), ...(api?.sources ?? []), { endpoints }];
}
