import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { signalUrls } from "../../../src/exporters/otlp/urls.js";
import { parseConfig } from "../../../src/config/load.js";
import { eventually, seeded } from "../../../tools/rig/basics.js";
import { createRequire } from "node:module";
import { losses, openDelivery, range, startBackend } from "./harness.js";

const { collector } = createRequire(import.meta.url)("otlp-codec/build/src/generated/root.js").opentelemetry.proto;
const sorted = (values) => values.toSorted((a, b) => a - b);

async function setUp(t, answer, exporter = {}) {
  const backend = await startBackend(t, answer);
  return { backend, ...(await openDelivery(t, [{ endpoint: backend.url, ...exporter }])) };
}

for (const protocol of ["http/protobuf", "http/json"]) {
  describe(protocol, { concurrency: true }, () => {
    const KEPT = [429, 500, 501, 502, 503, 504, 408, "reset", 401, 403, 404, 405, 415, [302, { location: "/login" }]];
    for (const failure of [...KEPT, [400, {}, 'unsupported path requested: "/v1/metrics"']]) {
      test(`data outlasts the answer ${[failure].flat()[0]}, and then arrives in order`, async (t) => {
        const { backend, give, failing, drained, status, logs } = await setUp(t, () => failure, { protocol });
        for (const value of range(0, 5)) await give([value]);
        const error = await failing();
        assert.ok(error.message.includes(backend.url) && error.hint);
        assert.equal(status().backlog.points, 5);
        backend.answer = () => 200;
        await drained();
        assert.deepEqual(backend.accepted, range(0, 5));
        assert.ok(
          backend.requests.every(({ json, url }) => json === (protocol === "http/json") && url === "/v1/metrics"),
        );
        assert.ok(status().retried >= 1);
        assert.deepEqual([status().sent, status().error, losses(status())], [5, undefined, {}]);
        assert.deepEqual(
          logs.map(({ code, msg }) => code ?? msg),
          [error.code, "the backend takes metrics again"],
        );
      });
    }

    for (const refusal of [400, 422]) {
      test(`a request refused with ${refusal} is counted, logged, and blocks nothing`, async (t) => {
        const answer = ({ values }) => (values.includes(1) ? [refusal, {}, "malformed\n\u001b[31msample"] : 200);
        const { backend, give, drained, status, logged } = await setUp(t, answer, { protocol });
        for (const values of [0, [1, 2], 3]) await give([values]);
        await drained();
        assert.deepEqual([backend.accepted, backend.requests.length], [[0, 3], 3]);
        assert.deepEqual(losses(status()), { refused: 2 });
        const [line] = logged("POINTS_DROPPED");
        assert.deepEqual([line.reason, line.points], ["refused", 2]);
        assert.match(line.msg, /malformed \[31msample$/);
      });
    }

    for (const signal of ["metrics", "logs"]) {
      test(`413 splits ${signal} until they fit, and only a point that never fits is lost`, async (t) => {
        let busy = true;
        const answer = ({ values }) => {
          if (values.length > 7 || values.includes(40)) return 413;
          return values.includes(20) && busy ? ((busy = false), 503) : 200;
        };
        const { backend, give, drained, status } = await setUp(t, answer, { protocol });
        await give([range(0, 50)], { signal });
        await give([50], { signal });
        await drained();
        assert.deepEqual(backend.accepted, [...range(0, 40), ...range(41, 51)]);
        assert.deepEqual([status().sent, losses(status())], [50, { too_large: 1 }]);
      });

      test(`a partial success of ${signal} is counted and not sent again`, async (t) => {
        const key = signal === "logs" ? "rejectedLogRecords" : "rejectedDataPoints";
        const reply = { partialSuccess: { [key]: "2", errorMessage: "too old" } };
        const codec = collector[signal].v1[`Export${signal === "logs" ? "Logs" : "Metrics"}ServiceResponse`];
        const answer = ({ json, headers }) => [
          200,
          { "content-type": headers["content-type"] },
          json ? JSON.stringify(reply) : codec.encode(codec.fromObject(reply)).finish(),
        ];
        const { backend, give, drained, status, logged } = await setUp(t, answer, { protocol });
        await give([range(0, 5)], { signal });
        await drained();
        assert.deepEqual([status().sent, status().rejected, backend.requests.length], [3, 2, 1]);
        assert.match(logged("POINTS_REJECTED")[0].msg, /too old/);
      });
    }
  });
}

describe("sending", { concurrency: true }, () => {
  for (const form of ["seconds", "a date"]) {
    test(`Retry-After in ${form} is waited out`, async (t) => {
      const header = () => (form === "seconds" ? "1" : new Date(Date.now() + 2000).toUTCString());
      const { backend, give, failing, drained } = await setUp(t, () => [429, { "retry-after": header() }]);
      await give([0]);
      await failing();
      backend.answer = () => 200;
      await give([1], { stream: "b" });
      await drained();
      assert.ok(backend.requests[1].atMs - backend.requests[0].atMs >= 900);
    });
  }

  test("a 2xx with a harmless foreign body counts as delivered", async (t) => {
    const replies = [
      [200, { "content-type": "text/plain" }, "OK"],
      [202, { "content-type": "application/json" }, "null"],
      [200, { "content-type": "application/x-protobuf" }, Buffer.of(10, 99, 1)],
      [200, {}, Buffer.alloc(5_000_000)],
      [200, { "content-type": "text/html" }, ""],
    ];
    const { give, drained, status, logs } = await setUp(t, ({ values }) => replies[values[0]]);
    for (const value of replies.keys()) await give([value]);
    await drained();
    assert.deepEqual([status().sent, status().retried, status().rejected], [5, 0, 0]);
    assert.deepEqual(logs, []);
  });

  test("a batch's requests and other streams go side by side, while the stream's next batch waits", async (t) => {
    const held = [];
    const { backend, give, drained } = await setUp(t, () => new Promise((resolve) => held.push(resolve)));
    await give(range(0, 8));
    await give([8]);
    await give([9], { stream: "b" });
    await eventually(() => assert.equal(held.length, 9));
    assert.deepEqual(sorted(backend.requests.flatMap(({ values }) => values)), [...range(0, 8), 9]);
    backend.answer = () => 200;
    for (const release of held) release(200);
    await drained();
    assert.equal(backend.accepted.at(-1), 8);
  });

  test("a request that keeps failing holds up its own stream only", async (t) => {
    const { backend, give, failing } = await setUp(t, ({ values }) => (values[0] === 0 ? 503 : 200));
    await give([0]);
    await give([1]);
    await failing();
    await give([2], { stream: "b" });
    await eventually(() => assert.deepEqual(backend.accepted, [2]));
  });

  test("a backend that hangs delays neither enqueue nor another exporter, and keeps its data past the stop", async (t) => {
    const [hung, healthy] = [await startBackend(t, () => new Promise(() => {})), await startBackend(t)];
    const exporters = [{ endpoint: hung.url, timeout: "1h" }, { endpoint: healthy.url }];
    const { give, drained, status, close } = await openDelivery(t, exporters);
    for (const value of range(0, 20)) for (const to of [0, 1]) await give([value], { to });
    await drained(1);
    await close();
    assert.deepEqual([healthy.accepted, status(0).backlog.points, losses(status(0))], [range(0, 20), 20, {}]);
  });

  test("under random faults every point arrives once, and each stream's batches in order", async (t) => {
    const random = seeded(5);
    let faults = 8;
    const answer = () => (random.below(60) === 0 && faults-- > 0 ? random.pick([429, 503, "reset"]) : 200);
    const { backend, give, drained, status } = await setUp(t, answer);
    const batchOf = [];
    for (const batch of range(0, 400)) {
      const stream = random.pick(["a", "b", "c"]);
      const values = range(batchOf.length, batchOf.length + 1 + random.below(3));
      batchOf.push(...values.map(() => ({ stream, batch })));
      await give(values, { stream });
    }
    await drained();
    assert.deepEqual([sorted(backend.accepted), status().sent], [[...batchOf.keys()], batchOf.length]);
    for (const stream of ["a", "b", "c"]) {
      const batches = backend.accepted.flatMap((value) =>
        batchOf[value].stream === stream ? batchOf[value].batch : [],
      );
      assert.deepEqual(batches, sorted(batches));
    }
  });

  const noLogs = ({ signal }) => (signal === "logs" ? 404 : 200);

  test("a backend that takes metrics but no logs stays healthy, and the records are counted as lost", async (t) => {
    const { backend, give, drained, status, logged } = await setUp(t, noLogs);
    await give([[0, 1]], { signal: "logs" });
    await give([2]);
    await drained();
    assert.deepEqual([backend.accepted, status().error, losses(status())], [[2], undefined, { no_logs_endpoint: 2 }]);
    assert.match(logged("POINTS_DROPPED")[0].hint, /logs_url/);
  });

  test("a wrong logs_url keeps its records, and never blocks metrics", async (t) => {
    const backend = await startBackend(t, noLogs);
    const { give, status, failing } = await openDelivery(t, [
      { endpoint: backend.url, logs_url: `${backend.url}/logs` },
    ]);
    for (const value of range(0, 600)) await give([value], { signal: "logs" });
    assert.equal((await failing()).code, "NOT_FOUND");
    await give([600]);
    await eventually(() => assert.deepEqual([backend.accepted, status().backlog.points], [[600], 600]));
  });

  test("a fault that goes on is logged sparingly, and the lines add up to the counter", async (t) => {
    const { give, drained, close, logged, status } = await setUp(t, () => 400);
    for (const value of range(0, 30)) await give([value]);
    await drained();
    assert.equal(status().error.code, "HTTP_STATUS");
    await close();
    assert.deepEqual(
      logged("POINTS_DROPPED").map(({ points }) => points),
      [1, 29],
    );
  });

  test("no secret reaches the log or the status, even if the backend echoes it", async (t) => {
    const echo = ({ values, headers, url }) => [
      values[0],
      {},
      `${headers.authorization} ${headers["x-key"]} ${url} pw-secret`,
    ];
    const backend = await startBackend(t, echo);
    const endpoint = `${backend.url}/?token=query-secret`;
    const login = { username: "user", password: "pw-secret" };
    const { give, status, logs } = await openDelivery(t, [
      { endpoint, ...login, headers: { "X-Key": "header-secret" } },
    ]);
    for (const code of [400, 503]) await give([code]);
    await eventually(() => assert.ok(status().retried > 0));
    const shown = JSON.stringify([logs, status()]);
    assert.match(shown, /Basic \*\*\* \*\*\* \/v1\/metrics\?token=\*\*\*/);
    assert.doesNotMatch(shown, new RegExp(`secret|${btoa("user:pw-secret")}`));
  });
});

test("each signal's url follows from the endpoint, unless it is given", () => {
  const cases = [
    [{ endpoint: "http://h:1" }, "http://h:1/v1/metrics", "http://h:1/v1/logs"],
    [{ endpoint: "http://h/otlp/?a=b" }, "http://h/otlp/v1/metrics?a=b", "http://h/otlp/v1/logs?a=b"],
    [{ endpoint: "http://h/x/v1/metrics/" }, "http://h/x/v1/metrics", "http://h/x/v1/logs"],
    [{ metrics_url: "http://h/x/v1/metrics" }, "http://h/x/v1/metrics", "http://h/x/v1/logs"],
    [{ endpoint: "http://127.0.0.1:4318", metrics_url: "http://h/in" }, "http://h/in", "http://h/in/v1/logs"],
    [{ metrics_url: "http://h/" }, "http://h/", "http://h/v1/logs"],
    [{ endpoint: "http://e", metrics_url: "http://h/in" }, "http://h/in", "http://e/v1/logs"],
    [{ endpoint: "http://e", logs_url: "http://l/in" }, "http://e/v1/metrics", "http://l/in"],
  ];
  for (const [settings, ...expected] of cases) {
    const { metrics, logs } = signalUrls(parseConfig({ exporters: [{ type: "otlp", ...settings }] }).exporters[0]);
    assert.deepEqual([metrics.href, logs.href], expected);
  }
});

test("a stop gives the backend time for what is left", async (t) => {
  const { backend, give, close } = await setUp(t);
  for (const value of [0, 1]) await give([value]);
  await close();
  assert.deepEqual(backend.accepted, [0, 1]);
});
