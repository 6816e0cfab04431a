import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import zlib from "node:zlib";
import { eventually, temporaryDirectory } from "../../../tools/rig/basics.js";
import { give, losses, openDelivery, range, startBackend } from "./harness.js";

/**
 * Exporters before and after, the path that then gets each earlier exporter's backlog, and nothing for one that must
 * wait on disk. `A` and `B` are two hosts.
 */
const CHANGES = {
  "a corrected endpoint": [[{ at: "A/x" }], [{ at: "B/y" }], ["B/y"]],
  "another order": [
    [{ at: "A/x" }, { at: "A/y" }],
    [{ at: "A/y" }, { at: "A/x" }],
    ["A/x", "A/y"],
  ],
  "a new exporter in front": [[{ at: "A/x" }], [{ at: "B/y" }, { at: "A/x" }], ["A/x"]],
  "another order and one corrected endpoint": [
    [{ at: "A/x" }, { at: "A/y" }],
    [{ at: "B/z" }, { at: "A/x" }],
    ["A/x", "B/z"],
  ],
  "two corrected paths": [
    [{ at: "A/x" }, { at: "B/x" }],
    [{ at: "B/y" }, { at: "A/y" }],
    ["A/y", "B/y"],
  ],
  "a new name": [[{ at: "A/x", name: "old" }], [{ at: "A/x", name: "../new" }], ["A/x"]],
  "swapped names": [
    [
      { at: "A/x", name: "a" },
      { at: "B/x", name: "b" },
    ],
    [
      { at: "A/x", name: "b" },
      { at: "B/x", name: "a" },
    ],
    ["A/x", "B/x"],
  ],
  "named exporters that both move": [
    [
      { at: "A/x", name: "a" },
      { at: "A/y", name: "b" },
    ],
    [
      { at: "B/y", name: "b" },
      { at: "B/x", name: "a" },
    ],
    ["B/x", "B/y"],
  ],
  "two tenants of one url in another order": [
    [
      { at: "A/x", tenant: "1" },
      { at: "A/x", tenant: "2" },
    ],
    [
      { at: "A/x", tenant: "2" },
      { at: "A/x", tenant: "1" },
    ],
    ["A/x1", "A/x2"],
  ],
  "a removed exporter": [[{ at: "A/x" }, { at: "A/y" }], [{ at: "A/y" }], [undefined, "A/y"]],
  "one name in place of another, elsewhere": [[{ at: "A/x", name: "a" }], [{ at: "B/x", name: "b" }], [undefined]],
  "two nameless exporters that both move": [
    [{ at: "A/x" }, { at: "A/y" }],
    [{ at: "B/x" }, { at: "B/y" }],
    [undefined, undefined],
  ],
};

for (const how of ["a reload", "a restart"]) {
  describe(`across ${how}`, { concurrency: true }, () => {
    async function change(t, run, exporters) {
      if (how === "a reload") return run.reconfigure(exporters).then(() => run);
      await run.close();
      return openDelivery(t, exporters, run);
    }

    for (const [name, [before, after, expected]] of Object.entries(CHANGES)) {
      test(`${name}: no backlog is lost or sent to the wrong place`, async (t) => {
        const arrived = before.map(() => undefined);
        const hosts = {};
        const answer = (host) => (request) => {
          if (!request.headers["x-ready"]) return 401;
          arrived[request.values[0]] = host + request.url.slice(0, 2) + (request.headers["x-tenant"] ?? "");
          return 200;
        };
        for (const host of ["A", "B"]) hosts[host] = await startBackend(t, answer(host));
        const settings = (list, headers = {}) =>
          list.map(({ at, tenant, ...rest }) => ({
            ...rest,
            endpoint: hosts[at[0]].url + at.slice(1),
            headers: { ...headers, ...(tenant && { "x-tenant": tenant }) },
          }));

        let run = await openDelivery(t, settings(before));
        for (const to of before.keys()) await run.give([to], { to });
        run = await change(t, run, settings(after));
        const unclaimed = run.logged("BACKLOG_UNCLAIMED").length;
        // The login is corrected for one exporter after another.
        for (const last of after.keys()) {
          const ready = settings(after.slice(0, last + 1), { "x-ready": "1" });
          run = await change(t, run, [...ready, ...settings(after.slice(last + 1))]);
          await run.drained(last);
        }
        assert.deepEqual(arrived, expected);
        assert.equal(unclaimed, expected.filter((place) => !place).length);
        assert.equal(new Set(after.map((_, index) => run.status(index).name)).size, after.length);
      });
    }

    const FORMATS = [
      ["http/json", "none"],
      ["http/protobuf", "gzip"],
      ["http/json", "gzip"],
      ["http/protobuf", "zstdCompressSync" in zlib ? "zstd" : "none"],
    ];
    for (const [index, [protocol, compression]] of FORMATS.entries()) {
      const next = FORMATS[(index + 1) % FORMATS.length];
      test(`a backlog in ${protocol}, ${compression} is sent as ${next.join(", ")}`, async (t) => {
        const fits = ({ json, headers }) =>
          json === (next[0] === "http/json") && (headers["content-encoding"] ?? "none") === next[1];
        const backend = await startBackend(t, (request) => (fits(request) ? 200 : 415));
        let run = await openDelivery(t, [{ endpoint: backend.url, protocol, compression }]);
        for (const value of range(0, 3)) await run.give([[value, NaN]]);
        assert.match((await run.failing()).hint, /protocol/);
        run = await change(t, run, [{ endpoint: backend.url, protocol: next[0], compression: next[1] }]);
        await run.drained();
        assert.deepEqual(backend.accepted, [0, NaN, 1, NaN, 2, NaN]);
      });
    }

    test("a backlog that was left behind goes to no newcomer, until its name is given to one", async (t) => {
      const [old, fresh] = [await startBackend(t, () => 503), await startBackend(t)];
      let run = await openDelivery(t, [{ endpoint: old.url }]);
      await run.give([0]);
      run = await change(t, run, []);
      assert.match(run.logged("BACKLOG_UNCLAIMED")[0].hint, /"name: otlp"/);
      run = await change(t, run, [{ endpoint: fresh.url }]);
      await run.give([1]);
      await run.drained();
      run = await change(t, run, [{ endpoint: fresh.url, name: "otlp" }]);
      await run.drained();
      assert.deepEqual(fresh.accepted, [1, 0]);
      assert.deepEqual(readdirSync(join(run.stateDir, "backlog")).sort(), ["otlp", "owners.json"]);
    });
  });
}

