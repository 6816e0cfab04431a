import assert from "node:assert/strict";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, seeded, temporaryDirectory } from "../../../tools/rig/basics.js";
import { attributes, counter, decoded, gauge, histogram, point } from "../../support/receiving.js";
import { protobufOf, requestOf, startReceiving } from "../../support/receiving.js";
import { lines } from "../../support/scrape.js";
import { EVERY_TYPE } from "../../support/every-point-type.js";

const WITHOUT_POD = { receiver: { relabel: [{ action: "labeldrop", regex: "pod" }] } };
/** A point for each pod, at that second. */
const pods = (second, values) =>
  Object.entries(values).map(([pod, value]) =>
    point(
      { pod },
      { timeUnixNano: `${1798761600 + second}000000000`, ...(value === "ended" ? { flags: 1 } : { asDouble: value }) },
    ),
  );
const sum = (name, kind, dataPoints) => ({ name, sum: { dataPoints, aggregationTemporality: 2, ...kind } });

test("what no rule touches leaves as it came", async (t) => {
  const { post, receiver } = await startReceiving(t, WITHOUT_POD);
  await post(protobufOf(EVERY_TYPE));
  await eventually(() => assert.deepEqual(receiver.requests[0].decoded, decoded(EVERY_TYPE)));
});

test("rules see the names of Prometheus, and the receiver's run first", async (t) => {
  const { pass, round } = await startReceiving(t, {
    receiver: {
      relabel: [
        { source_labels: ["job", "otel_scope_name", "http_status"], regex: "app;lib;(.)..", target_label: "class" },
      ],
    },
    relabel: [
      { source_labels: ["class"], regex: "2", action: "drop" },
      { source_labels: ["__name__"], regex: "http_(.*)", target_label: "__name__", replacement: "web_$1" },
    ],
  });
  const of = (status) => point({ "http.status": { intValue: status } }, { asDouble: 1 });
  const { all } = await pass(counter("http.requests", of("200"), of("503")));
  assert.deepEqual(
    all.map(({ name, point }) => [name, point.attributes]),
    [["web_requests_total", attributes({ "http.status": { intValue: "503" }, class: "5" })]],
  );
  assert.equal((await round()).value("brokerscope.receiver.points", { result: "filtered" }), 1);
});

test("a summed counter never falls: not when a part resets, vanishes or is sent again, nor over a restart", async (t) => {
  const settings = { ...WITHOUT_POD, state_dir: temporaryDirectory(t) };
  let running = await startReceiving(t, settings);
  const send = async (second, values) => lines(await running.pass(counter("sent", ...pods(second, values))));
  assert.deepEqual(await send(1, { a: 10 }), ["sent 10"]);
  assert.deepEqual(await send(2, { a: 11, b: 100 }), ["sent 111"]);
  assert.deepEqual(await send(2, { a: 11, b: 100 }), ["sent 111"]);
  assert.deepEqual(await send(3, { a: 12, b: 2 }), ["sent 114"]);
  assert.deepEqual(await send(4, { b: 3 }), ["sent 115"]);
  await running.stop();
  running = await startReceiving(t, settings);
  assert.deepEqual(await send(5, { b: 4 }), ["sent 116"]);
  assert.deepEqual(await send(6, { a: "ended", b: 5 }), ["sent 117"]);
  assert.deepEqual(await send(7, { b: "ended" }), ["sent ended"]);
});

/** Each gives the state directory that the next gateway finds. */
const LOSSES = {
  async "the disk refused the state"(_, { stop }, stateDir) {
    await stop();
    writeFileSync(join(stateDir, "state-behind"), "");
    return stateDir;
  },
  async "the state was damaged"(_, { stop }, stateDir) {
    await stop();
    for (const name of ["state-0.v2", "state-1.v2"]) writeFileSync(join(stateDir, name), "damaged");
    return stateDir;
  },
};

