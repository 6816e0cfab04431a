/** What no metric of LavinMQ or RabbitMQ shows. Each group of calls is an endpoint, so a hung one costs only itself. */
import type { AmqpConfig, LavinmqConfig, ManagementConfig, RabbitmqConfig } from "../config.js";
import type { PeerConfig } from "../../../schema/peer.js";
import { HttpClient } from "../../../runtime/http/client.js";
import type { Endpoint, Source, SourceContext } from "../../source.js";
import { withHint, type Ask, type Hints } from "./api.js";
import { askConnections } from "./connections.js";
import { Etcd } from "../../lavinmq/etcd.js";
import { LavinmqFlow } from "../../lavinmq/flow.js";
import { askPeers } from "./peers.js";
import { askAliveness, tcpCheck } from "./probes.js";
import { askQueues } from "./queues.js";
import { RabbitmqAlarms } from "../../rabbitmq/alarms.js";
import { collectReplicas } from "../../lavinmq/replicas.js";

const API_HINTS = { LOGIN_REFUSED: "check management.username and password; the user needs the tag monitoring" };
const CLUSTER_LIST_HINTS = {
  ...API_HINTS,
  TIMEOUT: "this call waits for every node, so look for a frozen or cut-off peer; else raise management.timeout",
};
const ALIVENESS_HINTS = {
  LOGIN_REFUSED: "check that management.aliveness_vhost exists, and that the user has a permission entry on it",
};
const NO_QUORUM = "check `etcdctl endpoint health --cluster`: without a quorum in etcd, the LavinMQ leader exits";
const ETCD_HINTS = {
  TIMEOUT: NO_QUORUM,
  HTTP_STATUS: NO_QUORUM,
  LOGIN_REFUSED: "check etcd.username and password; the user must be able to read PREFIX/isr and PREFIX/leader/",
};

export function managementSource(config: AmqpConfig, context: SourceContext): Source {
  const source = new ManagementSource(context);
  if (config.type === "lavinmq") source.addLavinmq(config);
  else source.addRabbitmq(config);
  if (config.tcp_check) source.endpoints.push(tcpCheck(config.tcp_check, config.timeout));
  return source;
}

function withHints(hints: Hints, collect: Endpoint["collect"]): Endpoint["collect"] {
  return async (out, signal) => {
    try {
      await collect(out, signal);
    } catch (error) {
      throw withHint(error, hints);
    }
  };
}

class ManagementSource implements Source {
  readonly endpoints: Endpoint[] = [];
  readonly #clients: HttpClient[] = [];

  constructor(private readonly context: SourceContext) {}

  addLavinmq(config: LavinmqConfig): void {
    const { context } = this;
    const { management, etcd } = config;
    if (management) {
      this.#addApi("queues", management, askQueues(config, context), API_HINTS, management.interval);
      const vhost = management.aliveness_vhost;
      if (vhost !== undefined) this.#addApi("aliveness", management, askAliveness(vhost, context), ALIVENESS_HINTS);
    }
    if (etcd) {
      const client = this.#connect(etcd.url, { ...etcd, username: undefined, password: undefined });
      const collect = collectReplicas(new Etcd(client, etcd), etcd, context);
      this.endpoints.push({ name: "etcd", collect: withHints(ETCD_HINTS, collect) });
    }
    this.#addPublishing(new LavinmqFlow(config, context));
  }

  addRabbitmq(config: RabbitmqConfig): void {
    const { context } = this;
    const { management } = config;
    const alarms = new RabbitmqAlarms(context.resource);
    if (management) {
      const lists = {
        queues: askQueues(config, context),
        connections: askConnections(context),
        peers: askPeers(context),
      };
      for (const [name, ask] of Object.entries(lists))
        this.#addApi(name, management, ask, CLUSTER_LIST_HINTS, management.interval);
      this.#addApi("alarms", management, alarms.ask, API_HINTS);
    }
    this.#addPublishing(alarms);
  }

  close(): Promise<unknown> {
    return Promise.all(this.#clients.map((client) => client.close()));
  }

  #addApi(name: string, management: ManagementConfig, ask: Ask, hints: Hints, intervalMs?: number): void {
    const client = this.#connect(management.url, management);
    this.endpoints.push({ name, intervalMs, collect: withHints(hints, (out, signal) => ask(client, out, signal)) });
  }

  #addPublishing(judge: LavinmqFlow | RabbitmqAlarms): void {
    this.endpoints.push({ name: "publishing", derived: true, collect: (out) => judge.reportBlocked(out) });
  }

  #connect(url: string, peer: PeerConfig): HttpClient {
    const client = new HttpClient(url, peer, { maxBodyBytes: this.context.settings.limits.max_body_size });
    this.#clients.push(client);
    return client;
  }
}
