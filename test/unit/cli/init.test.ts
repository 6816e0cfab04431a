import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { parse } from "yaml";
import { loadConfig } from "../../../src/config/load.js";
import { localLavinmq } from "../../../src/sources/lavinmq/local-installation.js";
import { localRabbitmq } from "../../../src/sources/rabbitmq/local-installation.js";
import { ROOT, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startReceiver } from "../../../tools/rig/otlp.js";
import { freePort, launch } from "../../../tools/rig/programs.js";
import { startLavinmqSimulator } from "../../../tools/simulators/lavinmq.js";
import { startSolace } from "../../../tools/simulators/solace/simulator.js";
import { json, rabbitmqRoutes, replay } from "../sources/amqp/management/brokers.js";

const PASSWORD = "p#ss ${word}";

function directoryWith(t, files) {
  const directory = temporaryDirectory(t);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

/** A simulated LavinMQ whose management API checks the login, and the folder of its lavinmq.ini. */
async function startBroker(t) {
  const broker = await startLavinmqSimulator(t, { queues: [{ name: "orders" }] });
  const managementUrl = await serve(t, async (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(`monitor:${PASSWORD}`)}`) return response.writeHead(401).end();
    const reply = await fetch(broker.managementUrl + request.url);
    response.writeHead(reply.status, { "content-type": "application/json" }).end(await reply.text());
  });
  const data = directoryWith(t, { "lavinmq.log": "" });
  const ini = `[main]\ndata_dir = ${data}\nlog_file = ${data}/lavinmq.log\nfree_disk_min = 5000000\nmetrics_http_port = ${new URL(broker.url).port}\n[mgmt]\nport = ${new URL(managementUrl).port}\n`;
  return { url: broker.url, managementUrl, data, configDirectory: directoryWith(t, { "lavinmq.ini": ini }) };
}

/** Runs `init`. With `typed`, its input counts as a terminal, and each line is typed when a question appears. */
async function init(t, args, typed) {
  const preload = typed ? ["--import", "data:text/javascript,process.stdin.isTTY=true"] : [];
  const main = ["--import", join(ROOT, "tools/register.js"), join(ROOT, "src/main.ts")];
  const child = launch(t, process.execPath, [...preload, ...main, "init", ...args], {
    stdio: "pipe",
    env: { ...process.env, TERM: "dumb" },
  });
  child.stdout.on("data", (chunk) => {
    if (!chunk.endsWith(": ")) return;
    if (typed.length > 0) child.stdin.write(`${typed.shift()}\n`);
    else child.stdin.end();
  });
  return { status: await child.exited, ...child.output };
}

test("init asks again after each wrong answer, and writes a valid file with its secrets beside it", async (t) => {
  const [broker, backend, peer] = [await startBroker(t), await startReceiver(t), `127.0.0.1:${await freePort()}`];
  const messages = [];
  const slack = await serve(t, async (request, response) => {
    if (request.url !== "/T0/s3cret-hook") return response.writeHead(404).end("no_service");
    messages.push(await text(request));
    response.end("ok");
  });
  const file = join(temporaryDirectory(t), "new/brokerscope.yaml");
  const { status, stdout, stderr } = await init(
    t,
    ["--config", file, "--broker-config-dir", broker.configDirectory],
    [
      [slack],
      [""],
      ["monitor", "wrong", ""],
      ["monitor", PASSWORD, ""],
      [peer, "orders", ""],
      ["influx"],
      ["otlp", `http://${peer}`, "", ""],
      ["otlp", backend.url, "", "backend-key"],
      ["slack", `${slack}/T0/wrong`],
      ["slack", `${slack}/T0/s3cret-hook`],
    ].flat(),
  );
  assert.equal(status, 0, stdout + stderr);
  const causes = stdout.match(/(?<=That does not work: ).*/g);
  assert.equal(causes.length, 5, stdout);
  [/No .* answers/, /401/, /not one of the choices/, /REFUSED/, /404/].forEach((cause, index) =>
    assert.match(causes[index], cause),
  );
  assert.match(stdout, /lavinmqctl set_user_tags brokerscope monitoring/);
  assert.equal(messages.length, 1);
  assert.equal(backend.requests[0].headers.authorization, "Bearer backend-key");

  const written = readFileSync(file, "utf8");
  for (const secret of [PASSWORD, "s3cret-hook", "backend-key"])
    assert.ok(!(written + stdout).includes(secret), secret);
  assert.deepEqual(parse(written).brokers, [
    {
      type: "lavinmq",
      url: broker.url,
      management: { url: broker.managementUrl, username: "monitor", password: "${file:secrets/management-password}" },
      data_dir: broker.data,
      logs: { file: `${broker.data}/lavinmq.log` },
      free_disk_min: "5000000B",
      cluster: "orders",
    },
  ]);
  const { brokers, server, peers } = loadConfig(file);
  assert.equal(brokers[0].management.password.reveal(), PASSWORD);
  assert.deepEqual([server.listen.host, server.token.reveal().length, peers[0].url], ["0.0.0.0", 32, `http://${peer}`]);
  for (const name of ["management-password", "token", "otlp-secret", "slack"])
    assert.equal(statSync(join(dirname(file), "secrets", name)).mode & 0o777, 0o600);
});

