import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pino } from "pino";
import { Timeline } from "../../../../src/alerting/changes/timeline.js";
import { NotificationLogs } from "../../../../src/alerting/notify/notification-log.js";
import { Silences } from "../../../../src/alerting/silences/silences.js";
import { StateStore } from "../../../../src/runtime/state/saved-state.js";
import { fakeClock, ROOT, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../../tools/simulators/lavinmq.js";
import { startService } from "../../../support/services.js";
import { startOnCall } from "../harness.js";
import { actionsOf, messagesOf } from "./rig.js";

function copyOf(t, fixture) {
  const directory = temporaryDirectory(t);
  cpSync(join(ROOT, "test/fixtures", fixture), directory, { recursive: true });
  return directory;
}

test("what version 0.1 notified is not repeated, and ends under the same keys", async (t) => {
  const match = { alertname: "QueueWithoutConsumers" };
  const [hook, pagerduty] = [
    await startService(t, "webhook", { match }),
    await startService(t, "pagerduty", { match }),
  ];
  const clock = fakeClock(Date.UTC(2027, 0, 4, 12, 12));
  const queues = [
    { name: "pay.in", ready: 5, consumers: 0 },
    { name: "jobs", ready: 5 },
  ];
  const node = await startLavinmqSimulator(t, { name: "mq-1", queues, now: clock.now, startedMs: clock.now() - 1e7 });
  const settings = {
    state_dir: copyOf(t, "notify-v1"),
    brokers: [{ ...node.config, management: undefined }],
    owners: [{ team: "payments", queues: ["pay.*"] }],
    notify: [hook.config, pagerduty.config],
  };
  const first = await startOnCall(t, settings, clock);
  await first.step();
  await first.stop();
  const { step } = await startOnCall(t, settings, clock);
  await step();
  assert.deepEqual([messagesOf(hook), actionsOf(pagerduty)], [["+pay.in -jobs"], []]);

  node.traffic.queue("pay.in").consumers = 1;
  await step();
  assert.deepEqual([messagesOf(hook)[1], hook.taken[1].alerts[0].fingerprint], ["-pay.in", "270e4430cded70f2"]);
  assert.deepEqual([actionsOf(pagerduty), pagerduty.taken[0].dedup_key], [["resolve"], "brokerscope-9bb24c5a5185e43d"]);
});

test("the notification log, silences and changes of the present formats open", (t) => {
  const [directory, log, clock] = [
    copyOf(t, "notify-v2"),
    pino({ level: "silent" }),
    fakeClock(Date.UTC(2027, 0, 1, 0, 5)),
  ];
  const store = new StateStore(directory, log, true);
  const { removed } = new NotificationLogs(store.folder("notify"), directory, log).assign([], []);
  const [{ entries, waiting }] = removed[0].log.groups;
  assert.deepEqual([entries[0].alert.labels.queue, waiting[0].kind], ["jobs", "started"]);
  assert.equal(removed[0].config.url.reveal(), "http://127.0.0.1:1/synthetic");

  const silences = new Silences({ state: store.folder("silences"), clock, log });
  assert.deepEqual(
    silences.silencing({ queue: "mail" }, clock.now()).map(({ comment }) => comment),
    ["synthetic"],
  );
  const timeline = new Timeline(store.folder("changes"), clock);
  assert.deepEqual(
    timeline.all().map(({ kind }) => kind),
    ["queue", "consumers", "consumers"],
  );
});
