import assert from "node:assert/strict";
import { test } from "node:test";
import { Secret } from "../../../../src/schema/secret.js";
import { fixture } from "../../../../tools/rig/basics.js";
import { meaningOf, reader } from "./read.js";
import { lavinmqLine, statesOf, watchLog } from "./watch.js";

const ofQueue = (message, name = "orders", source = "lmq.queue") =>
  lavinmqLine(message, "ERROR", `${source}[queue: ${JSON.stringify(name)}, vhost: "/"]`);
const CLOSED = ofQueue("Queue closed due to error");
const STOPPED = lavinmqLine("Low disk space: 1MiB, stopping flow");
const refused = (user) => lavinmqLine(`Authentication failure for user "${user}"`);

/** Synthetic, after LavinMQ's source: what stands before and after a client's text. */
const PLACES = [
  ['Authentication failure for user "', '"'],
  ['User "', '" not found'],
  ['VHost "', '" not found'],
  ['Access denied for user "guest" to vhost "', '"'],
  ['authentication failed for user "', '": bad token'],
  [`Not found channel=1 reason="Exchange '`, `' doesn't exist"`],
  ['method=PUT path=/api/x status=400 error="', '"'],
  ["Error while 192.0.2.1:5 tried to establish connection\nUnsupported authentication mechanism: ", " (Exception)"],
  ['Connect error #<MQTT::Protocol::Error::NotAuthorized:authentication failure for user "', '">'],
];

for (const [before, after] of PLACES) {
  test(`whole lines in the name after \`${before.split("\n")[0]}\` raise no state and count as no closing`, () => {
    const { events, states } = meaningOf("lavinmq", lavinmqLine(`${before}x\n${CLOSED}${STOPPED}${after}`));
    assert.deepEqual([Object.keys(events).filter((event) => /queue_closed|flow/.test(event)), states], [[], []]);

    for (const end of ["", lavinmqLine(before).trimEnd()]) {
      const forged = meaningOf("lavinmq", lavinmqLine(`${before}x${after}\n${CLOSED}${STOPPED}${end}${after}`));
      const { queue_closed, flow_stopped, queue_closed_unconfirmed, flow_stopped_unconfirmed } = forged.events;
      assert.deepEqual([queue_closed, flow_stopped, forged.states], [undefined, undefined, []]);
      assert.deepEqual([queue_closed_unconfirmed, flow_stopped_unconfirmed], [1, 1]);
    }

    assert.deepEqual(meaningOf("lavinmq", lavinmqLine(`${before}x${after}`) + CLOSED).states, [
      "queue_closed / orders",
    ]);
  });
}

test("an imitation ends no state, and one of a name's start hides no true line", () => {
  const restart = lavinmqLine("LavinMQ 2.9.1") + ofQueue("Loaded 1 segments, 0 messages");
  assert.deepEqual(meaningOf("lavinmq", CLOSED + refused(`x"\n${restart}`)).states, ["queue_closed / orders"]);
  for (const end of ["\n", ""]) {
    const hiding = refused(`x"\n${lavinmqLine("Connect error #<").trimEnd()}${end}`);
    assert.deepEqual(meaningOf("lavinmq", hiding + CLOSED).states, ["queue_closed / orders"]);
  }
});

test("a closing is sure once the name before it is out of reach, in length or in time", () => {
  const far = refused("a") + CLOSED + lavinmqLine("-".repeat(99)).repeat(40) + refused("b");
  assert.equal(meaningOf("lavinmq", far).events.queue_closed, 1);

  const { matcher, push } = reader("lavinmq");
  push(refused("a") + CLOSED);
  matcher.tick();
  assert.deepEqual(matcher.state().events, { authentication_failed: 1, queue_closed_unconfirmed: 1 });
  matcher.tick();
  push(refused("b"));
  assert.deepEqual(matcher.state().events, { authentication_failed: 2, queue_closed: 1 });
});

test("a queue that closes at the start or later is named, until it is restarted or deleted", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(fixture("lavinmq/logs/closed-at-startup.log"), fixture("lavinmq/logs/closed-at-run-time.log"));
  log.append(ofQueue("Loaded 1 segments, 0 messages", "sound"));
  assert.deepEqual(statesOf(await log.expect({ queue_closed: 2 })), {
    "queue_closed / damaged": 1,
    "queue_closed / rt": 1,
  });
  log.append(ofQueue("Loaded 1 segments, 0 messages", "rt"), ofQueue("(messages=3) Deleted", "damaged"));
  assert.deepEqual(Object.values(statesOf(await log.expect({ queue_closed: 2 }))), [0, 0]);
});

test("a store that says it has loaded just after it failed stays closed", () => {
  const name = 'a"b\\c';
  const failed = ofQueue("Could not initialize segment, closing message store: Failed to read segment 1", name);
  const loaded = ofQueue("Loaded 0 segments, 0 messages", name);
  assert.deepEqual(meaningOf("lavinmq", failed + loaded).states, [`queue_closed / ${name}`]);
  assert.deepEqual(meaningOf("lavinmq", failed + loaded + loaded).states, []);
});

test("refused MQTT logins count, and a consumer's timeout is not offered, since LavinMQ logs none", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(fixture("lavinmq/logs/mqtt-login.log"));
  const points = await log.expect({ authentication_failed: 4, access_denied: 1 });
  assert.deepEqual(points.find("broker.events", { event: "consumer_timeout" }), []);
});

test("a line that is quoted has the gateway's secrets taken out, even where it is cut", () => {
  const secret = new Secret(() => "s3cret-of-the-monitor").reveal();
  const { matcher, push } = reader("lavinmq");
  push(refused(secret) + refused("x".repeat(310) + secret));
  const texts = matcher.recent().map(({ text }) => text);
  assert.deepEqual(
    texts.map((text) => [text.includes("***"), text.includes("s3c")]),
    texts.map(() => [true, false]),
  );
  assert.equal(texts.length, 2);
});