test("two accounts at one url keep their own backlogs when their token files are rotated", async (t) => {
  const backend = await startBackend(t, ({ headers, values }) =>
    headers.authorization === `Bearer new-${values}` ? 200 : 401,
  );
  const files = [0, 1].map((index) => join(temporaryDirectory(t), `token-${index}`));
  const rotate = (prefix) => files.forEach((file, index) => writeFileSync(file, `${prefix}-${index}`));
  const exporters = files.map((file) => ({ endpoint: backend.url, bearer_token: `\${file:${file}}` }));
  rotate("old");
  const run = await openDelivery(t, exporters);
  for (const to of [0, 1]) await run.give([to], { to });
  await run.close();
  rotate("new");
  await openDelivery(t, exporters.toReversed(), run);
  await eventually(() => assert.deepEqual(backend.accepted.toSorted(), [0, 1]));
});

test("a reload leaves an unchanged exporter alone, and a changed one keeps its counters", async (t) => {
  const backend = await startBackend(t);
  const exporters = ["a", "b"].map((name) => ({ name, endpoint: `${backend.url}/${name}` }));
  const run = await openDelivery(t, exporters);
  const [unchanged, changed] = run.delivery.exporters;
  await run.give([0], { to: 1 });
  await run.drained(1);
  await run.reconfigure([{ ...exporters[1], protocol: "http/json" }, exporters[0]]);
  assert.equal(run.delivery.exporters[1], unchanged);
  // A collection that was being encoded during the reload still comes in the old format.
  await give(changed, [1]);
  await run.drained(0);
  assert.deepEqual([run.status(0).sent, backend.accepted, backend.requests[1].json], [2, [0, 1], true]);
});

test("a request that is under way during a reload is not sent twice", async (t) => {
  let release;
  const backend = await startBackend(t, () => new Promise((resolve) => (release = resolve)));
  const run = await openDelivery(t, [{ endpoint: backend.url }]);
  await run.give([0]);
  await eventually(() => assert.ok(release));
  backend.answer = () => 200;
  await run.reconfigure([{ endpoint: backend.url, timeout: "20s" }]);
  await run.give([1]);
  release(200);
  await run.drained();
  assert.deepEqual([backend.accepted, backend.requests.length], [[0, 1], 2]);
});

test("a lowered cap takes effect at the reload", async (t) => {
  const exporters = [{ endpoint: (await startBackend(t, () => [503, { "retry-after": "600" }])).url }];
  const run = await openDelivery(t, exporters);
  await run.give([range(0, 9)]);
  await run.failing();
  await run.reconfigure(exporters, { backlog: { max_size: "50B" } });
  assert.deepEqual([run.status().backlog.points, losses(run.status())], [0, { backlog_full: 9 }]);
});
