import assert from "node:assert/strict";
import { test } from "node:test";
import amqp from "amqplib";
import { systemClock } from "../../src/runtime/clock.js";
import { defer, eventually, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile, freePort, launch, launchBrokerscope, program } from "../../tools/rig/programs.js";
import { startLavinmqSimulator } from "../../tools/simulators/lavinmq.js";
import { startGateway } from "../support/gateway.js";
import { addMonitor, connectTo } from "../support/rabbitmq-clients.js";
import { startCluster } from "../support/rabbitmq.js";
import { ask, runBrokerscope } from "../support/server.js";
import { startService } from "../support/services.js";

const TIMEOUT_MS = 90_000;

/** A real Alertmanager, which passes everything on to `hook`. */
async function startAlertmanager(t) {
  const hook = await startService(t, "webhook");
  const file = configFile(t, {
    route: { receiver: "hook", group_by: ["alertname"], group_wait: "0s", group_interval: "1s" },
    receivers: [{ name: "hook", webhook_configs: [{ url: hook.config.url }] }],
  });
  const address = `127.0.0.1:${await freePort()}`;
  const child = launch(t, program("alertmanager"), [
    `--config.file=${file}`,
    `--storage.path=${temporaryDirectory(t)}`,
    `--web.listen-address=${address}`,
    "--cluster.listen-address=",
  ]);
  const url = `http://${address}`;
  await eventually(async () => assert.ok((await fetch(`${url}/-/ready`)).ok, child.output.stderr), 60_000);
  const alerts = async (name) => (await ask(`${url}/api/v2/alerts?filter=alertname=${name}`)).json();
  return { hook, alerts, config: { type: "alertmanager", url } };
}

test("Alertmanager takes an alert and its end, and our webhook's body has the fields of its own", async (t) => {
  const alertmanager = await startAlertmanager(t);
  const own = await startService(t, "webhook");
  const name = 'a "b" {{ .c }} é\n';
  const node = await startLavinmqSimulator(t, {
    queues: [{ name: "jobs", vhost: "é {{ .c }}", ready: 9, consumers: 0 }],
  });
  const settings = {
    brokers: [{ ...node.config, cluster: name }],
    checks: { QueueWithoutConsumers: { for: "0s" } },
    notify: [alertmanager.config, own.config],
  };
  const { round } = await startGateway(t, settings, { clock: systemClock, exporter: false });
  await round();
  const [theirs, ours] = [await alertmanager.hook.took(1), await own.took(1)];
  assert.equal(theirs.commonLabels.broker_cluster, name);
  for (const field of ["labels", "annotations", "endsAt", "status"])
    assert.deepEqual(ours.alerts[0][field], theirs.alerts[0][field]);
  // Alertmanager leaves out the trailing zeros of a fraction of a second, so the same time can differ as text.
  assert.equal(new Date(theirs.alerts[0].startsAt).toISOString(), ours.alerts[0].startsAt);
  assert.deepEqual(Object.keys(ours.alerts[0]).sort(), Object.keys(theirs.alerts[0]).sort());
  assert.deepEqual(
    Object.keys(ours).filter((key) => !(key in theirs)),
    [],
  );

  node.traffic.queue("jobs").consumers = 1;
  await round();
  assert.equal((await alertmanager.hook.took(2)).status, "resolved");

  const child = launchBrokerscope(t, [
    "notify",
    "--test",
    "--config",
    configFile(t, { notify: [alertmanager.config] }),
  ]);
  assert.equal(await child.exited, 0, child.output.stdout);
  assert.equal((await alertmanager.alerts("BrokerscopeTest")).length, 1);
});

