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
  for (const field of ["labels", "annotations", "startsAt", "endsAt", "status"])
    assert.deepEqual(ours.alerts[0][field], theirs.alerts[0][field]);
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
  const told = (pattern) => slack.taken.filter(({ text }) => pattern.test(text));
  const toldOnce = (pattern) => eventually(() => (assert.equal(told(pattern).length, 1), told(pattern)[0]), TIMEOUT_MS);

  await t.test("a client on another node stops acknowledging, and the message names it", async (t) => {
    await (await connectTo(t, nodes[0])).fill("invoices", 700, "quorum");
    const client = await amqp.connect(nodes[2].amqpUrl, { clientProperties: { connection_name: "billing-worker-7" } });
    defer(t, () => client.close());
    const channel = await client.createChannel();
    await channel.prefetch(685);
    const { consumerTag } = await channel.consume("invoices", () => {});

    const message = await toldOnce(/^\[WARNING\] QueueStuck on mq-1/);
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
    await toldOnce(/^\[RESOLVED\] QueueStuck/);
    const { id } = (await ask(`${gateways[0].url}/api/incidents`)).json().find(({ alert }) => alert === "QueueStuck");
    const command = launchBrokerscope(t, ["incidents", id, "--config", files[0]]);
    assert.equal(await command.exited, 0);
    assert.match(command.output.stdout, /- billing-worker-7 .* holds 685 .*\| highest +\| +700 \| +685 \|/s);
  });

  await t.test("a memory alarm blocks the whole cluster, and is one message and one alert", async () => {
    await nodes[2].ctl("set_vm_memory_high_watermark", "absolute", "10MB");
    await toldOnce(/^\[CRITICAL\] PublishersBlocked on cluster /);
    // By then every gateway has had its turn, and has found it told.
    await eventually(async () => {
      for (const { url } of gateways) {
        const claims = Object.values((await ask(`${url}/api/status?brief`)).json().claims).flatMap(Object.values);
        assert.equal(claims.filter(({ fires, toldAtMs }) => fires && toldAtMs > 0).length, 2);
      }
    }, TIMEOUT_MS);
    assert.equal(told(/PublishersBlocked/).length, 1);
    assert.equal((await alertmanager.alerts("PublishersBlocked")).length, 1);
  });
});
