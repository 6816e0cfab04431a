import assert from "node:assert/strict";
import { test } from "node:test";
import { MatcherIndex } from "../../../../src/alerting/silences/matcher-index.js";
import { compileMatchers, formatMatcher, parseMatcher } from "../../../../src/alerting/silences/matchers.js";
import { fakeClock, seeded } from "../../../../tools/rig/basics.js";
import { ANY_PORT, ask } from "../../../support/server.js";
import { startService } from "../../../support/services.js";
import { MINUTE, startOnCall, watchQueues } from "../harness.js";

function silenceOf(clock, matchers = ["queue=jobs"], fields = {}) {
  const endsAt = new Date(clock.now() + 10 * MINUTE).toISOString();
  return { matchers: matchers.map(parseMatcher), endsAt, createdBy: "kim", comment: "deploy", ...fields };
}

const post = ({ url }, body, headers = {}) =>
  ask(`${url}/api/v2/silences`, {
    method: "POST",
    headers,
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
const statesOn = async ({ get }, query = "") =>
  (await get(`/api/v2/silences?${query}`)).json().map(({ status }) => status.state);

test("a matcher is read as people type it, and reads back as it was written", () => {
  for (const [text, expected] of [
    ["queue=orders", 'queue="orders"'],
    [' { queue =~ "pay.*" } ', 'queue=~"pay.*"'],
    ["queue!~pay\\.\\d+", 'queue!~"pay\\\\.\\\\d+"'],
    ['vhost!=""', 'vhost!=""'],
    ["queue=my queue, really", 'queue="my queue, really"'],
  ])
    assert.equal(formatMatcher(parseMatcher(text)), expected);
  for (const text of ["", "queue", "=x", "queue==x", 'queue="x', 'a="b",c="d"'])
    assert.throws(() => parseMatcher(text), /matcher/, text);

  const random = seeded(3);
  for (let run = 0; run < 300; run++) {
    const value = random.text(['"', "\\", "\n", "n", "=", "~", "{", "}", " ", "é"], 8);
    const matcher = { name: "queue", value, isRegex: random.below(2) === 0, isEqual: random.below(2) === 0 };
    assert.deepEqual(parseMatcher(formatMatcher(matcher)), matcher);
  }
});

test("a pattern that is matched without RE2 matches what it would with it", () => {
  const random = seeded(5);
  for (let run = 0; run < 300; run++) {
    const value = random.text([".*", ".*", "a", "b", "\\.", "-", " "], 4);
    const [plain, grouped] = [value, `(${value})`].map((value) =>
      compileMatchers([{ name: "queue", value, isRegex: true, isEqual: run % 2 === 0 }]),
    );
    for (let tries = 0; tries < 30; tries++) {
      const labels = { queue: random.text(["a", "b", ".", "-", " ", "\n"], 4) };
      assert.equal(plain(labels), grouped(labels), JSON.stringify([value, labels]));
    }
  }
});

test("the index finds exactly the silences that trying each one finds", () => {
  const random = seeded(7);
  const pick = (items) => items[random.below(items.length)];
  const parts = [
    "a",
    "b",
    "\\.",
    ".",
    ".*",
    "?",
    "*",
    "+",
    "{0}",
    "|",
    "(a|b)",
    "(?:ab|-)",
    "(a|)",
    "\\|",
    "[|]",
    "(?i)",
    "\\Q\\E",
    "[ab]",
    "A",
    "-",
  ];
  const names = ["queue", "alertname", "broker.node", "constructor"];
  const value = () => random.text(["a", "b", ".", "A", "-"], 3);
  const alerts = Array.from({ length: 150 }, () => ({ queue: value(), alertname: value(), broker_node: value() }));
  const [index, tests] = [new MatcherIndex(), []];
  for (let round = 0; round < 3; round++) {
    for (let count = 0; count < 120; count++) {
      const matchers = Array.from({ length: 1 + random.below(2) }, () => {
        const isRegex = random.below(4) > 0;
        return {
          name: pick(names),
          value: isRegex ? random.text(parts, 4) : value(),
          isRegex,
          isEqual: random.below(6) > 0,
        };
      });
      try {
        index.add(String(tests.length), matchers);
        tests.push(compileMatchers(matchers));
      } catch (error) {
        assert.equal(error.code, "BAD_REQUEST");
      }
    }
    for (const labels of alerts) {
      const expected = tests.flatMap((matches, id) => (matches(labels) ? id : []));
      assert.deepEqual(
        index
          .idsMatching(labels)
          .map(Number)
          .sort((a, b) => a - b),
        expected,
        JSON.stringify(labels),
      );
    }
  }
});

test("a silenced alert stays visible and marked, survives a restart, and is notified when the silence ends", async (t) => {
  const hook = await startService(t, "webhook");
  const first = await watchQueues(t, ["jobs"], { notify: [hook.config] });
  const { silenceID } = (await post(first, silenceOf(first.clock))).json();
  first.abandon();
  await first.step();
  const second = await first.restart();
  await second.step();
  const firing = second.gateway.status().resources[0].checks.filter(({ state }) => state === "firing");
  assert.deepEqual([firing.map(({ silencedBy }) => silencedBy), hook.taken], [[[silenceID]], []]);
  const [{ status }] = (await second.get("/api/v2/alerts?filter=queue%3Djobs")).json();
  assert.deepEqual([status.state, status.silencedBy], ["suppressed", [silenceID]]);
  assert.deepEqual((await second.get("/api/v2/alerts?silenced=false")).json(), []);
  await second.step(10 * MINUTE);
  assert.deepEqual([hook.taken.length, await statesOn(second)], [1, ["expired"]]);
  await second.step(6 * 24 * 60 * MINUTE);
  assert.deepEqual(await statesOn(second), []);
});

test("a silence can start later, be extended, be replaced and be expired", async (t) => {
  const gateway = await startOnCall(t, {});
  const { clock, url } = gateway;
  const startsAt = new Date(clock.now() + MINUTE).toISOString().replace("Z", "+00:00");
  const { silenceID: id } = (await post(gateway, silenceOf(clock, ["queue=a"], { startsAt }))).json();
  assert.deepEqual(await statesOn(gateway), ["pending"]);
  clock.advance(MINUTE);
  assert.equal((await post(gateway, silenceOf(clock, ["queue=a"], { id }))).json().silenceID, id);
  const { silenceID: other } = (await post(gateway, silenceOf(clock, ["queue=b"], { id }))).json();
  assert.deepEqual(
    [await statesOn(gateway, "filter=queue%3Da"), await statesOn(gateway, "expired=false")],
    [["expired"], ["active"]],
  );
  const headers = { "content-type": "application/json" };
  assert.equal((await ask(`${url}/api/v2/silence/${other}`, { method: "DELETE", headers })).status, 200);
  assert.equal((await gateway.get(`/api/v2/silence/${other}`)).json().status.state, "expired");
  assert.equal((await ask(`${url}/api/v2/silence/none`, { method: "DELETE" })).status, 404);
  assert.equal((await post(gateway, silenceOf(clock, ["queue=a"], { id: "none" }))).status, 404);
});

test("a bad silence gets a 400 that names the cause, and so does one beyond the limits", async (t) => {
  const gateway = await startOnCall(t, { silences: { max: 2 } });
  const good = silenceOf(gateway.clock);
  const matching = (name, value, isRegex = false) => ({ ...good, matchers: [{ name, value, isRegex }] });
  const refuses = async (body, cause) => {
    const reply = await post(gateway, body);
    assert.equal(reply.status, 400, reply.text);
    assert.match(reply.json(), cause);
  };
  await refuses("{", /not valid JSON/);
  await refuses("[]", /the body: expected object/);
  await refuses({ ...good, matchers: [] }, /at least one matcher/);
  await refuses({ ...good, matchers: [{ name: "queue" }] }, /matchers\[0\]\.value: is missing/);
  await refuses(matching("", "x"), /no valid label name/);
  await refuses(matching("queue", "(", true), /not a valid regular expression/);
  await refuses(matching("queue", "a{999}".repeat(20), true), /repeats too much/);
  await refuses(matching("queue", ".*", true), /must not match the empty string/);
  await refuses({ ...good, endsAt: "2020-01-01T00:00:00Z" }, /in the past/);
  await refuses({ ...good, endsAt: "tomorrow" }, /endsAt: expected a time/);
  await refuses({ ...good, startsAt: "2030-01-01T00:00:00Z" }, /after the start/);
  await refuses({ ...good, createdBy: " " }, /needs an author/);
  await refuses({ ...good, comment: "x".repeat(5000) }, /silences\.max_size allows 4 KiB/);
  await refuses({ ...good, comment: "x".repeat(2 << 20) }, /silences\.max_size/);
  assert.equal((await gateway.get("/api/v2/alerts?filter=x")).status, 400);
  assert.deepEqual([(await post(gateway, good)).status, (await post(gateway, good)).status], [200, 200]);
  await refuses(good, /already 2 silences.*silences\.max/);
});

test("writing needs the access of a push, and of web pages only the gateway's own may write", async (t) => {
  const server = { ...ANY_PORT, external_url: "https://mq.example/ops" };
  const gateway = await startOnCall(t, { server });
  const good = silenceOf(gateway.clock);
  for (const [headers, status] of [
    [{ origin: gateway.url }, 200],
    [{ origin: "https://mq.example" }, 200],
    [{ origin: "https://proxy.example", "sec-fetch-site": "same-origin" }, 200],
    [{ origin: "https://other.example" }, 403],
    [{ origin: "null" }, 403],
    [{ origin: "http://127.0.0.1:1", "sec-fetch-site": "same-site" }, 403],
    [{ origin: "http://other.example", host: "other.example" }, 403],
  ])
    assert.equal((await post(gateway, good, headers)).status, status, JSON.stringify(headers));
  assert.equal(
    (await ask(`${gateway.url}/ingest/app`, { method: "POST", headers: { origin: gateway.url } })).status,
    403,
  );

  const guarded = await startOnCall(t, { server: { ...ANY_PORT, token: "one-token-for-all" } });
  assert.equal((await post(guarded, good)).status, 401);
  assert.equal((await post(guarded, good, { authorization: "Bearer one-token-for-all" })).status, 200);
});

test("peers agree on the latest version of a silence, even if their clocks differ", async (t) => {
  const ahead = await startOnCall(t, {}, fakeClock(Date.UTC(2027, 0, 1, 0, 2)));
  const behind = await startOnCall(t, { peers: [ahead.url] });
  await ahead.change({ peers: [behind.url] });
  const { silenceID } = (await post(ahead, silenceOf(ahead.clock))).json();
  await behind.gateway.alerting.look();
  assert.equal((await ask(`${behind.url}/api/v2/silence/${silenceID}`, { method: "DELETE" })).status, 200);
  await behind.gateway.alerting.look();
  await ahead.gateway.alerting.look();
  assert.deepEqual([await statesOn(ahead), await statesOn(behind)], [["expired"], ["expired"]]);
});
