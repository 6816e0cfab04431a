/** Incidents replayed from a real LavinMQ's replies. Where no capture shows a fault, a scene changes a figure in one. */
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { capture, withValue } from "../captures.js";
import { quickChecks, repeat } from "./stage.js";

const recorded = (path) => capture(`lavinmq/incidents/${path}`);
const queue = (name) => ({ labels: { vhost: "/", queue: name } });
const STILL_QUEUES = JSON.parse(recorded("stuck-consumer/queues-message-stats.json"));

/**
 * A node with streams, a delayed exchange and two consumers that have just taken their messages. `replies` has what it
 * and its etcd answer, by path: a text, a pair of a status and a text, or a function of the request that gives either.
 */
export async function startSite(t, { without, cluster, replies: own }) {
  const statistics = new Map(STILL_QUEUES.map((each) => [each.name, structuredClone(each)]));
  const queues = JSON.parse(recorded("delayed-exchange/queues.json")).map((each) => ({
    ...statistics.get(each.name),
    ...each,
  }));
  const replies = {
    "/metrics": recorded("delayed-exchange/metrics.prom"),
    "/metrics/detailed": recorded("delayed-exchange/detailed.prom"),
    "/api/queues": () => JSON.stringify(queues),
    "/api/vhosts": '[{"name":"/"}]',
    "/api/overview": "{}",
    "/api/aliveness-test/%2F": '{"status":"ok"}',
    ...Object.fromEntries(
      ["connections", "channels", "consumers"].map((list) => [`/api/${list}`, recorded(`stuck-consumer/${list}.json`)]),
    ),
    ...own,
  };
  const site = { replies, queues, isUp: true, log: join(temporaryDirectory(t), "lavinmq.log") };
  const url = await serve(t, async (request, response) => {
    if (!site.isUp) return void request.socket.destroy();
    const path = request.url.split("?")[0];
    const reply = (await replies[path]?.call?.(undefined, request)) ?? replies[path] ?? [404, "{}"];
    const [status, body] = Array.isArray(reply) ? reply : [200, reply];
    response
      .writeHead(status, { "content-type": path.startsWith("/metrics") ? "text/plain" : "application/json" })
      .end(body);
  });
  writeFileSync(site.log, "");
  const management = { url, username: "monitor", password: "monitor-password", aliveness_vhost: "/" };
  const etcd = cluster && { url, expected_replicas: 3 };
  const broker = { type: "lavinmq", url, management, cluster, etcd, logs: { file: site.log } };
  return Object.assign(site, { brokers: [{ ...broker, ...(without && { [without]: undefined }) }] });
}

function set({ replies }, values, path = "/metrics") {
  for (const [series, value] of Object.entries(values)) replies[path] = withValue(replies[path], series, value);
}

const setOfQueue = (site, metric, name, value) =>
  set(site, { [`lavinmq_detailed_queue_${metric}{queue="${name}", vhost="/"}`]: value }, "/metrics/detailed");

/** The recorded line, as if it had just been written. */
const logNow = ({ log }, line) => appendFileSync(log, line.replace(/^\S+/, new Date().toISOString()));

const etcdWith = (isr, candidates) => async (request) => ((await json(request)).range_end ? candidates : isr);
const HEALTHY_ETCD = { "/health": '{"health":"true"}' };

