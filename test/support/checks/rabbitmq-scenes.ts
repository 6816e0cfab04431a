/** Incidents staged on a real RabbitMQ. The acts of a list share their nodes, and the last ones kill them. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import amqp from "amqplib";
import { defer, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { freePort, program } from "../../../tools/rig/programs.js";
import { addMonitor, connectTo } from "../rabbitmq-clients.js";
import { startCluster } from "../rabbitmq.js";
import { healthyTraffic } from "./rabbitmq-healthy.js";
import { quickChecks, repeat } from "./stage.js";
import { stallOnStream } from "./stream-client.js";

const PLUGINS = ["shovel_management", "federation_management", "stream_management", "mqtt", "amqp1_0"];
const BODY = Buffer.from("message");
const queue = (name) => ({ labels: { vhost: "/", queue: name } });

/** Nodes whose certificate has two days left, and the gateway's settings for each. */
export async function startSite(t, version, size) {
  const [key, cert] = ["key", "cert"].map((name) => join(temporaryDirectory(t), name));
  const request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost".split(" ");
  execFileSync(program("openssl"), [...request, "-keyout", key, "-out", cert], { stdio: "ignore" });
  const address = async () => `127.0.0.1:${await freePort()}`;
  const nodes = await startCluster(t, {
    version,
    size,
    plugins: PLUGINS.map((name) => `rabbitmq_${name}`),
    files: { "key.pem": readFileSync(key), "cert.pem": readFileSync(cert) },
    settings: async (folder) => ({
      "mqtt.listeners.tcp.1": await address(),
      "stream.listeners.tcp.1": await address(),
      "listeners.ssl.1": await address(),
      "ssl_options.certfile": join(folder, "cert.pem"),
      "ssl_options.cacertfile": join(folder, "cert.pem"),
      "ssl_options.keyfile": join(folder, "key.pem"),
      "ssl_options.verify": "verify_none",
    }),
  });
  const login = await addMonitor(nodes[0]);
  const brokers = nodes.map((node) => ({
    type: "rabbitmq",
    cluster: "orders",
    node: node.name,
    url: node.metricsUrl,
    management: { ...login, url: node.managementUrl },
    tcp_check: `127.0.0.1:${node.amqpPort}`,
  }));
  return { version, nodes, brokers };
}

const calmChecks = quickChecks({ CertificateExpiring: { threshold: "1d" }, ConnectionChurn: { threshold: 20 } });

async function deleteQueues(_, { nodes: [node] }) {
  for (const { name, exclusive } of await node.api("GET", "/api/queues")) {
    // A reply queue may have gone since it was listed.
    if (!exclusive) await node.api("DELETE", `/api/queues/%2F/${encodeURIComponent(name)}`);
  }
}

const stuckConsumer = {
  title: "a consumer that never acknowledges",
  fires: { QueueStuck: { ...queue("invoices"), culprit: /^billing-2$/ } },
  async perform(t, { nodes }) {
    await (await connectTo(t, nodes[0])).fill("invoices", 120, "quorum");
    const connection = await amqp.connect(nodes.at(-1).amqpUrl, { clientProperties: { connection_name: "billing-2" } });
    defer(t, () => connection.close());
    const channel = await connection.createChannel();
    await channel.prefetch(50);
    await channel.consume("invoices", () => {});
  },
};

const deadWorker = {
  title: "a deep queue without a consumer",
  fires: { QueueWithoutConsumers: queue("mail"), QueueDeep: { ...queue("mail"), summary: /holds 600 messages/ } },
  perform: async (t, { nodes }) => (await connectTo(t, nodes[0])).fill("mail", 600),
};

const lostMessages = {
  title: "messages that overflow or match no queue",
  fires: {
    MessagesDiscarded: { labels: { reason: "maxlen" }, summary: /capped/ },
    UnroutableMessages: { labels: { outcome: "dropped" } },
  },
  async perform(t, { nodes }) {
    const { channel } = await connectTo(t, nodes[0]);
    await channel.assertQueue("capped", { durable: true, maxLength: 10 });
    repeat(t, 50, () => ["capped", "nowhere"].forEach((name) => channel.sendToQueue(name, BODY)));
  },
};

const poison = {
  title: "a consumer that rejects everything",
  fires: { RedeliveryHigh: {}, RetriesExhausted: {} },
  async perform(t, { nodes }) {
    const { channel } = await connectTo(t, nodes[0]);
    await channel.assertQueue("poison", { arguments: { "x-queue-type": "quorum", "x-delivery-limit": 3 } });
    await channel.consume("poison", (message) => message && channel.reject(message));
    repeat(t, 100, () => channel.sendToQueue("poison", BODY));
  },
};

const churn = {
  title: "a client that connects for each message",
  fires: { ConnectionChurn: {}, FileDescriptorsHigh: {} },
  perform: (t, { nodes }) => repeat(t, 200, async () => (await amqp.connect(nodes[0].amqpUrl)).close()),
};

const laggingReader = {
  title: "a stream consumer that gives no credit",
  fires: { StreamLagging: { ...queue("clicks"), culprit: /^analytics$/ } },
  async perform(t, { nodes }) {
    const { fill } = await connectTo(t, nodes[0]);
    await fill("clicks", 1, "stream");
    await stallOnStream(t, Number(nodes[0].settings["stream.listeners.tcp.1"].split(":")[1]), "clicks", "analytics");
    await fill("clicks", 300, "stream");
  },
};

function deadLink(kind, link, create) {
  return {
    title: `a ${kind} link to a peer that hangs up`,
    fires: { LinkDown: { labels: { kind, ...(link && { link }) }, summary: /is down: ./ } },
    async perform(t, { nodes: [node] }) {
      const uri = (await serve(t, () => {})).replace("http", "amqp");
      for (const [path, body] of create(uri)) {
        await node.api("PUT", path, body);
        defer(t, () => node.api("DELETE", path));
      }
    },
  };
}

