import assert from "node:assert/strict";
import { test } from "node:test";
import { startFleet } from "../../../tools/demo/fleet.js";
import { HANGING_MAILER, MAIL_QUEUE } from "../../../tools/demo/mail-service.js";
import { LOOP_SECONDS, QUICK_CHECKS, storyOf } from "../../../tools/demo/story.js";
import { fakeClock } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";

const STEP_SECONDS = 5;

test("within a minute the story shows a late queue, its culprit and a change, and then it ends well", async (t) => {
  const clock = fakeClock(Date.now());
  const fleet = await startFleet(t, clock.now);
  const settings = { ...fleet.config, checks: QUICK_CHECKS, interval: `${STEP_SECONDS}s` };
  const { gateway, round } = await startGateway(t, settings, { exporter: false, clock });
  await round();
  const narrated = [];
  const advance = storyOf(fleet, (text) => narrated.push(text));
  const brokers = () => gateway.status().resources.slice(0, 5);
  const firing = () => brokers().flatMap(({ checks }) => checks.filter(({ state }) => state === "firing"));
  const leaders = () => brokers().flatMap(({ node, role }) => (["leader", "active"].includes(role) ? node : []));
  async function play(seconds) {
    for (let played = 0; played < seconds; played += STEP_SECONDS) {
      advance(STEP_SECONDS);
      await round();
      for (const { queues } of [fleet.orders, fleet.trades, fleet.mail.traffic])
        assert.ok(queues.every(({ ready }) => ready >= 0));
    }
  }

  await play(55);
  assert.deepEqual(
    firing()
      .map(({ alert, labels }) => `${alert} ${labels.queue}`)
      .sort(),
    [`ConsumerStuck ${MAIL_QUEUE}`, `QueueLate ${MAIL_QUEUE}`],
  );
  assert.equal(firing().find(({ alert }) => alert === "ConsumerStuck").culprits[0].name, HANGING_MAILER);
  assert.ok(
    gateway.alerting.changes.timeline
      .all()
      .some(({ kind, labels }) => kind === "binding" && labels.queue === MAIL_QUEUE),
  );
  assert.deepEqual(leaders(), ["lavinmq-1", "solace-a"]);

  await play(LOOP_SECONDS - 55);
  assert.deepEqual(firing(), []);
  assert.deepEqual(leaders(), ["lavinmq-2", "solace-b"]);
  const alerts = new Set((await gateway.alerting.incidents.list()).map(({ alert }) => alert));
  assert.deepEqual([...alerts].sort(), Object.keys(QUICK_CHECKS).sort());
  await play(STEP_SECONDS);
  assert.ok(narrated.slice(1).includes(narrated[0]), "the story starts again");
});