export const ACTS = [
  {
    scenes: [
      {
        title: "streams, a delayed exchange, and consumers that keep a backlog as deep as it is",
        perform: (t, { queues }) => repeat(t, 200, () => queues.forEach(({ message_stats }) => message_stats.ack++)),
      },
    ],
  },
  {
    scenes: [
      {
        title: "a consumer that never acknowledges",
        fires: { QueueStuck: { ...queue("invoices"), culprit: /^billing-worker-2$/ }, QueueDeep: queue("mail") },
      },
      {
        title: "a queue whose worker has died",
        fires: { QueueWithoutConsumers: queue("to-dc2") },
        perform: (_, site) => ["messages", "messages_ready"].forEach((metric) => setOfQueue(site, metric, "to-dc2", 7)),
      },
      {
        title: "a closed and a paused queue",
        fires: { QueueClosed: queue("damaged"), QueuePaused: queue("ok-src") },
        perform(_, { queues }) {
          queues.push(...JSON.parse(recorded("closed-at-startup/queues.json")));
          queues.find(({ name }) => name === "ok-src").state = "paused";
        },
      },
    ],
    checks: quickChecks({ QueueDeep: { threshold: 250 } }),
  },
  {
    replies: {
      "/api/shovels": recorded("shovel-federation/shovels-admin.json"),
      "/api/federation-links": recorded("shovel-federation/federation-links.json"),
    },
    scenes: [
      { title: "a dead shovel", fires: { LinkDown: { labels: { link: "to-dc2" }, summary: /Connection refused/ } } },
      {
        title: "a dead upstream",
        fires: { LinkDown: { labels: { kind: "federation" }, summary: /Connection refused/ } },
      },
    ],
  },
  {
    replies: {
      "/metrics": recorded("blocked-but-healthy/metrics.prom"),
      "/api/connections": recorded("blocked-but-healthy/connections-state.json"),
      "/api/aliveness-test/%2F": '{"status":"failed"}',
    },
    scenes: [
      {
        title: "a stop under a floor that the gateway was not told",
        fires: { PublishersBlocked: {}, AlivenessFailed: {} },
      },
    ],
  },
  {
    without: "management",
    scenes: [
      {
        title: "a queue that is closed at start-up, which only the log tells",
        fires: { QueueClosedInLog: { ...queue("damaged"), needsHistory: true } },
        perform: (_, site) => logNow(site, recorded("closed-at-startup/broker.log")),
      },
      {
        title: "a stop that only the log tells",
        fires: { PublishersBlocked: { needsHistory: true } },
        perform: (_, site) => logNow(site, "now  INFO lmq.server Low disk space: 73GiB, stopping flow\n"),
      },
    ],
  },
  {
    without: "management",
    scenes: [
      {
        title: "a login whose name imitates a closed queue",
        fires: { UnconfirmedLogEvent: { labels: { event: "queue_closed_unconfirmed" } } },
        perform(_, site) {
          const closing = `${new Date().toISOString()} ERROR lmq.queue[queue: "mail", vhost: "/"] Queue closed due to error`;
          logNow(site, `now  WARN lmq.amqp.connection_factory Authentication failure for user "x"\n${closing}\n"\n`);
        },
      },
    ],
    after: (_, __, stage) => stage.assertNeverCritical(),
  },
  {
    replies: { "/metrics": recorded("memory-limit/metrics.prom") },
    scenes: [
      { title: "memory near the cgroup's limit", fires: { MemoryNearLimit: {} } },
      {
        title: "disk, descriptors and memory maps that run out",
        fires: { DiskLow: {}, FileDescriptorsHigh: {}, MemoryMapsHigh: {} },
        perform: (_, site) =>
          set(site, {
            lavinmq_disk_space_available_bytes: 25_200_000,
            lavinmq_process_open_fds: 19_000,
            lavinmq_mfile_count: 2 ** 31,
          }),
      },
    ],
  },
  {
    scenes: [
      {
        title: "clients that reconnect and reject",
        fires: { ConnectionChurn: {}, RedeliveryHigh: {} },
        perform(t, site) {
          const counters = ["connections_opened", "global_messages_redelivered", "global_messages_delivered"];
          let count = 1000;
          repeat(t, 100, () =>
            set(site, Object.fromEntries(counters.map((name) => [`lavinmq_${name}_total`, (count += 50)]))),
          );
        },
      },
    ],
    checks: quickChecks({ ConnectionChurn: { threshold: 0 } }),
  },
  {
    scenes: [
      {
        title: "a queue that drops messages at its length limit",
        fires: { MessagesDiscarded: { labels: { reason: "maxlen" }, summary: /invoices/ } },
        perform(t, { queues }) {
          const full = queues.find(({ name }) => name === "invoices");
          full.arguments["x-max-length"] = full.messages_ready;
          repeat(t, 100, () => full.message_stats.publish++);
        },
      },
    ],
  },
  {
    cluster: "orders",
    replies: {
      "/metrics": recorded("no-leader/follower-metrics.prom"),
      "/metrics/detailed": capture("lavinmq/cluster/1-follower-detailed.prom"),
      "/v3/kv/range": etcdWith(recorded("no-leader/isr.json"), recorded("no-leader/leader-prefix.json")),
      ...HEALTHY_ETCD,
    },
    scenes: [{ title: "a follower of a cluster without a leader", fires: { NoLeader: {} } }],
  },
  {
    cluster: "orders",
    replies: {
      "/metrics": recorded("etcd-quorum-lost/follower-metrics.prom"),
      "/metrics/detailed": capture("lavinmq/cluster/1-follower-detailed.prom"),
      "/health": [503, recorded("etcd-quorum-lost/health.json")],
    },
    scenes: [
      { title: "a follower whose etcd has lost its quorum", fires: { EtcdQuorumLost: { summary: /RAFT NO LEADER/ } } },
    ],
  },
  {
    cluster: "orders",
    without: "management",
    replies: {
      "/metrics": capture("lavinmq/cluster/2-leader-follower-dead.prom"),
      "/metrics/detailed": capture("lavinmq/cluster/1-leader-detailed.prom"),
      "/v3/kv/range": etcdWith(
        capture("lavinmq/etcd/isr-shrunk.json"),
        capture("lavinmq/etcd/leader-prefix-follower-dead.json"),
      ),
      ...HEALTHY_ETCD,
    },
    scenes: [
      { title: "a leader that has lost a follower", fires: { ReplicaSetIncomplete: { summary: /short by 1/ } } },
    ],
  },
  {
    scenes: [{ title: "a broker that dies", fires: { BrokerDown: {} }, perform: (_, site) => (site.isUp = false) }],
  },
];
