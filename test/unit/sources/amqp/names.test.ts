import assert from "node:assert/strict";
import { test } from "node:test";
import { MultiLineLabels } from "../../../../src/sources/amqp/names/multi-line-labels.js";
import { TextFeed } from "../../../../src/sources/prometheus/feed.js";
import { escape } from "../../../../src/formats/prometheus/labels.js";
import { eventually, seeded, serve } from "../../../../tools/rig/basics.js";
import { capture, watchReplay } from "../../../support/captures.js";

const RAW_RELEASE = capture("lavinmq/standalone/metrics.prom");
const LATER_RELEASE = RAW_RELEASE.replace("2.9.0-24", "2.11.0");
const AMBIGUOUS = capture("lavinmq/odd-names/ambiguous-detailed.prom");
const AMBIGUOUS_QUEUES = JSON.parse(capture("lavinmq/odd-names/ambiguous-api-queues.json"));
const NAMES = ["messages_ready", "messages_unacked", "messages", "consumers"].map(
  (name) => `lavinmq_detailed_queue_${name}`,
);
const withApi = { config: ({ url }) => ({ management: { url } }) };

/** What LavinMQ prints for these queues. Each has its position, from 1, as every value. */
function printed(queues, quote = (text) => text, names = NAMES) {
  const line = (metric, { name, vhost }, index) =>
    `${metric}{queue="${quote(name)}", vhost="${quote(vhost)}"} ${index + 1}\n`;
  return names
    .map(
      (metric) =>
        `# TYPE ${metric} gauge\n# HELP ${metric} Help\n${queues.map((queue, index) => line(metric, queue, index)).join("")}`,
    )
    .join("");
}

const queuesOf = (...names) => names.map((name) => ({ vhost: "/", name }));
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();
const found = (points, metric = "broker.queue.messages.ready") =>
  sorted(points.find(metric).map(({ labels, value }) => [labels.vhost, labels.queue, value]));
const expected = (queues, isKept = () => true) =>
  sorted(queues.flatMap((queue, index) => (isKept(queue) ? [[queue.vhost, queue.name, index + 1]] : [])));
/** The listings beyond the one that the `queues` endpoint makes in each round. */
const extraListings = ({ requests }) =>
  requests.filter((url) => url.startsWith("/api/queues?")).length - requests.filter((url) => url === "/metrics").length;

for (const [release, metrics] of Object.entries({ "2.9": RAW_RELEASE, "2.11": LATER_RELEASE })) {
  test(`every odd name of LavinMQ ${release} comes out true, without the API`, async (t) => {
    const detailed = capture("lavinmq/odd-names/detailed.prom");
    const { queues } = JSON.parse(capture("lavinmq/odd-names/expected.json"));
    const { broker, round, endpoint } = await watchReplay(t, "lavinmq", { metrics, detailed, queues: [] }, withApi);
    for (let count = 0; count < 2; count++) {
      assert.deepEqual(
        found(await round(), "broker.queue.depth"),
        sorted(queues.map((q) => [q.vhost, q.queue, q.messages_ready])),
      );
    }
    assert.equal(endpoint("detailed").skippedLines, 0);
    assert.equal(extraListings(broker), 0);
  });
}

for (const version of ["3.10.8", "4.3.6"]) {
  const file = (name) => capture(`rabbitmq/${version}-${name}`);
  const queues = Object.values(JSON.parse(file("awkward-names.api.json")))[0].body;
  const small = file(version === "4.3.6" ? "small-metrics.prom.gz" : "small-metrics.prom");
  for (const [page, replies] of Object.entries({
    detailed: { metrics: small, detailed: file("awkward-names-detailed-all.prom.gz") },
    metrics: { metrics: file("awkward-names-per-object.prom.gz") },
  })) {
    test(`every awkward name of RabbitMQ ${version} comes out true from ${page}`, async (t) => {
      const { round, endpoint } = await watchReplay(t, "rabbitmq", replies);
      const points = await round();
      const namesOf = (metric) => sorted(points.find(metric).map(({ labels }) => [labels.vhost, labels.queue]));
      const names = sorted(queues.map(({ vhost, name }) => [vhost, name]));
      assert.deepEqual(namesOf("broker.queue.depth"), names);
      assert.deepEqual(namesOf("broker.queue.info"), names);
      for (const queue of ['say "hi"', "trailing\\", "literal\\nnot-newline", 'a,b="c"} 1 # x']) {
        assert.equal(points.value("broker.queue.depth", { queue }), 1, queue);
      }
      const labelled = points.all.filter(({ labels }) => labels.queue !== undefined);
      assert.ok(labelled.every(({ labels }) => queues.some(({ name }) => name === labels.queue)));
      assert.equal(endpoint(page).skippedLines, 0);
    });
  }
}

