import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { parseConfig } from "../../../../src/config/load.js";
import { pagerdutyEvent } from "../../../../src/alerting/notify/pagerduty.js";
import { slackMessage } from "../../../../src/alerting/notify/slack.js";
import { teamsMessage } from "../../../../src/alerting/notify/teams.js";
import { fakeClock, seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { checkBody, ROUTING_KEY, startService, TOKEN } from "../../../support/services.js";
import { actionsOf, messagesOf, MINUTE, SECOND, startDispatcher, TURN_MS } from "./rig.js";

async function withService(t, type = "webhook", settings = {}, options = {}) {
  const service = await startService(t, type, settings);
  const rig = await startDispatcher(t, [service.config], options);
  return { rig, service, feed: rig.feed };
}

/** Copies the saved state as a kill would leave it at this moment, and returns a function that starts from the copy. */
function killPoint(t, rig) {
  const copy = temporaryDirectory(t);
  cpSync(rig.stateDir, copy, { recursive: true });
  return async (notify) => {
    await rig.stop();
    rig.stateDir = copy;
    await rig.start(notify);
  };
}

describe("grouping", () => {
  test("a queue that joins or leaves a group is an update, and updates are spaced out", async (t) => {
    const { rig, service, feed } = await withService(t);
    const a = feed.fire("a");
    await rig.step();
    feed.fire("b");
    await rig.step();
    feed.end(a);
    await rig.step();
    assert.deepEqual(messagesOf(service), ["+a", "+b +a"]);
    await rig.step();
    assert.equal(messagesOf(service)[2], "+b -a");
  });

  test("a check that flaps sends its end only once it is quiet", async (t) => {
    const { rig, service, feed } = await withService(t);
    for (let count = 0; count < 20; count++) {
      const alert = feed.fire("a");
      await rig.step(MINUTE);
      feed.end(alert);
      await rig.step(MINUTE);
    }
    assert.deepEqual(messagesOf(service), ["+a", "-a", "+a"]);
    await rig.step(5 * MINUTE);
    assert.deepEqual(messagesOf(service).slice(3), ["-a"]);
  });

  test("each team's worst 50 are named, the rest are counted, and the page stays open until the last ends", async (t) => {
    const [hook, pagerduty] = [await startService(t, "webhook"), await startService(t, "pagerduty")];
    const rig = await startDispatcher(t, [hook.config, pagerduty.config]);
    const many = Array.from({ length: 1000 }, (_, rank) => rig.feed.fire(`q${rank}`, { team: "big", rank }));
    const lone = rig.feed.fire("lone", { team: "small", rank: -1 });
    await rig.step();
    assert.deepEqual([hook.taken[0].alerts.length, hook.taken[0].truncatedAlerts], [51, 950]);
    assert.match(messagesOf(hook)[0], /^\+q999 \+lone \+q998 /);

    for (const alert of [...many.slice(950), lone]) rig.feed.end(alert);
    await rig.step(5 * MINUTE);
    assert.match(messagesOf(hook)[1], /^\+q949 .* -q999 /);
    assert.ok(!actionsOf(pagerduty).includes("resolve"));
    for (const alert of many) rig.feed.end(alert);
    await rig.step();
    assert.deepEqual([hook.taken[2].status, actionsOf(pagerduty).at(-1)], ["resolved", "resolve"]);
  });

  test("a full group sends an update when its count has doubled", async (t) => {
    const { rig, service, feed } = await withService(t);
    for (const count of [60, 100, 130]) {
      for (let index = feed.firing().length; index < count; index++) feed.fire(`q${index}`);
      await rig.step(5 * MINUTE);
    }
    assert.deepEqual(
      service.taken.map(({ truncatedAlerts }) => truncatedAlerts),
      [10, 80],
    );
  });

  test("an alert that cannot be confirmed stays open, and an inhibited one does not start", async (t) => {
    const { rig, service, feed } = await withService(t);
    const a = feed.fire("a");
    feed.fire("b", { inhibitedBy: "BrokerDown" });
    await rig.step();
    feed.update(a, { unconfirmed: "needs the broker to answer", inhibitedBy: "BrokerDown" });
    await rig.step(60 * MINUTE);
    assert.deepEqual(messagesOf(service), ["+a"]);
    feed.fire("c");
    await rig.step();
    assert.match(
      service.taken[1].alerts[1].annotations.unconfirmed,
      /cannot be confirmed.* needs the broker to answer/,
    );
  });

  test("an alert whose severity a reload changes stays in the group in which it was sent", async (t) => {
    const { rig, service, feed } = await withService(t);
    feed.fire("a");
    await rig.step();
    const raised = feed.fire("a", { severity: "critical" });
    await rig.step(5 * MINUTE);
    feed.end(raised);
    await rig.step();
    assert.deepEqual([messagesOf(service), service.taken[1].commonLabels.severity], [["+a", "-a"], "warning"]);
  });

  test("a notice reaches a chat, and a service that may page only if its match asks for it", async (t) => {
    const match = { severity: "notice" };
    const services = await Promise.all(
      [["slack"], ["webhook", { match }], ["webhook"], ["alertmanager"], ["pagerduty", { match }]].map(
        ([type, settings]) => startService(t, type, settings),
      ),
    );
    const rig = await startDispatcher(
      t,
      services.map(({ config }) => config),
    );
    rig.feed.fire(undefined, { check: "NodeInMaintenance", severity: "notice" });
    await rig.step();
    assert.deepEqual(
      services.map(({ taken }) => taken.length),
      [1, 1, 0, 0, 0],
    );
  });
});

describe("every destination that got a start gets the end", () => {
  test("after its match was edited so that it no longer selects the alert", async (t) => {
    const { rig, service, feed } = await withService(t, "webhook", { match: { severity: "warning" } });
    const alert = feed.fire("a");
    await rig.step();
    await rig.reload([{ ...service.config, name: "renamed", match: { severity: "critical" } }]);
    await rig.step();
    assert.deepEqual(messagesOf(service), ["+a"]);
    feed.end(alert);
    await rig.step();
    assert.deepEqual(messagesOf(service), ["+a", "-a"]);
  });

  test("after a kill at the moment that the start arrives", async (t) => {
    const { rig, service, feed } = await withService(t);
    let restart;
    service.intercept = () => void (restart ??= killPoint(t, rig));
    const alert = feed.fire("a");
    await rig.step();
    feed.end(alert);
    await restart();
    await rig.step();
    assert.equal(messagesOf(service).at(-1), "-a");
  });

  test("after a kill and an edit that replaces its url, while the new url gets the start", async (t) => {
    const { rig, service, feed } = await withService(t);
    const other = await startService(t, "webhook");
    const alert = feed.fire("a");
    await rig.step();
    const restart = killPoint(t, rig);
    await restart([other.config]);
    await rig.step();
    assert.deepEqual([messagesOf(service), messagesOf(other)], [["+a"], ["+a"]]);
    for (const name of readdirSync(rig.stateDir)) {
      const path = join(rig.stateDir, name);
      if (statSync(path).isFile()) assert.ok(!readFileSync(path, "latin1").includes(TOKEN), name);
    }
    assert.equal(statSync(join(rig.stateDir, "notify.key")).mode & 0o777, 0o600);

    feed.fire("b", { check: "QueueDeep" });
    feed.end(alert);
    await rig.until(() => assert.deepEqual([messagesOf(service), other.taken.length], [["+a", "-a"], 3]));
    await rig.until(() => assert.equal(rig.dispatcher.sharedLogs().length, 1));
  });

  test("after it was removed, put back and the gateway restarted, with no repeat", async (t) => {
    const { rig, service, feed } = await withService(t);
    const alert = feed.fire("a");
    await rig.step();
    for (const notify of [[], [service.config]]) {
      await rig.reload(notify);
      await rig.step();
      await killPoint(t, rig)();
      await rig.step();
    }
    feed.end(alert);
    await rig.step();
    assert.deepEqual(messagesOf(service), ["+a", "-a"]);
  });

  test("when the end falls in the middle of many changes during an outage", async (t) => {
    const { rig, service, feed } = await withService(t);
    const a = feed.fire("a");
    await rig.step();
    service.intercept = (response) => response.writeHead(503).end(`no ${service.config.url} or ${TOKEN}`);
    for (const change of [
      () => feed.fire("b"),
      () => feed.end(a),
      () => feed.fire("c"),
      () => feed.fire("d"),
      () => feed.fire("e"),
    ]) {
      change();
      await rig.step(5 * MINUTE);
    }
    assert.deepEqual([rig.status()[0].waiting, rig.status()[0].error.code], [3, "NOTIFY_REFUSED"]);
    assert.ok(!JSON.stringify([rig.logs, rig.status()]).includes(TOKEN));
    await killPoint(t, rig)();
    service.intercept = undefined;
    await rig.until(() => assert.deepEqual(messagesOf(service), ["+a", "+b +a", "+d +c +b -a", "+e +d +c +b"]));
  });

  test("whatever the order of faults, edits, outages, refusals and kills", async (t) => {
    for (let seed = 1; seed <= 3; seed++) {
      const random = seeded(seed);
      const hooks = [await startService(t, "webhook"), await startService(t, "webhook")];
      const rig = await startDispatcher(t, [hooks[0].config]);
      const { feed } = rig;
      const actions = [
        ...Array(3).fill(() => feed.fire(`q${random.below(5)}`, { check: `Check${random.below(2)}` })),
        ...Array(3).fill(() => feed.firing().length > 0 && feed.end(feed.firing()[random.below(feed.firing().length)])),
        () => {
          const status = [0, 0, 400, 503][random.below(4)];
          hooks[random.below(2)].intercept = status ? (response) => response.writeHead(status).end() : undefined;
        },
        () =>
          rig.reload(
            hooks
              .filter(() => random.below(3) > 0)
              .map(({ config }) => ({ ...config, match: { queue: ["q*", "q1"][random.below(2)] } })),
          ),
        () => killPoint(t, rig)(),
        () => rig.silence({ queue: `q${random.below(5)}` }, 3 * MINUTE),
      ];
      for (let turn = 0; turn < 60; turn++) {
        await actions[random.below(actions.length)]();
        await rig.step(random.below(120) * SECOND);
      }
      const openAt = ({ taken }) => {
        const last = new Map(
          taken.flatMap(({ alerts }) =>
            alerts.map(({ status, labels }) => [`${labels.alertname} ${labels.queue}`, status]),
          ),
        );
        return [...last].flatMap(([name, status]) => (status === "firing" ? name : [])).sort();
      };
      for (const hook of hooks) hook.intercept = undefined;
      await rig.reload([hooks[0].config]);
      const settle = (check) => rig.until(() => (rig.round(MINUTE), check()));
      const firing = feed.firing().map(({ check, subject }) => `${check} ${subject.queue}`);
      await settle(() => assert.deepEqual(openAt(hooks[0]), firing.sort(), `seed ${seed}`));
      for (const alert of feed.firing()) feed.end(alert);
      await settle(() => assert.deepEqual(hooks.map(openAt), [[], []], `seed ${seed}`));
    }
  });
});

describe("a message that was not accepted was not delivered", () => {
  test("a page that a wrong key made PagerDuty refuse is sent with the corrected key", async (t) => {
    const pagerduty = await startService(t, "pagerduty");
    pagerduty.intercept = (response, { routing_key }) =>
      routing_key !== ROUTING_KEY && response.writeHead(400).end("Invalid routing key");
    const rig = await startDispatcher(t, [{ ...pagerduty.config, routing_key: "wrong" }]);
    const alert = rig.feed.fire("a");
    await rig.step();
    assert.match(rig.status()[0].error.message, /400: Invalid routing key/);
    await rig.reload([pagerduty.config]);
    await rig.step();
    rig.feed.end(alert);
    await rig.step();
    assert.deepEqual([actionsOf(pagerduty), rig.status()[0].error], [["trigger", "resolve"], undefined]);
    assert.equal(rig.dispatcher.sharedLogs().length, 1, "nothing is owed to the wrong key");
  });

  test("a refused message holds up neither other groups nor its own group's end", async (t) => {
    const { rig, service, feed } = await withService(t);
    service.intercept = (response, { status, alerts }) =>
      status === "firing" && alerts[0].labels.queue === "bad" && response.writeHead(422).end();
    const bad = feed.fire("bad");
    await rig.step();
    feed.fire("good", { check: "QueueDeep" });
    await rig.until(() => assert.deepEqual([messagesOf(service), rig.status()[0].refused], [["+good"], 1]));
    feed.end(bad);
    await rig.until(() =>
      assert.deepEqual([messagesOf(service), rig.status()[0].error], [["+good", "-bad"], undefined]),
    );
  });

  for (const text of ["Microsoft Teams endpoint returned HTTP error 429 with ContextId x", "<html>Sign in</html>"]) {
    test(`Teams's 200 with "${text}" is retried`, async (t) => {
      const { rig, service, feed } = await withService(t, "teams");
      service.intercept = (response) => response.end(text);
      feed.fire("a");
      await rig.step();
      assert.deepEqual([rig.status()[0].sent, rig.status()[0].error.message], [0, `teams answered 200: ${text}`]);
      service.intercept = undefined;
      await rig.until(() => assert.equal(service.taken.length, 1));
    });
  }

  test("messages keep the service's pace, critical ones first, and a notifier that hangs delays no other", async (t) => {
    const [hanging, slack] = [await startService(t, "webhook"), await startService(t, "slack")];
    const hung = [];
    hanging.intercept = (response) => hung.push(response);
    const rig = await startDispatcher(t, [{ ...hanging.config, timeout: "1h" }, slack.config]);
    const times = [];
    slack.intercept = () => void times.push(performance.now());
    rig.feed.fire("a");
    rig.feed.fire(undefined, { check: "BrokerDown", severity: "critical" });
    rig.round();
    await slack.took(2);
    assert.match(slack.taken[0].text, /^\[CRITICAL\]/);
    assert.ok(times[1] - times[0] > 950);
    hanging.intercept = undefined;
    for (const response of hung) response.end();
  });
});

describe("Alertmanager", () => {
  test("gets a repeat each minute with an end that lies ahead, also after the clock was set back", async (t) => {
    const { rig, service, feed } = await withService(t, "alertmanager");
    feed.fire("a");
    for (let rounds = 0; rounds < 9; rounds++) await rig.step();
    assert.equal(service.taken.length, 3);
    assert.ok(Date.parse(service.taken[2][0].endsAt) > rig.clock.now() + 3 * MINUTE);
    rig.clock.step(-60 * MINUTE);
    await rig.step();
    assert.equal(service.taken.length, 4);
  });

  for (const skewMs of [5 * MINUTE, -5 * MINUTE]) {
    test(`gets times by its own clock when that is ${skewMs / MINUTE} minutes ahead`, async (t) => {
      const { rig, service, feed } = await withService(t, "alertmanager");
      const theirNow = () => rig.clock.now() + skewMs;
      service.intercept = (response) => void response.setHeader("date", new Date(theirNow()).toUTCString());
      const alert = feed.fire("a");
      await rig.step();
      const lastEndMs = () => Date.parse(service.taken.at(-1)[0].endsAt);
      assert.ok(Math.abs(lastEndMs() - theirNow() - 4 * MINUTE) < 20 * SECOND);
      assert.match(rig.logs.find(({ code }) => code === "CLOCK_SKEW").msg, skewMs > 0 ? /behind/ : /ahead of/);
      feed.end(alert);
      await rig.step(0);
      assert.ok(Math.abs(lastEndMs() - theirNow()) < 20 * SECOND);
    });
  }
});

describe("silences", () => {
  test("stop a start until they end, and then the fault is notified", async (t) => {
    const { rig, service, feed } = await withService(t);
    rig.silence({ queue: "a" }, 10 * MINUTE);
    rig.silence({ queue: "brief" }, 10 * MINUTE);
    feed.fire("a");
    const brief = feed.fire("brief");
    await rig.step();
    feed.end(brief);
    await rig.step(9 * MINUTE);
    assert.deepEqual(messagesOf(service), []);
    await rig.step(MINUTE);
    assert.deepEqual(messagesOf(service), ["+a"]);
  });

  test("do not end a notified alert, do not stop its real end, and are followed by a reminder", async (t) => {
    const [hook, pagerduty] = [await startService(t, "webhook"), await startService(t, "pagerduty")];
    const rig = await startDispatcher(t, [hook.config, pagerduty.config]);
    const alert = rig.feed.fire("a");
    await rig.step();
    rig.silence({ alertname: "QueueStuck" }, 10 * MINUTE);
    await rig.step(9 * MINUTE);
    assert.deepEqual([messagesOf(hook), actionsOf(pagerduty)], [["+a"], ["trigger"]]);
    await rig.step(MINUTE);
    assert.match(hook.taken[1].commonAnnotations.remark, /silence has ended/);
    rig.silence({ alertname: "QueueStuck" }, 10 * MINUTE);
    rig.feed.end(alert);
    await rig.step();
    assert.deepEqual([messagesOf(hook), actionsOf(pagerduty).at(-1)], [["+a", "+a", "-a"], "resolve"]);
  });

  test("on the worst 50 queues do not hide the next one", async (t) => {
    const { rig, service, feed } = await withService(t);
    for (let rank = 0; rank <= 50; rank++) feed.fire(`q${rank}`, { rank });
    for (let rank = 1; rank <= 50; rank++) rig.silence({ queue: `q${rank}` }, MINUTE);
    await rig.step();
    assert.deepEqual(messagesOf(service), ["+q0"]);
  });
});

describe("several gateways", () => {
  const BLOCKED = { check: "PublishersBlocked", severity: "critical", cluster: "orders" };
  const LINK = { check: "LinkDown", cluster: "orders" };

  async function startCluster(t, type, { arePeers = true, nodes = ["mq-1", "mq-2"] } = {}) {
    const service = await startService(t, type);
    const clock = fakeClock();
    const rigs = await Promise.all(nodes.map((node) => startDispatcher(t, [service.config], { clock, node })));
    const connect = (isConnected) =>
      rigs.forEach((rig) => (rig.peers = isConnected ? rigs.filter((other) => other !== rig) : []));
    connect(arePeers);
    const play = async (ms = 2 * TURN_MS) => {
      for (let elapsedMs = 0; elapsedMs < ms; elapsedMs += 15 * SECOND) for (const rig of rigs) await rig.step(7500);
    };
    return { service, rigs, feeds: rigs.map(({ feed }) => feed), play, connect };
  }

  test("send one start and one end, and the end waits for the last node", async (t) => {
    const { service, feeds, play } = await startCluster(t, "webhook");
    const alerts = feeds.map((feed) => feed.fire(undefined, BLOCKED));
    await play();
    feeds[0].end(alerts[0]);
    await play();
    assert.deepEqual(messagesOf(service), ["+PublishersBlocked"]);
    assert.deepEqual(service.taken[0].commonLabels, {
      alertname: "PublishersBlocked",
      severity: "critical",
      broker_cluster: "orders",
    });
    feeds[1].end(alerts[1]);
    await play();
    assert.deepEqual(messagesOf(service), ["+PublishersBlocked", "-PublishersBlocked"]);
  });

  test("send one start when the first in turn does not see the fault", async (t) => {
    const { service, rigs, feeds } = await startCluster(t, "webhook", { nodes: ["mq-1", "mq-2", "mq-3"] });
    for (const feed of feeds.slice(1)) feed.fire(undefined, BLOCKED);
    for (let round = 0; round < 8; round++) {
      rigs[0].clock.advance(15 * SECOND);
      await Promise.all(rigs.map((rig) => rig.step(0)));
    }
    assert.deepEqual(messagesOf(service), ["+PublishersBlocked"]);
  });

  test("end a fault that only a dead node still has, and do not start it again", async (t) => {
    const { service, feeds, play } = await startCluster(t, "webhook");
    const alerts = feeds.map((feed) => feed.fire(undefined, BLOCKED));
    await play();
    feeds[0].update(alerts[0], { unconfirmed: "needs the broker to answer" });
    feeds[1].end(alerts[1]);
    await play(3 * MINUTE);
    assert.deepEqual(messagesOf(service), ["+PublishersBlocked", "-PublishersBlocked"]);
  });

  test("each end their own links, and keep the shared page open until both have", async (t) => {
    for (const type of ["webhook", "pagerduty"]) {
      const { service, feeds, play } = await startCluster(t, type);
      const alerts = feeds.map((feed, index) => feed.fire(`link${index}`, LINK));
      await play();
      feeds[0].end(alerts[0]);
      await play();
      if (type === "pagerduty") assert.ok(!actionsOf(service).includes("resolve"));
      feeds[1].end(alerts[1]);
      await play();
      if (type === "pagerduty") assert.equal(actionsOf(service).at(-1), "resolve");
      else assert.deepEqual(messagesOf(service), ["+link0", "+link1", "-link0", "-link1"]);
    }
  });

  test("keep the page open for a link that the other node cannot confirm", async (t) => {
    const { service, feeds, play } = await startCluster(t, "pagerduty");
    const alerts = feeds.map((feed, index) => feed.fire(`link${index}`, LINK));
    await play();
    feeds[1].update(alerts[1], { unconfirmed: "needs the broker to answer" });
    feeds[0].end(alerts[0]);
    await play();
    assert.ok(!actionsOf(service).includes("resolve"));
  });

  test("stop repeating to Alertmanager what only a dead node still has", async (t) => {
    const { service, feeds, play } = await startCluster(t, "alertmanager");
    const alerts = feeds.map((feed) => feed.fire(undefined, BLOCKED));
    await play();
    feeds[0].update(alerts[0], { unconfirmed: "needs the broker to answer" });
    feeds[1].end(alerts[1]);
    await play(3 * MINUTE);
    assert.equal(service.taken.at(-1)[0].annotations.end_reason, "resolved");
  });

  test("that are not peers reopen a shared page within a minute", async (t) => {
    const { service, feeds, play } = await startCluster(t, "pagerduty", { arePeers: false });
    const alerts = feeds.map((feed) => feed.fire(undefined, BLOCKED));
    await play(15 * SECOND);
    feeds[0].end(alerts[0]);
    await play(MINUTE);
    assert.deepEqual(actionsOf(service), ["trigger", "trigger", "resolve", "trigger"]);
    assert.equal(new Set(service.taken.map(({ dedup_key }) => dedup_key)).size, 1);
  });

  test("start a fault again that one of them ended while they were cut off", async (t) => {
    const { service, feeds, play, connect } = await startCluster(t, "webhook");
    const alerts = feeds.map((feed) => feed.fire(undefined, BLOCKED));
    await play();
    connect(false);
    feeds[0].end(alerts[0]);
    await play();
    connect(true);
    await play();
    assert.deepEqual(messagesOf(service), ["+PublishersBlocked", "-PublishersBlocked", "+PublishersBlocked"]);
  });

  test("two notifiers of one gateway that share a page keep it open for each other", async (t) => {
    const pagerduty = await startService(t, "pagerduty");
    const rig = await startDispatcher(
      t,
      ["a", "b"].map((queue) => ({ ...pagerduty.config, match: { queue } })),
    );
    const [a, b] = [rig.feed.fire("a"), rig.feed.fire("b")];
    await rig.step();
    rig.feed.end(a);
    await rig.step();
    assert.ok(!actionsOf(pagerduty).includes("resolve"));
    rig.feed.end(b);
    await rig.until(() => assert.equal(actionsOf(pagerduty).at(-1), "resolve"));
  });
});

describe("wording", () => {
  test("a message says what is wrong and where, since when, who is behind it, what changed, and links to the page", async (t) => {
    const { rig, service, feed } = await withService(t, "slack", {}, { externalUrl: "https://mq.example/ops" });
    feed.fire("<!channel>", {
      team: "payments",
      startsAtMs: rig.clock.now() - 12 * MINUTE,
      culprits: [{ name: "worker-7", unacked: 685 }],
      changes: ["The binding from orders was removed 3 min before"],
      incidentId: "i-1",
    });
    await rig.step(0);
    const [{ text, blocks }] = service.taken;
    assert.equal(
      text,
      "[WARNING] QueueStuck on mq-1: Queue &lt;!channel&gt; is stuck. Culprit: worker-7 holds 685 unacknowledged",
    );
    assert.deepEqual(blocks[1].text.text.split("\n"), [
      "Queue &lt;!channel&gt; is stuck (team payments).",
      "Open for 12 min, since 2026-12-31 23:48:00 UTC.",
      "Culprit: worker-7 holds 685 unacknowledged",
      "Change: The binding from orders was removed 3 min before",
    ]);
    const links = blocks.at(-1).elements.map((element) => element.text);
    assert.deepEqual(links.slice(0, 2), [
      "<https://mq.example/ops/#incident?id=i-1|Incident>",
      "<https://mq.example/ops/#queue?vhost=%2F&amp;name=%3C%21channel%3E|Queue>",
    ]);
    assert.match(links[2], /#silence\?filter=.*QueueStuck/);
  });

  for (const [reason, title] of [
    ["unwatched", "NO LONGER WATCHED"],
    ["deleted", "DELETED"],
  ]) {
    test(`an alert that ends as ${reason} is not called resolved`, async (t) => {
      const services = await Promise.all(
        ["slack", "teams", "webhook", "pagerduty"].map((type) => startService(t, type)),
      );
      const rig = await startDispatcher(
        t,
        services.map(({ config }) => config),
      );
      const alert = rig.feed.fire("a");
      await rig.step();
      rig.feed.end(alert, reason);
      await rig.step();
      const [slack, teams, webhook, pagerduty] = services.map(({ taken }) => taken[1]);
      for (const shown of [slack, teams, webhook.commonAnnotations, webhook.alerts[0].annotations, pagerduty.payload]) {
        assert.match(JSON.stringify(shown), new RegExp(title, "i"));
        assert.doesNotMatch(JSON.stringify(shown), /resolved|recover|"good"/i);
      }
    });
  }

  test("whatever the names and however many, a message is within each service's limits", () => {
    const random = seeded(18);
    const text = (max) => random.text(["&", "<", ">", "😀", "語", "\\", '"', "|", "a", "&amp;"], max) || "a";
    const context = { nowMs: 1, externalUrl: "https://mq.example" };
    for (let run = 0; run < 15; run++) {
      const alert = (_, index) => ({
        key: String(index),
        labels: {
          alertname: "QueueStuck",
          severity: "critical",
          broker_node: text(200),
          vhost: text(255),
          queue: text(255),
        },
        ...{ sinceMs: 0, summary: text(900), advice: text(300), culprits: [text(600), text(600), text(600)] },
        end: { reason: "resolved", timeMs: 1 },
      });
      const [firing, ended] = [1, 0].map((min) => Array.from({ length: min + random.below(30) }, alert));
      const notification = { group: text(400), kind: "changed", timeMs: 1, firing, ended };
      checkBody("slack", slackMessage(notification, context));
      checkBody("teams", teamsMessage(notification, context));
      checkBody("pagerduty", pagerdutyEvent(notification, context, ROUTING_KEY));
    }
  });
});

test("a bad notifier is refused with its cause, and without its url", () => {
  const slack = { type: "slack", url: "http://127.0.0.1:1/a" };
  const email = { type: "email", url: "smtp://127.0.0.1", from: "mq@example.com", to: ["Ops <ops@example.com>"] };
  assert.equal(parseConfig({ notify: [email] }).notify[0].type, "email");
  for (const [notify, cause] of [
    [[{ type: "slack", url: `hooks.example/${TOKEN}` }], /notify\[0\]\.url.*http/],
    [[slack, { ...slack, name: "slack" }], /same name/],
    [[{ ...email, url: "http://127.0.0.1" }], /smtp:\/\/HOST/],
    [[{ ...email, url: `smtp://mq:${TOKEN}@127.0.0.1` }], /holds a login/],
    [[{ ...email, to: ["ops"] }], /to\[0\].*one address/],
    [[{ ...email, from: "a@example.com\nBcc: b@example.com" }], /from.*one address/],
    [[{ ...email, username: "mq" }], /go together/],
  ])
    assert.throws(
      () => parseConfig({ notify }),
      ({ message }) => cause.test(message) && !message.includes(TOKEN),
      String(cause),
    );
});
