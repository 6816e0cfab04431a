/** A real gateway and a real VictoriaMetrics. `OUTAGE_SECONDS=60` makes the outage a long one. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import zlib from "node:zlib";
import { eventually, serve, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile, freePort, launch, launchBrokerscope, program } from "../../tools/rig/programs.js";

const OUTAGE_SCRAPES = Number(process.env.OUTAGE_SECONDS ?? 6);

async function setUp(t) {
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [`-httpListenAddr=${address}`, `-storageDataPath=${temporaryDirectory(t)}`];
  const app = { scrapes: 0 };
  const url = await serve(t, (_, response) =>
    app.onScrape ? app.onScrape() : response.end(`scrape_number ${++app.scrapes}\n`),
  );
  const listen = `127.0.0.1:${await freePort()}`;
  const base = {
    interval: "1s",
    state_dir: temporaryDirectory(t),
    server: { listen },
    scrapes: [{ name: "app", url }],
  };
  const file = configFile(t, base);
  return {
    app,
    origin: `http://${address}`,
    configure: (exporter) =>
      writeFileSync(file, JSON.stringify({ ...base, exporters: [{ type: "otlp", ...exporter }] })),
    startGateway: () => launchBrokerscope(t, ["run", "--config", file]),
    exporter: async () => (await (await fetch(`http://${listen}/api/status`)).json()).exporters[0],
    async startDatabase() {
      const child = launch(t, program("victoria-metrics"), flags);
      await eventually(async () => assert.ok((await fetch(`http://${address}/health`)).ok), 60_000);
      return child;
    },
    /** The scrapes that VictoriaMetrics has, by time. */
    async stored() {
      await (await fetch(`http://${address}/internal/force_flush`)).text();
      const lines = await (await fetch(`http://${address}/api/v1/export?match[]=scrape_number`)).text();
      const samples = (lines.match(/.+/g) ?? []).map((line) => JSON.parse(line));
      const timed = samples.flatMap(({ values, timestamps }) => values.map((value, at) => [timestamps[at], value]));
      return [...new Set(timed.sort((a, b) => a[0] - b[0]).map(([, value]) => value))];
    },
  };
}

/** Waits until every scrape so far is stored, with no gap. */
async function assertComplete({ app, stored }) {
  const expected = Array.from({ length: app.scrapes }, (_, index) => index + 1);
  await eventually(async () => assert.deepEqual((await stored()).slice(0, expected.length), expected), 60_000);
}

test("VictoriaMetrics has no gap after an outage in which the gateway was also killed", async (t) => {
  const rig = await setUp(t);
  const scraped = (more, until = rig.app.scrapes + more) =>
    eventually(() => assert.ok(rig.app.scrapes >= until), 60_000 + more * 2000);
  rig.configure({ endpoint: `${rig.origin}/opentelemetry`, compression: "zstdCompressSync" in zlib ? "zstd" : "gzip" });
  const database = await rig.startDatabase();
  const gateway = rig.startGateway();
  await scraped(2);
  await assertComplete(rig);

  database.kill("SIGINT");
  await database.exited;
  await scraped(OUTAGE_SCRAPES / 2);
  // Killed while a scrape waits for its answer, the gateway has committed every one before it.
  await new Promise((resolve) => (rig.app.onScrape = resolve));
  gateway.kill("SIGKILL");
  await gateway.exited;
  rig.app.onScrape = undefined;
  rig.startGateway();
  await scraped(OUTAGE_SCRAPES / 2);
  const during = await rig.exporter();
  assert.deepEqual([during.error.code, during.backlog.storage], ["CONNECTION_REFUSED", "disk"]);

  await rig.startDatabase();
  await assertComplete(rig);
  assert.ok(Object.values((await rig.exporter()).dropped).every((points) => points === 0));
});

test("VictoriaMetrics refuses a wrong path and JSON with 400, and gets everything once both are corrected", async (t) => {
  const rig = await setUp(t);
  const hinted = (pattern) => eventually(async () => assert.match((await rig.exporter()).error.hint, pattern), 60_000);
  await rig.startDatabase();
  rig.configure({ endpoint: rig.origin, protocol: "http/json" });
  const gateway = rig.startGateway();
  await hinted(/endpoint/);
  await eventually(() => assert.ok(rig.app.scrapes >= 2));
  rig.configure({ endpoint: `${rig.origin}/opentelemetry`, protocol: "http/json" });
  gateway.kill("SIGHUP");
  await hinted(/protocol/);
  rig.configure({ endpoint: `${rig.origin}/opentelemetry` });
  gateway.kill("SIGHUP");
  await assertComplete(rig);
});
