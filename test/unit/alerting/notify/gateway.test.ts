import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, serve } from "../../../../tools/rig/basics.js";
import { configFile, launchBrokerscope } from "../../../../tools/rig/programs.js";
import { startService, TOKEN } from "../../../support/services.js";
import { AT_ONCE, MINUTE, startOnCall, watchQueues } from "../harness.js";

const queuesIn = (body, status = "firing") =>
  body.alerts.filter((alert) => alert.status === status).map(({ labels }) => labels.queue);
const statuses = ({ taken }) => taken.map(({ status }) => status);

async function withWebhook(t, names = ["jobs"], settings = {}) {
  const hook = await startService(t, "webhook");
  const running = await watchQueues(t, names, { notify: [hook.config], ...settings });
  await running.step();
  return { ...running, hook };
}

test("every service gets one start and one end, and a name stays text", async (t) => {
  const name = "<!channel> *x* [a](b)";
  const all = await Promise.all(
    ["alertmanager", "slack", "teams", "pagerduty", "webhook"].map((type) => startService(t, type)),
  );
  const { step, abandon, serveAgain, clock } = await watchQueues(t, [name], {
    notify: all.map(({ config }) => config),
    labels: { env: "prod" },
  });
  await step();
  abandon();
  await step();
  const startsAt = new Date(clock.now()).toISOString();
  await step();
  serveAgain();
  await step();

  const [alertmanager, slack, teams, pagerduty, webhook] = all.map(({ taken }) => taken);
  assert.deepEqual(
    all.map(({ taken }) => taken.length),
    [2, 2, 2, 2, 2],
  );
  const labels = { alertname: "QueueWithoutConsumers", severity: "warning", broker_node: "mq-1", env: "prod" };
  assert.deepEqual(alertmanager[0][0].labels, { ...labels, vhost: "/", queue: name });
  assert.deepEqual(
    [alertmanager[1][0].startsAt, alertmanager[1][0].endsAt],
    [startsAt, new Date(clock.now()).toISOString()],
  );
  assert.match(slack[0].text, /^\[WARNING\] QueueWithoutConsumers on mq-1: Queue &lt;!channel&gt; .* has 5 ready/);
  assert.match(JSON.stringify(slack[0].blocks), /since 2027-01-01 00:00:30 UTC.*What to do: Its worker/);
  assert.match(slack[1].text, /^\[RESOLVED\]/);
  assert.ok(JSON.stringify(teams[0]).includes(name));
  assert.deepEqual(
    pagerduty.map(({ event_action, dedup_key }) => [event_action, dedup_key]),
    ["trigger", "resolve"].map((action) => [action, pagerduty[0].dedup_key]),
  );
  assert.deepEqual(statuses({ taken: webhook }), ["firing", "resolved"]);
  assert.equal(webhook[0].alerts[0].endsAt, "0001-01-01T00:00:00Z");
});

test("a thousand queues that fire at once are one message", async (t) => {
  const names = Array.from({ length: 1000 }, (_, index) => `q${index}`);
  const { step, abandon, hook } = await withWebhook(t, names);
  abandon();
  for (let rounds = 0; rounds < 5; rounds++) await step(MINUTE);
  assert.equal(hook.taken.length, 1);
  assert.equal(hook.taken[0].alerts.length + hook.taken[0].truncatedAlerts, 1000);
});

test("an alert whose broker is down stays open", async (t) => {
  const { step, abandon, serveAgain, node, hook } = await withWebhook(t, ["jobs"], {
    checks: { ...AT_ONCE, BrokerDown: false, CollectionFailing: false },
  });
  abandon();
  await step();
  node.down = true;
  for (let rounds = 0; rounds < 10; rounds++) await step(MINUTE);
  node.down = false;
  await step();
  assert.deepEqual(statuses(hook), ["firing"]);
  serveAgain();
  await step();
  assert.deepEqual(statuses(hook), ["firing", "resolved"]);
});

test("a restart repeats nothing, and still sends an end that it missed", async (t) => {
  const { step, abandon, serveAgain, restart, hook, settings, clock } = await withWebhook(t);
  abandon();
  await step();
  const second = await restart();
  await second.step();
  await second.step();
  await second.stop();
  assert.deepEqual(statuses(hook), ["firing"]);

  serveAgain();
  await (await startOnCall(t, settings, clock)).step();
  assert.deepEqual(statuses(hook), ["firing", "resolved"]);
});