test("three RabbitMQ nodes, each with its gateway", async (t) => {
  const nodes = await startCluster(t);
  const login = await addMonitor(nodes[0]);
  const alertmanager = await startAlertmanager(t);
  const slack = await startService(t, "slack", {
    match: { alertname: ["QueueStuck", "PublishersBlocked", "PeerSilent"] },
  });
  const addresses = await Promise.all(nodes.map(async () => `127.0.0.1:${await freePort()}`));
  const files = nodes.map((node, index) =>
    configFile(t, {
      interval: "2s",
      host: false,
      state_dir: temporaryDirectory(t),
      server: { listen: addresses[index] },
      peers: addresses,
      brokers: [
        {
          type: "rabbitmq",
          node: `mq-${index + 1}`,
          url: node.metricsUrl,
          management: { ...login, url: node.managementUrl },
        },
      ],
      checks: { QueueStuck: { threshold: "6s", for: "2s" } },
      owners: [{ team: "billing", queues: ["invoices"] }],
      notify: [slack.config, alertmanager.config],
    }),
  );
  const gateways = await Promise.all(files.map((file) => runBrokerscope(t, ["--config", file])));
  const sent = (pattern) => slack.taken.filter(({ text }) => pattern.test(text));
  const sentOnce = (pattern) => eventually(() => (assert.equal(sent(pattern).length, 1), sent(pattern)[0]), TIMEOUT_MS);

  await t.test("a client on another node stops acknowledging, and the message names it", async (t) => {
    await (await connectTo(t, nodes[0])).fill("invoices", 700, "quorum");
    const client = await amqp.connect(nodes[2].amqpUrl, { clientProperties: { connection_name: "billing-worker-7" } });
    defer(t, () => client.close());
    const channel = await client.createChannel();
    await channel.prefetch(685);
    const { consumerTag } = await channel.consume("invoices", () => {});

    const message = await sentOnce(/^\[WARNING\] QueueStuck on mq-1/);
    assert.match(
      message.text,
      /Queue invoices.*Culprit: billing-worker-7 \(user guest, 127.0.0.1:\d+\) holds 685 unack/,
    );
    const [{ labels, annotations }] = await alertmanager.alerts("QueueStuck");
    assert.equal(labels.team, "billing");
    assert.match(annotations.culprits, /^billing-worker-7/);
    const { depth, unacked, consumers, node } = (
      await ask(`${gateways[1].url}/api/queue?vhost=%2F&name=invoices`)
    ).json();
    assert.deepEqual([depth, unacked, consumers, node], [700, 685, 1, "mq-1"]);

    await channel.cancel(consumerTag);
    channel.ackAll();
    await channel.purgeQueue("invoices");
    await sentOnce(/^\[RESOLVED\] QueueStuck/);
    const { id } = (await ask(`${gateways[0].url}/api/incidents`)).json().find(({ alert }) => alert === "QueueStuck");
    const command = launchBrokerscope(t, ["incidents", id, "--config", files[0]]);
    assert.equal(await command.exited, 0);
    assert.match(command.output.stdout, /- billing-worker-7 .* holds 685 .*\| highest +\| +700 \| +685 \|/s);
  });

  const changesOn = async (index, query = "") => (await ask(`${gateways[index].url}/api/changes?${query}`)).json();
  const recorded = (query, texts) =>
    eventually(
      async () => assert.deepEqual((await changesOn(1, query)).map(({ text }) => text).reverse(), texts),
      TIMEOUT_MS,
    );
  const run = async (...args) => {
    const child = launchBrokerscope(t, [...args, "--config", files[2]]);
    assert.equal(await child.exited, 0, child.output.stderr);
    return child.output.stdout;
  };

  await t.test("each change is listed once by any node, and short-lived queues are left out", async (t) => {
    const { channel } = await connectTo(t, nodes[0]);
    await channel.assertExchange("orders", "topic");
    await channel.assertQueue("billing", { durable: true });
    await channel.bindQueue("billing", "orders", "eu.#");
    const { queue: replies } = await channel.assertQueue("", { exclusive: true });
    await channel.bindQueue(replies, "orders", "#");
    const declared = ["Queue billing was declared", "The binding from orders to queue billing (key eu.#) was added"];
    await recorded("queue=billing", declared);
    // Every node must have read the binding before it goes, or the slower ones would see no change at all.
    await eventually(async () => {
      for (const index of [0, 1, 2]) assert.equal((await changesOn(index, "local&kind=binding")).length, 1);
    }, TIMEOUT_MS);

    await channel.unbindQueue("billing", "orders", "eu.#");
    const removed = "The binding from orders to queue billing (key eu.#) was removed";
    await recorded("kind=binding", [declared[1], removed]);
    await nodes[0].api("PUT", "/api/policies/%2F/cap", { pattern: "^billing$", definition: { "max-length": 1000 } });
    await recorded("kind=policy&queue=billing", [
      "Queue billing changed: policy from none to cap, length limit from none to 1000",
    ]);
    await eventually(
      async () => assert.ok((await changesOn(0)).some(({ text }) => text.startsWith("Policy cap was added"))),
      TIMEOUT_MS,
    );
    await channel.consume("billing", () => {});
    await recorded("kind=consumers&queue=billing", ["The consumers of queue billing went from 0 to 1"]);

    await nodes[0].api("POST", "/api/definitions/%2F", {
      queues: Array.from({ length: 300 }, (_, index) => ({
        name: `bulk.${index}`,
        durable: true,
        auto_delete: false,
        arguments: { "x-message-ttl": 1000 },
      })),
    });
    await eventually(async () => {
      const bulk = (await changesOn(1, "kind=queue")).filter(({ text }) => text.includes("bulk."));
      assert.deepEqual(
        bulk.map(({ count }) => count),
        [300],
      );
    }, TIMEOUT_MS);
    const printed = await run("changes", "--since", "1h");
    assert.match(printed, /binding +The binding from orders to queue billing \(key eu\.#\) was removed +\[vhost \/\]/);
    assert.ok(!printed.includes("amq.gen"));
  });

  await t.test("the audit finds what should be mended, and nothing on a queue that is set up well", async (t) => {
    const { channel } = await connectTo(t, nodes[1]);
    const bounded = { "x-max-length": 10, "x-overflow": "reject-publish" };
    await channel.assertExchange("dead", "fanout");
    await channel.assertQueue("good", { arguments: { ...bounded, "x-dead-letter-exchange": "dead" } });
    await channel.assertQueue("good.dead", { arguments: bounded });
    await channel.bindQueue("good.dead", "dead", "");
    await channel.assertQueue("lossy", { arguments: { ...bounded, "x-dead-letter-exchange": "missing" } });
    await channel.assertQueue("forgotten", { arguments: bounded });
    await channel.consume("lossy", () => {});
    const careful = (await connectTo(t, nodes[2])).channel;
    await careful.prefetch(10);
    await careful.consume("good", () => {});
    await eventually(async () => {
      const findings = (await ask(`${gateways[0].url}/api/audit?idle=4s`)).json();
      const of = (name) =>
        findings.filter(({ labels }) => (labels.queue ?? labels.exchange) === name).map(({ finding }) => finding);
      assert.deepEqual(["good", "good.dead", "lossy", "orders", "invoices", "forgotten"].map(of), [
        [],
        [],
        ["MissingDeadLetterTarget", "UnlimitedPrefetch"],
        ["UnboundExchange"],
        ["UnboundedQueue", "UnusedQueue"],
        ["UnusedQueue"],
      ]);
    }, TIMEOUT_MS);
    const printed = await run("audit");
    assert.match(printed, /^Team billing\n +UnboundedQueue.*have been observed for \d+ \w+, which is too short/s);
    assert.ok(!printed.includes("UnusedQueue"));
  });

  await t.test("a node that is down takes no queue or binding with it, and its return is a restart", async () => {
    await nodes[1].ctl("stop_app");
    const stoppedMs = Date.now();
    await eventually(async () => {
      const { queues } = (await ask(`${gateways[0].url}/metrics`)).text.match(
        /^broker_queue_unhealthy\{.*queue="good\.dead"(?<queues>.*)/m,
      ).groups;
      assert.ok(queues && Date.now() - stoppedMs > 10_000, "the bindings are read every 8 s");
    }, TIMEOUT_MS);
    await nodes[1].restart();
    await recorded("kind=restart", ["mq-2 restarted"]);
    const added = (await changesOn(0)).filter(
      ({ timeMs, kind }) => timeMs > stoppedMs && !["restart", "consumers"].includes(kind),
    );
    assert.deepEqual(
      added.filter(({ afterMs }) => afterMs > stoppedMs),
      [],
    );
    await run("changes");
  });

  await t.test("a memory alarm blocks the whole cluster, and is one message and one alert", async () => {
    await nodes[2].ctl("set_vm_memory_high_watermark", "absolute", "10MB");
    await sentOnce(/^\[CRITICAL\] PublishersBlocked on cluster of mq-/);
    // Each gateway's logs for Slack and Alertmanager have the alert once it has sent it or has seen a peer send it.
    await eventually(async () => {
      for (const { url } of gateways) {
        const { notificationLogs } = (await ask(`${url}/api/status?brief=2`)).json();
        const groups = notificationLogs.flatMap((log) => Object.entries(log.groups));
        const logged = groups.filter(
          ([key, { notified }]) => key.startsWith("PublishersBlocked") && Object.keys(notified).length > 0,
        );
        assert.equal(logged.length, 2);
      }
    }, TIMEOUT_MS);
    assert.equal(sent(/PublishersBlocked/).length, 1);
    assert.equal((await alertmanager.alerts("PublishersBlocked")).length, 1);
  });
});
