import assert from "node:assert/strict";
import { test } from "node:test";
import { OpenAlert } from "../../../../src/alerting/state/open-alert.js";
import { Inquirer } from "../../../../src/alerting/culprits/inquirer.js";
import { createLogger } from "../../../../src/runtime/log.js";
import { eventually, fakeClock } from "../../../../tools/rig/basics.js";
import { startRabbitmqSimulator } from "../../../../tools/simulators/rabbitmq.js";
import { startService } from "../../../support/services.js";
import { MINUTE, startOnCall } from "../harness.js";

const FLOODER = { name: "import\n\u202ejob", user: "etl", address: "10.0.0.7:51234", publishRate: 4200 };

/** A node whose memory alarm makes `PublishersBlocked` fire, and whose answer about culprits is `answer`. */
async function watch(t, answer) {
  const hook = await startService(t, "webhook", { match: { alertname: "PublishersBlocked" } });
  const node = await startRabbitmqSimulator(t);
  const running = await startOnCall(t, {
    brokers: [node.config],
    notify: [hook.config],
    checks: { ResourceAlarm: false },
  });
  const source = running.gateway.targets[0].runner.sources.find(({ culprits }) => culprits);
  const { mock } = t.mock.method(source, "culprits", answer);
  const blocked = async () =>
    (await running.get("/api/status")).json().resources[0].checks.find(({ alert }) => alert === "PublishersBlocked");
  return { ...running, node, hook, mock, blocked };
}

test("the broker is asked only while a check holds, and the first message names the client", async (t) => {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const { node, hook, mock, step, round, blocked, page, get } = await watch(t, (inquiries) =>
    released.then(() => inquiries.map(() => [FLOODER])),
  );
  await step();
  await step();
  assert.equal(mock.callCount(), 0);

  node.alarm = "memory";
  await round();
  await round();
  assert.equal(mock.callCount(), 1, "never twice at once");
  assert.equal(mock.calls[0].arguments[0][0].suspicion, "bytes");
  release();
  const { alerts } = await hook.took(1);
  assert.equal(alerts[0].annotations.culprits, "import ?job (user etl, 10.0.0.7:51234) publishes 4,200 a second");
  assert.deepEqual((await blocked()).culprits, [{ ...FLOODER, name: "import ?job" }]);
  assert.equal((await get("/api/incidents")).json()[0].culprits[0].user, "etl");
  assert.doesNotMatch(await page(), /import|10\.0\.0\.7/);

  node.alarm = undefined;
  for (let rounds = 0; rounds < 3; rounds++) await step(MINUTE);
  const calls = mock.callCount();
  await step(10 * MINUTE);
  assert.equal(mock.callCount(), calls);
  assert.equal((await blocked()).culprits, undefined);
});

test("an incident lists replicas that share a name one by one, the worst first", async (t) => {
  const replicas = [600, 300, 100].map((unacked, at) => ({ name: "mailer", address: `10.0.0.${at}:5`, unacked }));
  const { node, step, get } = await watch(t, async () => [replicas]);
  node.alarm = "disk";
  await step();
  const { culprits } = (await get("/api/incidents")).json().find(({ alert }) => alert === "PublishersBlocked");
  assert.deepEqual(culprits, replicas);
});

test("when the broker cannot say, the message leaves without a name and the status gives the reason", async (t) => {
  const { node, hook, step, blocked } = await watch(t, () => Promise.reject(new Error("not allowed")));
  node.alarm = "disk";
  await step();
  assert.equal((await hook.took(1)).alerts[0].annotations.culprits, undefined);
  await eventually(async () => assert.equal((await blocked()).culpritsError, "not allowed"));
});

for (const [how, peers] of Object.entries({ alone: [], "in a cluster": [{ name: "other", running: true }] })) {
  test(`a restart of the gateway does not end a stuck queue, ${how}`, async (t) => {
    const hook = await startService(t, "webhook");
    const holders = [{ name: "worker", user: "app", address: "10.0.0.1:5", unacked: 685 }];
    const clock = fakeClock();
    const queues = [{ name: "jobs", ready: 5, unacked: 685, holders }];
    const node = await startRabbitmqSimulator(t, { queues, peers, now: clock.now, startedMs: clock.now() - 1e7 });
    const checks = { QueueStuck: { threshold: "30s", for: "15s" } };
    const first = await startOnCall(t, { brokers: [node.config], notify: [hook.config], checks }, clock);
    for (let rounds = 0; rounds < 10; rounds++) await first.step();
    assert.match((await hook.took(1)).alerts[0].annotations.culprits, /^worker/);
    await first.stop();
    const second = await startOnCall(t, first.settings, clock);
    for (let rounds = 0; rounds < 10; rounds++) await second.step();
    assert.equal(hook.taken.length, 1);
  });
}

const stuck = (queue) =>
  new OpenAlert({ name: "QueueStuck", suspects: "unacked" }, {}, { labels: { vhost: "/", queue } }, 0, 0);

test("a lasting fault costs the broker one question a minute, about ten queues at most", async () => {
  const [clock, asked] = [fakeClock(), []];
  const culprits = async (inquiries) => (asked.push(inquiries), []);
  const inquirer = new Inquirer({ culprits }, clock, createLogger("silent"), () => {});
  inquirer.follow(Array.from({ length: 50 }, (_, index) => stuck(`q${index}`)));
  for (let seconds = 0; seconds < 600; seconds++, clock.advance(1000)) await inquirer.ask();
  assert.equal(asked.length, 13);
  assert.equal(asked[0].length, 10);
  assert.deepEqual(asked[0][0], { suspicion: "unacked", labels: { vhost: "/", queue: "q0" } });
});

test("a broker that hangs is waited for only five seconds", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const changed = t.mock.fn();
  const inquirer = new Inquirer(
    { culprits: () => new Promise(() => {}) },
    fakeClock(),
    createLogger("silent"),
    changed,
  );
  const alert = stuck("jobs");
  inquirer.follow([alert]);
  const asking = inquirer.ask();
  assert.equal(alert.awaitsCulprits, true);
  t.mock.timers.tick(5000);
  await asking;
  assert.deepEqual([alert.awaitsCulprits, changed.mock.callCount()], [false, 1]);
});