test("without a terminal, init fails at a wrong login with its cause, and never overwrites a file", async (t) => {
  const broker = await startBroker(t);
  const directory = directoryWith(t, { wrong: "wrong\n", "mine.yaml": "{}" });
  const flags = [
    "--broker-config-dir",
    broker.configDirectory,
    "--username",
    "monitor",
    "--password",
    `@${directory}/wrong`,
  ];
  const [refused, existing] = await Promise.all(
    ["new.yaml", "mine.yaml"].map((name) => init(t, [...flags, "--config", join(directory, name)])),
  );
  assert.deepEqual([refused.status, existing.status], [1, 1]);
  assert.match(refused.stderr, /^INIT_FAILED: .*401[^]*lavinmqctl add_user/);
  assert.match(existing.stderr, /already exists/);
  assert.deepEqual([existsSync(join(directory, "new.yaml")), existsSync(join(directory, "secrets"))], [false, false]);
  assert.equal(readFileSync(join(directory, "mine.yaml"), "utf8"), "{}");
});

test("init --type solace asks again after a wrong password, and takes an address without a scheme", async (t) => {
  const { url } = await startSolace(t, { role: "monitor", login: { username: "monitor", password: PASSWORD } });
  const file = join(temporaryDirectory(t), "brokerscope.yaml");
  const logins = [
    [url, "monitor", "wrong"],
    [new URL(url).host, "monitor", PASSWORD],
  ];
  const { status, stdout, stderr } = await init(
    t,
    ["--type", "solace", "--config", file],
    [...logins.flat(), "", "", ""],
  );
  assert.equal(status, 0, stdout + stderr);
  assert.match(stdout, /That does not work: .*401/);
  assert.ok(!readFileSync(file, "utf8").includes("p#ss"));
  const { host, brokers } = loadConfig(file);
  assert.deepEqual([brokers[0].type, brokers[0].url, brokers[0].password.reveal()], ["solace", url, PASSWORD]);
  assert.notEqual(host, false);
});

test("init --type hosted-rabbitmq needs only the management API, and names a missing flag", async (t) => {
  const queues = json("rabbitmq/4.3.6-small.api.json")["/api/queues"];
  const { apiUrl: url } = await replay(t, undefined, { ...rabbitmqRoutes("4.3.6-small"), "/api/queues": queues });
  const file = join(temporaryDirectory(t), "brokerscope.yaml");
  const flags = ["--type", "hosted-rabbitmq", "--config", file, "--username", "monitor", "--password", PASSWORD];
  assert.match((await init(t, flags)).stderr, /^INIT_FAILED: the url of the broker's management API[^]*--url/);
  const { status, stderr } = await init(t, [...flags, "--url", url]);
  assert.equal(status, 0, stderr);
  const management = { url, username: "monitor", password: "${file:secrets/management-password}" };
  assert.deepEqual(parse(readFileSync(file, "utf8")).brokers, [{ type: "rabbitmq", url: false, management }]);
});

test("RabbitMQ's defaults, variables and conf.d files give its addresses, data directory and log", (t) => {
  assert.deepEqual(localRabbitmq.read(temporaryDirectory(t)).settings, {
    data_dir: "/var/lib/rabbitmq/mnesia",
    logs: { file: `/var/log/rabbitmq/rabbit@${hostname().split(".")[0]}.log` },
  });
  const directory = directoryWith(t, {
    "rabbitmq-env.conf":
      '#NODENAME=no\nNODENAME="bunny@mq-1"\r\nexport RABBITMQ_MNESIA_BASE=/data/mq # the large disk\n',
    "rabbitmq.conf":
      "prometheus.tcp.port = 1\nlog.dir = /logs\nmanagement.tcp.ip = ::1\nmanagement.path_prefix = /mq\n",
    "conf.d/20-metrics.conf": "prometheus.tcp.port = 9419\nprometheus.tcp.ip = 0.0.0.0\n",
    "conf.d/30-metrics.conf.bak": "prometheus.tcp.port = 2\n",
  });
  assert.deepEqual(localRabbitmq.read(directory), {
    metricsUrl: "http://127.0.0.1:9419",
    managementUrl: "http://[::1]:15672/mq",
    settings: { data_dir: "/data/mq", logs: { file: "/logs/bunny@mq-1.log" } },
  });
  const toConsole = directoryWith(t, { "rabbitmq.conf": "log.file = false\n" });
  assert.deepEqual(localRabbitmq.read(toConsole).settings.logs, { journald: "rabbitmq-server" });
});

test("lavinmq.ini gives the etcd of a cluster, and the journal where it names no log file", (t) => {
  const ini =
    "[main]\n; free_disk_min = 1\n[amqp]\nport = 5673\n[clustering]\nenabled = true\netcd_endpoints = e1:2379,e2:2379\netcd_prefix = mq\n";
  const { managementUrl, settings } = localLavinmq.read(directoryWith(t, { "lavinmq.ini": ini }));
  assert.deepEqual(
    [managementUrl, settings.logs, settings.free_disk_min, settings.etcd],
    ["http://127.0.0.1:15672", { journald: "lavinmq" }, undefined, { url: "http://e1:2379", prefix: "mq" }],
  );
});