for (const [loss, lose] of Object.entries(LOSSES)) {
  test(`after ${loss}, a summed counter starts from zero and makes no spike`, async (t) => {
    let state_dir = temporaryDirectory(t);
    let running = await startReceiving(t, { ...WITHOUT_POD, state_dir });
    const send = async (second, values) => lines(await running.pass(counter("sent", ...pods(second, values))));
    await send(1, { a: 1000, b: 4000 });
    running.clock.advance(20_000);
    assert.deepEqual(await send(2, { a: 1000, b: 4500 }), ["sent 5500"]);
    state_dir = await lose(t, running, state_dir);

    running = await startReceiving(t, { ...WITHOUT_POD, state_dir });
    assert.deepEqual(await send(3, { a: 1001 }), ["sent 0"]);
    await running.stop();
    running = await startReceiving(t, { ...WITHOUT_POD, state_dir });
    assert.deepEqual(await send(4, { b: 4600 }), ["sent 0"]);
    assert.deepEqual(await send(5, { a: 1003, b: 4605 }), ["sent 7"]);
  });
}

test("lost state changes no counter that keeps all its labels, nor one that has begun since", async (t) => {
  const state_dir = temporaryDirectory(t);
  writeFileSync(join(state_dir, "state-behind"), "");
  const { pass } = await startReceiving(t, { ...WITHOUT_POD, state_dir });
  const young = { ...pods(9, { a: 3 })[0], startTimeUnixNano: "1798761605000000000" };
  const points = await pass(counter("whole", point({}, { asDouble: 70 })), counter("young", young));
  assert.deepEqual([points.value("whole"), points.value("young")], [70, 3]);
});

test("a counter that goes on under other labels is not counted twice", async (t) => {
  const { pass } = await startReceiving(t, WITHOUT_POD);
  await pass(counter("sent", ...pods(1, { follower: 1000 })));
  assert.deepEqual(lines(await pass(counter("sent", ...pods(2, { follower: "ended", leader: 1000 })))), ["sent 1000"]);
  assert.deepEqual(lines(await pass(counter("sent", ...pods(3, { leader: 1007 })))), ["sent 1007"]);
});

test("amounts and changes add up, also when one moment comes in several requests", async (t) => {
  const { pass } = await startReceiving(t, WITHOUT_POD);
  const open = async (second, values) => lines(await pass(sum("open", {}, pods(second, values))));
  assert.deepEqual(await open(1, { a: 1, b: 2, c: 4 }), ["open 7"]);
  assert.deepEqual(await open(2, { a: 1, b: 2 }), ["open 3"]);
  assert.deepEqual(await open(2, { d: 8 }), ["open 11"]);
  assert.deepEqual(await open(3, { d: 16 }), ["open 19"]);
  const deltas = sum("new", { aggregationTemporality: 1, isMonotonic: true }, pods(1, { a: 1, b: 2 }));
  assert.deepEqual(lines(await pass(deltas)), ["new 3"]);
});

test("histograms add up, and a dropped bucket joins the next", async (t) => {
  const drop = { source_labels: ["__name__", "le"], regex: "wait_bucket;1", action: "drop" };
  const { pass } = await startReceiving(t, { ...WITHOUT_POD, relabel: [drop] });
  const of = (labels, bucketCounts, count) => point(labels, { bucketCounts, count, sum: 2, explicitBounds: [1, 2] });
  const { all } = await pass(
    histogram("wait", of({ own: "x" }, [1, 1, 1], 3), of({ pod: "a" }, [1, 2, 3], 6), of({ pod: "b" }, [10, 0, 0], 10)),
  );
  assert.deepEqual(
    all.map(({ labels, point }) => [labels, point.explicitBounds, point.bucketCounts, point.count, point.sum]),
    [
      [{ own: "x" }, [2], ["2", "1"], "3", 2],
      [{}, [2], ["13", "3"], "16", 4],
    ],
  );
});

