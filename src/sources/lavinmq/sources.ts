import { isLocal } from "../../model/address.js";
import type { Collection } from "../../store/collection.js";
import { CounterRepair } from "../shared/counter-repair.js";
import { MetricsSource } from "../amqp/source.js";
import { tcpCheck } from "../shared/tcp-check.js";
import { hostRoot } from "../host/kernel-files.js";
import type { Source, SourceContext } from "../source.js";
import type { LavinmqConfig } from "./config.js";
import { lavinmqDialect } from "./dialect.js";
import { LavinmqFlow } from "./flow.js";
import { Leadership } from "./leadership.js";
import { MessageTotals } from "./message-totals.js";

/** All that is asked of a LavinMQ node and its etcd. Its management port serves the metrics too, so `url: false` reads them there. */
export async function lavinmqSources(config: LavinmqConfig, context: SourceContext): Promise<Source[]> {
  const { management, etcd, tcp_check: address } = config;
  const repair = new CounterRepair(context.state);
  const flow = new LavinmqFlow(config, context);
  const leadership = new Leadership(context.resource);
  const totals = new MessageTotals(repair, context);
  const api =
    management &&
    (await import("./management.js")).lavinmqManagement({ ...config, management }, { flow, leadership }, context);
  const metrics = new MetricsSource(config, context, {
    dialect: lavinmqDialect(isLocal(config.url) ? hostRoot(context) : undefined),
    repair,
    clustered: config.cluster !== undefined || etcd !== undefined,
    listNames: api?.listNames,
  });
  // Each endpoint costs every round, so one reports all that several others bear on.
  const collect = (out: Collection): void => {
    flow.reportBlocked(out);
    leadership.report(out);
    totals.report(out);
  };
  return [
    metrics,
    ...(api ? [api.source] : []),
    ...(etcd ? [new (await import("./replicas.js")).EtcdSource(etcd, leadership, context)] : []),
    {
      endpoints: [
        { name: "publishing", derived: true, collect },
        ...(address ? [tcpCheck(address, config.timeout)] : []),
      ],
    },
  ];
}
