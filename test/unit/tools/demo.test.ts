import assert from "node:assert/strict";
import { test } from "node:test";
import { startFleet } from "../../../tools/demo/fleet.js";
import { LOOP_SECONDS, QUICK_CHECKS, storyOf } from "../../../tools/demo/story.js";
import { fakeClock } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";

test("the story plays a growing queue and two failovers, ends well, and starts again", async (t) => {
  const clock = fakeClock(Date.now());
  const fleet = await startFleet(t, clock.now);
  const settings = { ...fleet.config, checks: QUICK_CHECKS, interval: "5s" };
  const { gateway, round } = await startGateway(t, settings, { exporter: false, clock });
  const narrated = [];
  const advance = storyOf(fleet, (text) => narrated.push(text));

  const seen = [];
  for (let seconds = 0; seconds < LOOP_SECONDS + 45; seconds += 5) {
    advance(5);
    await round();
    const brokers = gateway.status().resources.slice(0, 5);
    const nodes = (...roles) => brokers.filter(({ role, endpoints }) => roles.includes(role) && endpoints[0].ok);
    const firing = brokers.flatMap(({ checks }) =>
      checks
        .filter(({ alert, state }) => state === "firing" && alert in QUICK_CHECKS && alert !== "QueueStuck")
        .map(({ alert }) => alert),
    );
    const moment = [...nodes("leader", "active").map(({ node }) => node), ...new Set(firing.sort())].join(" ");
    if (!seen.includes(moment)) seen.push(moment);
  }
  const milestones = [
    "lavinmq-1 solace-a",
    "lavinmq-1 solace-a QueueWithoutConsumers",
    "lavinmq-2 solace-a BrokerDown QueueWithoutConsumers",
    "lavinmq-2 solace-a",
    "lavinmq-2 solace-b",
    "lavinmq-2 solace-b QueueWithoutConsumers",
  ];
  assert.deepEqual(
    seen.filter((moment) => milestones.includes(moment)),
    milestones,
  );
  assert.match(narrated.at(-1), /^lavinmq-1 is the new leader/);
  const incidents = await gateway.onCall.incidents.list();
  const past = incidents.find(({ alert, endedMs }) => alert === "QueueStuck" && endedMs !== null);
  assert.equal(past.culprits[0].name, "mailer-7f9c4");
});