test("of series that do not add up one is kept, and the others are named and counted", async (t) => {
  const { postJson, received, round, gateway } = await startReceiving(t, WITHOUT_POD);
  for (const [second, values] of [
    [1, { a: 0.5, b: 0.9 }],
    [2, { b: 0.9, a: 0.5 }],
  ]) {
    const { partialSuccess } = (
      await postJson(requestOf([{ ...gauge("load", ...pods(second, values)), unit: "1" }]))
    ).json();
    assert.equal(partialSuccess.rejectedDataPoints, "1");
    assert.deepEqual(lines(await received()), ["load 0.5"]);
  }
  assert.equal((await round()).value("brokerscope.receiver.points", { result: "collided" }), 2);
  const { warnings } = gateway
    .status()
    .resources.at(-1)
    .endpoints.find(({ name }) => name === "receivers");
  assert.match(warnings[0].message, /^receiver otlp: .* rules leave series of load /);
});

test("gauges that come in separate requests are added up", async (t) => {
  const { pass } = await startReceiving(t, WITHOUT_POD);
  const open = async (second, values) => (await pass(sum("open", {}, pods(second, values)))).value("open");
  assert.deepEqual([await open(1, { a: 5 }), await open(2, { b: 100 }), await open(3, { a: 6 })], [5, 105, 106]);
  assert.equal(await open(400, { a: 7 }), 7, "a member that has been silent for five minutes no longer counts");
});

test("a request with several collections gives one sum for each", async (t) => {
  const { pass } = await startReceiving(t, WITHOUT_POD);
  const series = (pod, factor) => [1, 2, 3].flatMap((second) => pods(second, { [pod]: second * factor }));
  const { all } = await pass(counter("sent", ...series("a", 1), ...series("b", 100)));
  assert.deepEqual(
    all.map(({ timeMs, value }) => [timeMs / 1000 - 1798761600, value]),
    [
      [1, 101],
      [2, 202],
      [3, 303],
    ],
  );
});

test("a summed counter gains exactly what its members count, through resets, repeats and kills", async (t) => {
  const random = seeded(3);
  const members = { a: 0, b: 0, c: 0 };
  let state_dir = temporaryDirectory(t);
  let running = await startReceiving(t, { ...WITHOUT_POD, state_dir });
  await running.pass(counter("sent", ...pods(0, members)));
  let expected = 0;
  for (let second = 1; second < 40; second++) {
    const chosen = random.shuffled(Object.keys(members)).slice(random.below(3));
    for (const pod of chosen) {
      const [increase, resets] = [random.below(5), members[pod] > 5 && random.below(4) === 0];
      members[pod] = (resets ? 0 : members[pod]) + increase;
      expected += increase;
    }
    const metric = counter("sent", ...pods(second, Object.fromEntries(chosen.map((pod) => [pod, members[pod]]))));
    assert.equal((await running.pass(metric)).value("sent"), expected);
    if (second % 15 === 0) {
      const killed = state_dir;
      cpSync(killed, (state_dir = temporaryDirectory(t)), {
        recursive: true,
        filter: (path) => !/lock|reserve/.test(path),
      });
      running = await startReceiving(t, { ...WITHOUT_POD, state_dir });
    }
    if (second % 5 === 0) assert.equal((await running.pass(metric)).value("sent"), expected);
  }
});

test("members past max_state_size are rejected", async (t) => {
  const { postJson } = await startReceiving(t, { receiver: { ...WITHOUT_POD.receiver, max_state_size: "1KiB" } });
  await postJson(requestOf([counter("sent", ...pods(1, { a: 1, b: 2 }))]));
  const { partialSuccess } = (await postJson(requestOf([counter("sent", ...pods(2, { a: 2, c: 2 }))]))).json();
  assert.deepEqual(
    [partialSuccess.rejectedDataPoints, /max_state_size/.test(partialSuccess.errorMessage)],
    ["1", true],
  );
});
