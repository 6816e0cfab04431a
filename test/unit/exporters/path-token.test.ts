import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { writeDocument } from "../../../src/runtime/state/document-files.js";
import { eventually, serve } from "../../../tools/rig/basics.js";
import { freePort } from "../../../tools/rig/programs.js";
import { startGateway } from "../../support/gateway.js";
import { openDelivery, startBackend } from "./harness.js";

const repeatsPath = (t) =>
  serve(t, (request, response) => response.writeHead(404).end(`no ${request.url} for ${request.url.split("/")[1]}`));
const FAILURES = {
  "repeats the path": repeatsPath,
  redirects: (t) => serve(t, (request, response) => response.writeHead(301, { location: `${request.url}/` }).end()),
  "is down": async () => `http://127.0.0.1:${await freePort()}`,
};

for (const [failure, start] of Object.entries(FAILURES)) {
  test(`a token in the path of a peer that ${failure} is shown nowhere`, async (t) => {
    const url = await start(t);
    const { gateway, logs } = await startGateway(t, {
      exporters: [
        { type: "otlp", endpoint: `${url}/hunter` },
        { type: "prometheus_remote_write", endpoint: `${url}/Zx9-hunter-0123456789abcdef/api/v1/write` },
      ],
      scrapes: [{ name: "app", url: `${url}/hunter/metrics` }],
    });
    await gateway.collect();
    await eventually(() => assert.ok(gateway.status().exporters.every(({ error }) => error)));
    const status = gateway.status();
    assert.deepEqual(
      status.exporters.map(({ endpoint }) => endpoint),
      [`${url}/***/v1/metrics`, `${url}/***/api/v1/write`],
    );
    const owners = readFileSync(join(gateway.config.state_dir, "backlog/owners.json"), "utf8");
    assert.doesNotMatch(JSON.stringify([status, logs, owners]), /hunter|Zx9/);
  });
}

test("backlogs whose owners were saved with their tokens go to the right place, and are named without", async (t) => {
  const backend = await startBackend(t, () => 503);
  const exporters = ["first", "second", "third"].map((name) => ({ endpoint: `${backend.url}/hunter-${name}` }));
  const before = await openDelivery(t, exporters);
  for (const to of exporters.keys()) await before.give([to], { to });
  await before.close();
  const owners = ["otlp", "otlp-2", "otlp-3"].map((folder, at) => [
    folder,
    { url: `${exporters[at].endpoint}/v1/metrics` },
  ]);
  writeDocument(join(before.stateDir, "backlog/owners.json"), JSON.stringify(owners));

  const arrived = {};
  backend.answer = ({ url, values }) => ((arrived[url] = values), 200);
  const after = await openDelivery(t, [exporters[1], exporters[0]], before);
  await Promise.all([after.drained(0), after.drained(1)]);
  assert.deepEqual(arrived, { "/hunter-first/v1/metrics": [0], "/hunter-second/v1/metrics": [1] });
  assert.equal(after.logged("BACKLOG_UNCLAIMED").length, 1);
  assert.doesNotMatch(JSON.stringify(after.logs), /hunter/);
});