test("a reload repeats nothing, sends a new notifier what fires, and says so when a broker is dropped", async (t) => {
  const { step, abandon, change, hook, settings } = await withWebhook(t);
  abandon();
  await step();
  const added = await startService(t, "webhook", { match: { severity: "warning" } });
  await change({
    notify: [added.config, { ...hook.config, timeout: "5s" }],
    brokers: [{ ...settings.brokers[0], timeout: "9s" }],
  });
  await step();
  assert.deepEqual([statuses(hook), statuses(added)], [["firing"], ["firing"]]);
  await change({ brokers: [] });
  await step();
  assert.match(hook.taken[1].commonAnnotations.remark, /no longer watches/);
});

test("what starts and ends during an outage is sent in order afterwards, even across a restart", async (t) => {
  const { round, abandon, serveAgain, restart, hook, gateway, logs, page } = await withWebhook(t);
  hook.intercept = (response) => response.writeHead(503).end(`no ${hook.config.url} or /hook/${TOKEN} or ${TOKEN}`);
  abandon();
  await round();
  await eventually(() => assert.equal(gateway.status().notifiers[0].error?.code, "NOTIFY_REFUSED"));
  serveAgain();
  await round();
  assert.equal(gateway.status().notifiers[0].waiting, 2);
  assert.match(await page(), /^brokerscope_notifier_up\{.*notifier="webhook".*\} 0$/m);
  assert.ok(
    gateway
      .status()
      .resources.at(-1)
      .checks.some(({ alert, state }) => alert === "NotifyFailing" && state === "pending"),
  );
  assert.ok(!JSON.stringify([logs, gateway.status()]).includes(TOKEN));

  await restart();
  hook.intercept = undefined;
  await hook.took(2);
  assert.deepEqual(statuses(hook), ["firing", "resolved"]);
});

test("a team is notified of its own queues only", async (t) => {
  const payments = await startService(t, "webhook", { match: { team: "payments" } });
  const paging = await startService(t, "webhook", { match: { severity: "critical", "broker.node": ["db-*", "mq-?"] } });
  const { step, abandon } = await watchQueues(t, ["pay.in", "mail"], {
    notify: [payments.config, paging.config],
    owners: [
      { team: "payments", queues: ["pay.*"] },
      { team: "post", checks: { QueueWithoutConsumers: { severity: "critical" } } },
    ],
  });
  abandon();
  await step();
  assert.deepEqual(
    [payments.taken.map((body) => queuesIn(body)), paging.taken.map((body) => queuesIn(body))],
    [[["pay.in"]], [["mail"]]],
  );
});

test("the heartbeat starts with the first round, and stops with the gateway", async (t) => {
  const beats = [];
  const url = await serve(t, (request, response) =>
    response.end(String(beats.push(`${request.method} ${request.url}`))),
  );
  const { round } = await startOnCall(t, { heartbeat: { url: `${url}/ping/${TOKEN}`, interval: "1s" } });
  assert.deepEqual(beats, []);
  await round();
  await eventually(() => assert.deepEqual(beats.slice(0, 2), [`GET /ping/${TOKEN}`, `GET /ping/${TOKEN}`]));
});

test("`notify --test` sends a marked test to each, closes it at PagerDuty, and prints the answers", async (t) => {
  const [slack, pagerduty, broken] = await Promise.all(
    ["slack", "pagerduty", "webhook"].map((type) => startService(t, type)),
  );
  broken.intercept = (response) => response.writeHead(404).end("no_service");
  const file = configFile(t, { notify: [slack, pagerduty, broken].map(({ config }) => config) });
  const child = launchBrokerscope(t, ["notify", "--test", "--config", file]);
  assert.equal(await child.exited, 1);
  assert.match(
    child.output.stdout,
    /^ok +slack answered 200: ok\nok +pagerduty answered 202.*\nFAILED +webhook: .*404: no_service/,
  );
  assert.match(slack.taken[0].text, /^\[TEST\]/);
  assert.deepEqual(
    pagerduty.taken.map(({ event_action }) => event_action),
    ["trigger", "resolve"],
  );
});

test("a short token in a url is not shown when the service repeats it", async (t) => {
  const url = await serve(t, (request, response) =>
    response.writeHead(404).end(`no ${request.url.replace("/?", "?")}`),
  );
  const file = configFile(t, { notify: [{ type: "webhook", url: `${url}/hook/s3cr3t/?k=abc123` }] });
  const child = launchBrokerscope(t, ["notify", "--test", "--config", file]);
  assert.equal(await child.exited, 1);
  assert.match(child.output.stdout, /404: no \/\*\*\*\?\*\*\* /);
});