test("without the API, undecidable lines are skipped and counted, and no ghost appears", async (t) => {
  const { round, endpoint } = await watchReplay(t, "lavinmq", { metrics: RAW_RELEASE, detailed: AMBIGUOUS });
  assert.deepEqual(found(await round()), sorted([["/", "ok", 1]]));
  assert.equal(endpoint("detailed").skippedLines, 10);
  assert.ok(endpoint("detailed").warnings.some(({ code }) => code === "LINES_SKIPPED"));
});

test("the API settles ambiguous names, and is asked once", async (t) => {
  const replies = { metrics: RAW_RELEASE, detailed: AMBIGUOUS, queues: AMBIGUOUS_QUEUES };
  const { broker, round, endpoint } = await watchReplay(t, "lavinmq", replies, withApi);
  for (let count = 0; count < 3; count++) assert.deepEqual(found(await round()), expected(AMBIGUOUS_QUEUES));
  assert.equal(endpoint("detailed").skippedLines, 0);
  assert.ok(extraListings(broker) <= 1);
  assert.equal(broker.requests.filter((url) => url.includes("detailed")).length, 4, "one refetch");
});

test("an API that fails costs only the ambiguous names, and is asked again a minute later", async (t) => {
  const { broker, round, endpoint } = await watchReplay(
    t,
    "lavinmq",
    { metrics: RAW_RELEASE, detailed: AMBIGUOUS },
    withApi,
  );
  for (let count = 0; count < 2; count++) assert.equal(found(await round()).length, 1);
  assert.ok(endpoint("detailed").warnings.some(({ code }) => code === "NAMES_UNRESOLVED"));
  assert.ok(extraListings(broker) <= 1);
  broker.queues = AMBIGUOUS_QUEUES;
  assert.deepEqual(found(await round(60_000)), expected(AMBIGUOUS_QUEUES));
});

test("an API that hangs does not hold up the other queues, and its late answer is used", async (t) => {
  const held = [];
  let isHanging = true;
  const url = await serve(t, (request, response) => {
    const send = () =>
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(AMBIGUOUS_QUEUES));
    if (isHanging && request.url.startsWith("/api/queues?")) held.push(send);
    else send();
  });
  const replies = { metrics: RAW_RELEASE, detailed: AMBIGUOUS };
  const config = { management: { url, timeout: "60s" } };
  const { round, endpoint } = await watchReplay(t, "lavinmq", replies, { config });
  const first = round();
  await eventually(() => assert.ok(endpoint("detailed").ok));
  assert.equal(held.length, 1, "the names and the states share one listing");
  isHanging = false;
  held[0]();
  assert.equal(found(await first).length, 1);
  await eventually(async () => assert.deepEqual(found(await round()), expected(AMBIGUOUS_QUEUES)));
});

const [READY, , DEPTH, CONSUMERS] = NAMES;
for (const [what, name] of Object.entries({
  "another queue's sample": `x", vhost="/"} 0\n${READY}{queue="orders`,
  "a header and a sample": `x", vhost="/"} 0\n# TYPE ${CONSUMERS} gauge\n${CONSUMERS}{queue="orders`,
  "a header of another type": `x", vhost="/"} 0\n# TYPE ${DEPTH} histogram\n#`,
  "a node total": `x", vhost="/"} 0\n# TYPE lavinmq_queue_messages_ready gauge\nlavinmq_queue_messages_ready 9\n#`,
  "another queue, and a comment for the rest": `orders", vhost="/"} 99\n#`,
  "the end of its labels": `x"} 1\ny`,
})) {
  test(`a name that imitates ${what} sets nothing else`, async (t) => {
    for (const queues of [queuesOf("first", name, "orders"), queuesOf("orders", name)]) {
      const replies = { metrics: RAW_RELEASE, detailed: printed(queues), queues };
      for (const options of [{}, withApi]) {
        const { round } = await watchReplay(t, "lavinmq", replies, options);
        const isKept = (queue) => options === withApi || !queue.name.includes("vhost=");
        for (const points of [await round(), await round()]) {
          for (const metric of ["broker.queue.messages.ready", "broker.queue.depth", "broker.queue.consumers"]) {
            assert.deepEqual(found(points, metric), expected(queues, isKept));
          }
          assert.equal(points.value("broker.messages.ready"), 139);
        }
      }
    }
  });
}

