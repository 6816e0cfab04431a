/** Silences through the real amtool and the gateway's own commands, and email through a real SMTP server. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { sendTest } from "../../src/cli/notify.js";
import { parseConfig } from "../../src/config/load.js";
import { eventually, ROOT, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile, freePort, launch, launchBrokerscope, program } from "../../tools/rig/programs.js";
import { startLavinmqSimulator } from "../../tools/simulators/lavinmq.js";
import { ask, runBrokerscope } from "../support/server.js";
import { startService } from "../support/services.js";
import { watchQueues } from "../unit/alerting/harness.js";

const tlsFile = (name) => join(ROOT, "test/fixtures/tls", name);

async function finished(child) {
  return { status: await child.exited, ...child.output };
}

test("silences from amtool and from the command line stop notifications, reach the peer and survive kill -9", async (t) => {
  const hook = await startService(t, "webhook", { match: { alertname: "QueueWithoutConsumers" } });
  const token = "one-token-for-all";
  const addresses = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const queues = ["pay.in", "mail", "jobs"].map((name) => ({ name, ready: 5 }));
  const node = await startLavinmqSimulator(t, { name: "mq-2", queues });
  const files = addresses.map((listen, index) =>
    configFile(t, {
      ...{ interval: "1s", host: false, state_dir: temporaryDirectory(t), peers: addresses },
      server: { listen, token },
      brokers: index === 1 ? [{ ...node.config, management: undefined }] : [],
      checks: { QueueWithoutConsumers: { for: "0s" } },
      notify: [hook.config],
    }),
  );
  const gateways = await Promise.all(files.map((file) => runBrokerscope(t, ["--config", file])));
  const amtool = (index, ...args) =>
    finished(launch(t, program("amtool"), [`--alertmanager.url=http://any:${token}@${addresses[index]}`, ...args]));
  const command = (index, ...args) => finished(launchBrokerscope(t, ["silence", ...args, "--config", files[index]]));
  const idsOn = async (index) =>
    (await amtool(index, "silence", "query", "-q")).stdout.split("\n").filter(Boolean).sort();

  const added = await amtool(
    0,
    "silence",
    "add",
    "QueueWithoutConsumers",
    'queue=~"pay\\\\..*"',
    "-a",
    "kim",
    "-c",
    "é deploy",
  );
  assert.equal(added.status, 0, added.stderr);
  const own = await command(0, "add", "queue=mail", "--duration", "30d", "-m", "migration");
  assert.equal(own.status, 0, own.stderr);
  const [first, second] = [added.stdout.trim(), own.stdout.trim()];
  await eventually(async () => assert.deepEqual(await idsOn(1), [first, second].sort()));

  gateways[0].child.kill("SIGKILL");
  gateways[1].child.kill("SIGKILL");
  await Promise.all(gateways.map(({ child }) => child.exited));
  await runBrokerscope(t, ["--config", files[1]]);
  for (const queue of node.traffic.queues) queue.consumers = 0;
  const queuesIn = ({ alerts }) => alerts.map(({ labels }) => labels.queue);
  assert.deepEqual(queuesIn(await hook.took(1)), ["jobs"]);

  const alerts = async (...args) => JSON.parse((await amtool(1, "-o", "json", "alert", "query", ...args)).stdout);
  assert.deepEqual(queuesIn({ alerts: await alerts("QueueWithoutConsumers") }), ["jobs"]);
  assert.deepEqual((await alerts("--silenced", "queue=mail"))[0].status.silencedBy, [second]);
  assert.match((await amtool(1, "-o", "extended", "alert", "query", "--silenced")).stdout, /queue="pay.in"/);
  assert.match((await amtool(1, "silence", "query", "queue=mail")).stdout, /queue="mail" .* migration/);
  assert.match((await amtool(1, "config", "show")).stdout, /Brokerscope/);
  assert.ok((await amtool(1, "silence", "update", first, "--duration=3h")).stdout.includes(first));
  assert.match((await command(1, "list")).stdout, /queue=~"pay\\\\\.\.\*"\n {2}active until .* by kim: é deploy/);

  const past = await amtool(1, "silence", "add", "queue=x", "-c", "x", "-a", "x", "--start=2020-01-01T00:00:00Z");
  assert.match(past.stderr, /400.*in the past/);
  assert.match((await command(1, "add", "queue=~(")).stderr, /not a valid regular expression/);

  assert.equal((await amtool(1, "silence", "expire", first)).status, 0);
  assert.equal((await command(1, "expire", second.slice(0, 8))).status, 0);
  await eventually(() => assert.deepEqual(queuesIn(hook.taken.at(-1)).sort(), ["jobs", "mail", "pay.in"]), 60_000);

  const { url } = await runBrokerscope(t, ["--config", files[0]]);
  await eventually(async () => assert.deepEqual(await idsOn(0), [], "the peer that was down learns of both ends"));
  assert.equal((await ask(`${url}/api/v2/silences`, { method: "POST", body: "{}" })).status, 401);
});

async function startSmtpServer(t, mode) {
  const port = await freePort();
  const script = join(ROOT, "test/support/smtp-server.py");
  // Debian's python3-aiosmtpd is installed for Debian's Python, which need not be the first on PATH.
  const child = launch(t, "/usr/bin/python3", [
    script,
    String(port),
    mode,
    tlsFile("server.pem"),
    tlsFile("server-key.pem"),
  ]);
  const lines = () =>
    child.output.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  await eventually(() => assert.ok(lines()[0]?.ready, child.output.stderr), 60_000);
  return {
    mails: () => lines().filter(({ headers }) => headers),
    logins: () => lines().filter(({ login }) => login).length,
    config: {
      type: "email",
      url: `${mode === "tls" ? "smtps" : "smtp"}://127.0.0.1:${port}`,
      ...{ username: "mq", password: "smtp-password", tls: { ca_file: tlsFile("ca.pem") } },
      from: "Brokerscope <mq@example.com>",
      to: ["ops@example.com"],
    },
  };
}

const attempt = (config) => sendTest(parseConfig({ notify: [config] }).notify[0]);

test("a mail is sent with STARTTLS and a login, and a name from the broker stays text", async (t) => {
  const server = await startSmtpServer(t, "starttls");
  const name = "<b>x</b> =?utf-8?q?x=0A?= Bcc: other@example.com";
  const { step, abandon, serveAgain } = await watchQueues(t, [name], {
    notify: [server.config],
    server: { listen: "127.0.0.1:0", external_url: "https://mq.example" },
  });
  await step();
  abandon();
  await step();
  serveAgain();
  await step();
  const [start, end] = await eventually(() => (assert.equal(server.mails().length, 2), server.mails()));
  assert.deepEqual([start.to, start.encrypted, start.headers.bcc], [["ops@example.com"], true, undefined]);
  assert.ok(
    start.headers.subject.startsWith(`[WARNING] QueueWithoutConsumers on mq-1: Queue ${name}`),
    start.headers.subject,
  );
  assert.match(start.headers["content-type"], /^text\/plain/);
  assert.ok(start.text.startsWith(`Queue ${name}`));
  assert.match(start.text, /^Incident: https:\/\/mq\.example\/#incident\?id=\S+$/m);
  assert.match(end.headers.subject, /^\[RESOLVED\]/);
  assert.equal(end.headers.references, start.headers.references);

  for (const [change, code, cause] of [
    [{ password: "wrong-password" }, "LOGIN_REFUSED", /535/],
    [{ tls: {} }, "TLS_FAILED", /certificate/],
    [{ url: server.config.url.replace("smtp:", "smtps:") }, "TLS_FAILED", /smtps:/],
    [{ to: ["nobody@example.com"] }, "NOTIFY_REFUSED", /550 No such user/],
    [{ url: `smtp://127.0.0.1:${await freePort()}` }, "CONNECTION_FAILED", /ECONNREFUSED/],
  ]) {
    const { problem } = await attempt({ ...server.config, ...change });
    assert.deepEqual([problem?.code, cause.test(problem?.message)], [code, true], problem?.message);
  }
  assert.match(
    (await attempt({ ...server.config, to: ["nobody@example.com", "ops@example.com"] })).answer,
    /but refused .*nobody/,
  );
});

test("smtps:// is encrypted from the start, and only a server on loopback gets a login without TLS", async (t) => {
  for (const mode of ["tls", "plain"]) {
    const server = await startSmtpServer(t, mode);
    assert.match((await attempt(server.config)).answer, /250 Queued/);
    await eventually(() => assert.deepEqual([server.mails()[0]?.encrypted, server.logins()], [mode === "tls", 1]));
    if (mode === "tls") continue;
    // 0.0.0.0 reaches the same server, but is not a loopback address.
    const { problem } = await attempt({ ...server.config, url: server.config.url.replace("127.0.0.1", "0.0.0.0") });
    assert.deepEqual([problem.code, server.logins()], ["TLS_FAILED", 1]);
  }
});
