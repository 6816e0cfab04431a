import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startBackend, WAYS_OUT } from "../../support/backends.js";
import { counter, gauge, point, protobufOf, requestOf, startReceiving } from "../../support/receiving.js";

test("stored remote write of both versions is sent, and a stored sum goes on", async (t) => {
  const state_dir = temporaryDirectory(t);
  cpSync(join(ROOT, "test/fixtures/remote-write-v2"), state_dir, { recursive: true });
  const backends = [
    await startBackend(t, WAYS_OUT["remote write 1.0"]),
    await startBackend(t, WAYS_OUT["remote write 2.0"]),
  ];
  const exporters = backends.map(({ exporter }, index) => ({ ...exporter, name: `v${index + 1}` }));
  const { pass } = await startReceiving(t, {
    state_dir,
    exporters,
    receiver: { relabel: [{ action: "labeldrop", regex: "pod" }] },
  });
  await pass(counter("sent", point({ pod: "a" }, { timeUnixNano: "1798761700000000000", asDouble: 11 })));
  for (const { stored } of backends) {
    assert.deepEqual(
      stored.map(({ name, value }) => `${name} ${value}`),
      ["sent_total 110", "sent_total 111"],
    );
  }
});

test("a request of many resources outlasts a restart whole", async (t) => {
  const backend = await startBackend(t, WAYS_OUT["OTLP as protobuf"]);
  const settings = { state_dir: temporaryDirectory(t), exporters: [backend.exporter] };
  const of = (_, index) => requestOf([gauge("up", point({}, { asDouble: index }))], { "service.name": `app-${index}` });
  backend.stop();
  const first = await startReceiving(t, settings);
  assert.equal((await first.post(Buffer.concat(Array.from({ length: 3000 }, of).map(protobufOf)))).status, 200);
  await first.stop();
  backend.start();
  await (await startReceiving(t, settings)).received();
  assert.equal(backend.stored.filter(({ labels, value }) => labels.job === `app-${value}`).length, 3000);
});
