import assert from "node:assert/strict";
import { test } from "node:test";
import { REQUEST_LIMITS } from "../../../../src/formats/payload.js";
import { seeded } from "../../../../tools/rig/basics.js";
import { pointsOf } from "../../../../tools/rig/otlp.js";
import { lines, startScrape } from "../../../support/scrape.js";

const SERIES = 1000;

const EXPORTERS = [
  { temporality: "cumulative", protocol: "http/protobuf" },
  { temporality: "delta", protocol: "http/protobuf" },
  { temporality: "cumulative", protocol: "http/json" },
];

for (const { temporality, protocol } of EXPORTERS) {
  test(`metrics of equal length keep their own labels and values, ${temporality} ${protocol}`, async (t) => {
    const { scrape, receiver } = await startScrape(t, {}, { exporter: { temporality, protocol } });
    const random = seeded(5);
    let before = new Map();
    for (let round = 0; round < 2; round++) {
      const now = new Map();
      const families = Array.from({ length: 20 }, (_, index) => {
        const [name, type] = index % 5 < 2 ? [`m${index}_total`, "counter"] : [`m${index}`, "gauge"];
        // Most have the same queues. Some have one other, which only a comparison of every point can tell.
        const odd = random.below(3) === 0 ? random.below(SERIES) : -1;
        const samples = Array.from({ length: SERIES }, (_, row) => {
          const series = `${name}{queue="${row === odd ? "odd" : "q".repeat((row + round) % 150)}${row + round}"}`;
          now.set(series, (before.get(series) ?? 0) + random.below(1000));
          return `${series} ${now.get(series)}\n`;
        });
        return `# TYPE ${name} ${type}\n${samples.join("")}`;
      });
      const isDelta = (series) => temporality === "delta" && series.includes("_total");
      const expected = [
        ...[...now].flatMap(([series, value]) => {
          if (!isDelta(series)) return `${series} ${value}`;
          return before.has(series) ? `${series} ${value - before.get(series)}` : [];
        }),
        ...[...before.keys()]
          .filter((series) => !now.has(series) && temporality !== "delta")
          .map((key) => `${key} ended`),
      ];
      assert.deepEqual(lines(await scrape(families.join(""))), expected.sort());
      before = now;
    }
    for (const { decoded } of receiver.requests) assert.ok(pointsOf(decoded).length <= REQUEST_LIMITS.points);
  });
}
