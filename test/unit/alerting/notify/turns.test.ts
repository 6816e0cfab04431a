import assert from "node:assert/strict";
import { test } from "node:test";
import { Claim } from "../../../../src/alerting/notify/turns.js";
import { seeded } from "../../../../tools/rig/basics.js";

const TURN_MS = 35_000;
const sender = (goesFirst, isSending) => ({ goesFirst, logs: [{ groups: { group: { isSending } } }] });

test("exactly one gateway sends, whatever the order of claims, polls, replies and deliveries", () => {
  for (let seed = 1; seed <= 500; seed++) {
    const random = seeded(seed);
    const gateways = [0, 1, 2].map((place) => ({ place, claim: new Claim("group"), state: "due", known: [] }));
    const reportOf = ({ claim, state }) => ({
      isSending: state === "sending" || (state === "due" && claim.isShown),
      isDelivered: state === "delivered",
    });
    const review = (own) => {
      if (own.known.some(({ isDelivered }) => isDelivered)) return void (own.state = "adopted");
      const peers = gateways
        .filter((other) => other !== own)
        .map(({ place }) => sender(place < own.place, own.known[place]?.isSending));
      const pollAgain = () => (own.wanted = { isDone: false });
      if (own.claim.heldUntilMs(peers, { turnMs: TURN_MS, pollAgain }, 0) <= 0) own.state = "sending";
    };
    /** Moves a poll on by one step: it begins, one peer writes its reply, or the replies arrive. */
    const poll = (own) => {
      own.poll ??= { wanted: own.wanted, unasked: random.shuffled(gateways.filter((one) => one !== own)), replies: [] };
      const peer = own.poll.unasked.pop();
      if (peer) return void (own.poll.replies[peer.place] = reportOf(peer));
      if (own.poll.wanted) own.poll.wanted.isDone = true;
      [own.known, own.poll] = [own.poll.replies, undefined];
    };
    for (let step = 0; step < 600; step++) {
      const own = random.pick(gateways);
      if (random.below(2) === 0) poll(own);
      else if (own.state === "due") review(own);
      else if (own.state === "sending" && random.below(4) === 0) own.state = "delivered";
    }
    assert.deepEqual(gateways.map(({ state }) => state).sort(), ["adopted", "adopted", "delivered"], `seed ${seed}`);
  }
});

test("a gateway that never finishes sending holds the others back for one turn only", () => {
  for (const goesFirst of [true, false]) {
    const claim = new Claim("group");
    const peerLogs = { turnMs: TURN_MS, pollAgain: () => ({ isDone: true }) };
    const heldUntilMs = (nowMs) => claim.heldUntilMs([sender(goesFirst, true)], peerLogs, nowMs);
    assert.deepEqual([0, TURN_MS - 1, TURN_MS].map(heldUntilMs), [TURN_MS, TURN_MS, TURN_MS]);
  }
});
