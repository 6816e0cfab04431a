/** A made-up protocol, which the gateway knows only as a row of the table. */
import assert from "node:assert/strict";
import { test } from "node:test";
import * as z from "zod";
import { builtInKinds } from "../../../src/config/kinds.js";
import { exporterKeys } from "../../../src/exporters/config.js";
import { PointReader } from "../../../src/formats/points.js";
import { eventually, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";
import { losses, startBackend } from "./harness.js";

const FORMAT = 200;
const payloadOf = (lines) => ({ body: Buffer.from(lines.join("\n")), points: lines.length });
const linesOf = ({ body }) => Buffer.from(body).toString().split("\n");

/** Each point is a line of text. The wire takes two lines at a time, while it is `up`. */
function telegraph() {
  const wire = { up: true, lines: [] };
  const linesIn = ({ attributes, sections }) =>
    sections.flatMap(({ spans, points }) =>
      spans.map(({ metric, from }) => {
        if (metric.name === "unspeakable") throw new Error("no code for it");
        return `${attributes["service.name"]} ${metric.name} ${new PointReader(points).value(from)}`;
      }),
    );
  const codec = {
    format: FORMAT,
    plannedBytes: 1e6,
    encode: ({ plans }) => plans.map(({ excerpts }) => payloadOf(excerpts.flatMap(linesIn))),
    halve: (parcel) => [payloadOf(linesOf(parcel).slice(0, 1)), payloadOf(linesOf(parcel).slice(1))],
  };
  const send = async (parcel) => {
    const problem = { code: "WIRE", message: "the wire is down, or the text too long" };
    if (!wire.up || parcel.points > 2) return { kind: wire.up ? "too_large" : "retry", problem };
    wire.lines.push(...linesOf(parcel));
    return { kind: "accepted", rejected: 0, warning: "" };
  };
  const row = {
    type: "telegraph",
    schema: z.strictObject({ type: z.literal("telegraph"), ...exporterKeys }),
    destination: () => ({ url: new URL("http://wire.invalid"), distinguishingSettings: [] }),
    reads: (format) => format === FORMAT,
    connect: async () => ({ codec, metrics: { send, close: async () => {} } }),
  };
  return { wire, kinds: { ...builtInKinds, protocols: [...builtInKinds.protocols, row] } };
}

const EXPORTER = { type: "telegraph", name: "out", metrics: { exclude: ["broker*", "up", "scrape_*"] } };

async function scrapesOf(t, bodies) {
  const url = await serve(t, (request, response) => response.end(bodies[request.url.slice(1)]));
  return Object.keys(bodies).map((name) => ({ name, url: `${url}/${name}` }));
}

test("it has the backlog, the splitting and the filter, and its backlog never goes out as another format", async (t) => {
  const { wire, kinds } = telegraph();
  const settings = { state_dir: temporaryDirectory(t), scrapes: await scrapesOf(t, { app: "a 1\nb 2\nc 3\n" }) };
  const start = (exporter) => startGateway(t, { ...settings, exporters: [exporter] }, { kinds });
  wire.up = false;
  const first = await start(EXPORTER);
  await first.gateway.collect();
  await first.stop();

  const backend = await startBackend(t);
  const second = await start({ type: "otlp", name: "out", endpoint: backend.url });
  await second.stop();
  assert.deepEqual(backend.requests, []);
  assert.match(second.logs.find(({ code }) => code === "BACKLOG_UNCLAIMED").hint, /"name: out" .* of type telegraph/);

  wire.up = true;
  await start(EXPORTER);
  await eventually(() => assert.deepEqual(wire.lines, ["app a 1", "app b 2", "app c 3"]));
});

test("what it cannot encode costs neither another source nor another exporter", async (t) => {
  const { wire, kinds } = telegraph();
  const exporters = [EXPORTER, { type: "otlp", endpoint: (await startBackend(t)).url }];
  const scrapes = await scrapesOf(t, { bad: "unspeakable 1\n", good: "a 1\n" });
  const { round, gateway } = await startGateway(t, { scrapes, exporters }, { kinds });
  await round();
  assert.deepEqual([wire.lines, gateway.status().exporters.map(losses)], [["good a 1"], [{ encoding_failed: 1 }, {}]]);
});