const deadShovel = deadLink("shovel", "outbox", (uri) => {
  const value = { "src-uri": "amqp://", "src-queue": "outbox", "dest-uri": uri, "dest-queue": "inbox" };
  return [["/api/parameters/shovel/%2F/outbox", { value }]];
});

const deadUpstream = deadLink("federation", undefined, (uri) => [
  ["/api/parameters/federation-upstream/%2F/dc2", { value: { uri } }],
  ["/api/exchanges/%2F/federated", { type: "topic" }],
  ["/api/policies/%2F/federate", { pattern: "^federated$", definition: { "federation-upstream": "dc2" } }],
]);

const oldCertificate = {
  title: "a certificate with two days left",
  fires: { CertificateExpiring: { summary: /has 4[78] h left/ } },
};

const healthy = { scenes: healthyTraffic, checks: calmChecks };
const troubledClients = {
  before: deleteQueues,
  scenes: [
    stuckConsumer,
    deadWorker,
    lostMessages,
    poison,
    churn,
    laggingReader,
    deadShovel,
    deadUpstream,
    oldCertificate,
  ],
  checks: quickChecks({
    QueueDeep: { threshold: 500 },
    StreamLagging: { threshold: 100 },
    // PromQL spreads the few seconds of a scene over five minutes.
    ConnectionChurn: { threshold: 0 },
    // The limit may be in the millions, which no test can open.
    FileDescriptorsHigh: { threshold: "0.000000001" },
  }),
};

const setWatermark = (value) => `vm_memory_monitor:set_vm_memory_high_watermark(${value})`;

export const ALONE = [
  healthy,
  troubledClients,
  {
    before: deleteQueues,
    scenes: [
      {
        title: "a full disk and too little memory",
        fires: {
          ResourceAlarm: { labels: { kind: "disk" }, isInhibited: true },
          PublishersBlocked: { summary: /disk/ },
          DiskLow: {},
          MemoryNearWatermark: {},
        },
        async perform(t, { nodes: [node] }) {
          const limits = (disk, memory) =>
            node.ctl("eval", `rabbit_disk_monitor:set_disk_free_limit(${disk}), ${setWatermark(memory)}.`);
          await limits(2 ** 50, "{absolute, 10000000}");
          defer(t, () => limits(1000, 0.9));
        },
      },
    ],
  },
  {
    scenes: [
      {
        title: "an alarm that comes and goes every two seconds",
        fires: {
          ResourceAlarm: { labels: { kind: "memory" }, summary: /off and on/, needsHistory: true, isInhibited: true },
        },
        perform(_, { nodes: [node] }) {
          const [on, off] = ["{absolute, 10000000}", 0.9].map((value) => `${setWatermark(value)}, timer:sleep(2000)`);
          return node.ctl("eval", `spawn(fun Flap() -> ${on}, ${off}, Flap() end).`);
        },
      },
    ],
    after(_, __, { rounds }) {
      const story = rounds.map(({ firing }) => (firing.some(({ labels }) => labels.kind === "memory") ? "f" : "."));
      assert.match(story.join(""), /^\.*f{8,}$/);
    },
  },
  {
    scenes: [
      {
        title: "a broker that restarts",
        fires: { BrokerRestarting: { needsHistory: true } },
        perform: (_, { nodes: [node] }) => node.restart(),
      },
    ],
    checks: quickChecks({ BrokerRestarting: { threshold: 0 } }),
  },
  {
    scenes: [
      {
        title: "a broker that dies",
        fires: { BrokerDown: {}, ClientPortClosed: { isInhibited: true } },
        perform: (_, { nodes: [node] }) => node.kill("SIGKILL"),
      },
    ],
  },
];

/** Only the first node is watched, as its sidecar would, so that it must know of the others by itself. */
const fromFirst = (act) => ({ ...act, watched: 1 });

export const CLUSTER = [
  healthy,
  {
    before: deleteQueues,
    scenes: [
      {
        title: "a rolling restart",
        async perform(t, { nodes }) {
          await (await connectTo(t, nodes[0])).fill("replicated", 0, "quorum");
          await (await connectTo(t, nodes[1])).fill("local", 0);
          for (const node of nodes) await node.restart();
        },
      },
    ],
    // Each check waits as long as it does by default.
    checks: { DiskLow: false, CertificateExpiring: { threshold: "1d" } },
    calmRounds: 3,
  },
  fromFirst({ scenes: [stuckConsumer] }),
  fromFirst({
    scenes: [
      {
        title: "an alarm on another node",
        fires: { PublishersBlocked: { summary: /memory.*rabbit3@localhost/ } },
        async perform(t, { nodes }) {
          await nodes[2].ctl("eval", `${setWatermark("{absolute, 10000000}")}.`);
          defer(t, () => nodes[2].ctl("eval", `${setWatermark(0.9)}.`));
        },
      },
    ],
  }),
  fromFirst({
    scenes: [
      {
        title: "a node that dies with its classic queue",
        fires: { PeerUnreachable: { summary: /rabbit2@localhost/ }, QueueUnavailable: queue("local") },
        perform: (_, { nodes }) => nodes[1].kill("SIGKILL"),
      },
    ],
  }),
  fromFirst({
    scenes: [
      {
        title: "a second node that dies",
        fires: { MajorityLost: { summary: /rabbit3@localhost/ }, QueueUnavailable: queue("replicated") },
        perform: (_, { nodes }) => nodes[2].kill("SIGKILL"),
      },
    ],
  }),
];