test("a name that only one metric prints cannot replace another queue's value", async (t) => {
  const queues = queuesOf(`x", vhost="/"} 0\n${CONSUMERS}{queue="orders`, "orders");
  const replies = { metrics: RAW_RELEASE, detailed: printed(queues, undefined, [CONSUMERS]), queues };
  const alone = await (await watchReplay(t, "lavinmq", replies)).round();
  assert.equal(alone.value("broker.queue.consumers", { queue: "orders" }), undefined);
  const helped = await (await watchReplay(t, "lavinmq", replies, withApi)).round();
  assert.deepEqual(found(helped, "broker.queue.consumers"), expected(queues));
});

test("a LavinMQ that escapes, or adds a label, stays right", async (t) => {
  const queues = queuesOf('say "hi"', "c:\\new", "line1\nline2", 'a", vhost="b', "plain");
  for (const detailed of [printed(queues, escape), printed(queues, escape).replace(/"\} /g, '", state="running"} ')]) {
    const { round } = await watchReplay(t, "lavinmq", { metrics: LATER_RELEASE, detailed });
    assert.deepEqual(found(await round()), expected(queues));
  }
});

test("a backslash before n, from a release that may escape, is for the API to settle", async (t) => {
  for (const [name, quote] of [["c:\\new"], ["c:\new", escape]]) {
    const queues = queuesOf(name);
    const replies = { metrics: LATER_RELEASE, detailed: printed(queues, quote), queues };
    assert.deepEqual(found(await (await watchReplay(t, "lavinmq", replies)).round()), []);
    assert.deepEqual(found(await (await watchReplay(t, "lavinmq", replies, withApi)).round()), expected(queues));
  }
});

test("random names come and go, each true, and the translator stays", async (t) => {
  const random = seeded(7);
  const pieces = ['"', "\\", "n", "\n", '", vhost="', '"} 1\n', "# ", `${READY}{queue="`, "{", "}", " ", "ü", ","];
  const translators = new Set();
  const { write } = TextFeed.prototype;
  t.mock.method(TextFeed.prototype, "write", function (out, reply, translator) {
    translators.add(translator);
    return write.call(this, out, reply, translator);
  });
  const { broker, round } = await watchReplay(t, "lavinmq", { metrics: RAW_RELEASE }, withApi);
  let queues = [];
  for (let step = 0; step < 25; step++) {
    const fresh = Array.from({ length: 12 }, (_, index) => `${step}.${index}${random.text(pieces, 5)}`);
    broker.queues = queues = random.shuffled([...queues.slice(0, 10), ...queuesOf(...fresh)]);
    broker.detailed = printed(queues);
    assert.deepEqual(found(await round()), expected(queues), `step ${step}`);
  }
  assert.equal(translators.size, 2, "one for each endpoint");
});

test("a name is hidden wherever the chunks are cut, and forgotten when it has gone", async () => {
  const [short, long] = ['queue="a"} 1\nb"', 'queue="ü\nqueue="a"} 1\nb"\nc"'];
  const body = Buffer.from(`m{${long}} 1\nm{${short}} 2\n`);
  const spills = new MultiLineLabels();
  const hidden = async (chunks) => {
    const parts = [];
    for await (const part of spills.hide(chunks)) parts.push(part);
    return String(Buffer.concat(parts));
  };
  spills.add([short, long]);
  for (let cut = 0; cut <= body.length; cut++) {
    const lines = (await hidden([body.subarray(0, cut), body.subarray(cut)])).split("\n");
    assert.deepEqual(
      lines.map((line) => spills.reveal(line)),
      [`m{${long}} 1`, `m{${short}} 2`, ""],
    );
  }
  await hidden([Buffer.from("m 1\n")]);
  assert.equal(await hidden([body]), String(body));
});
