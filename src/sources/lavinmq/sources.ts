import { isLocal } from "../../model/address.js";
import type { Collection } from "../../store/collection.js";
import { MetricsSource } from "../amqp/source.js";
import { hostRoot } from "../host/kernel-files.js";
import { CounterRepair } from "../shared/counter-repair.js";
import { RequestBudget } from "../shared/request-budget.js";
import { tcpCheck } from "../shared/tcp-check.js";
import type { Source, SourceContext } from "../source.js";
import type { LavinmqConfig } from "./config.js";
import { scrapeCostMs } from "./costs.js";
import { lavinmqDialect } from "./dialect.js";
import { LavinmqFlow } from "./flow.js";
import { reportLeadership } from "./leadership.js";
import { MessageTotals } from "./message-totals.js";

/**
 * Creates the collectors for one LavinMQ node and its etcd. With `url: false`, the metrics are read from the management
 * port.
 */
export async function lavinmqSources(config: LavinmqConfig, context: SourceContext): Promise<Source[]> {
  const { management, etcd, tcp_check: address } = config;
  const { resource, clock, intervalMs } = context;
  const repair = new CounterRepair(context);
  const flow = new LavinmqFlow(config, context);
  const totals = new MessageTotals(repair, context);
  const budget = new RequestBudget(clock, intervalMs, () => scrapeCostMs(resource));
  const api =
    management &&
    (await import("./management/source.js")).lavinmqManagement({ ...config, management }, budget, context);
  const metrics = new MetricsSource(config, context, {
    dialect: lavinmqDialect(isLocal(config.url) ? hostRoot(context) : undefined),
    repair,
    clustered: config.cluster !== undefined || etcd !== undefined,
    listNames: api?.listNames,
  });
  // The metrics that are computed from other collected values share one `Endpoint`, because each `Endpoint` has a fixed
  // cost in every collection.
  const collect = (out: Collection): void => {
    flow.reportBlocked(out);
    reportLeadership(out, resource);
    totals.report(out);
  };
  return [
    metrics,
    ...(api ? [api.source] : []),
    ...(etcd ? [new (await import("./replicas.js")).EtcdSource(etcd, context)] : []),
    {
      endpoints: [
        { name: "publishing", derived: true, collect },
        ...(address ? [tcpCheck(address, config.timeout)] : []),
      ],
    },
  ];
}
