/** Whatever arrives is refused by name, or passes whole through all that reads it afterwards. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { toJson } from "../../../src/formats/otlp/json.js";
import { readMetrics } from "../../../src/formats/otlp/read/read.js";
import { OtlpConverter } from "../../../src/formats/remote-write/from-otlp.js";
import { relabel } from "../../../src/process/relabel/config.js";
import { Relabeller } from "../../../src/receivers/otlp/relabeller.js";
import { PrometheusAdapter } from "../../../src/receivers/otlp/prometheus-adapter.js";
import { Rejections } from "../../../src/receivers/otlp/rejections.js";
import { StateBudget } from "../../../src/receivers/otlp/series-state.js";
import { fakeClock, seeded, temporaryDirectory } from "../../../tools/rig/basics.js";
import { protobufOf } from "../../support/receiving.js";
import { samplesOf } from "../../support/remote-write.js";
import { EVERY_TYPE } from "../../support/every-point-type.js";

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 600);
const FRAGMENTS = [
  "\0",
  "\x80",
  "\xff",
  "\x7f",
  "\n",
  "\x12",
  '"',
  "\\",
  "{",
  "[",
  "]",
  "}",
  ",",
  "-",
  "9",
  "e",
  "null",
];
const read = (body, json) =>
  readMetrics({ body, json, maxBytes: 1 << 20, forPrometheus: true, maxPoints: 1000, maxPointBytes: 65_536 });

function damaged(bytes, { below, pick }) {
  let text = bytes.toString("latin1");
  for (let edits = 1 + below(3); edits > 0; edits--) {
    const at = below(text.length);
    const from = below(text.length);
    const piece = pick([String.fromCharCode(below(128)), pick(FRAGMENTS), text.slice(from, from + below(12))]);
    text = text.slice(0, at) + piece + text.slice(at + (below(5) > 0 ? piece.length : below(8)));
  }
  return Buffer.from(text, "latin1");
}

for (const json of [false, true]) {
  test(`damaged ${json ? "JSON" : "protobuf"}`, async (t) => {
    const random = seeded(Number(process.env.FUZZ_SEED ?? 1));
    const sound = json ? Buffer.from(JSON.stringify(EVERY_TYPE)) : protobufOf(EVERY_TYPE);
    const context = { state: { load() {}, save() {} }, clock: fakeClock(), directory: temporaryDirectory(t) };
    const budget = Object.assign(new StateBudget(), { maxBytes: Infinity });
    const [relabeller, adapter] = [new Relabeller(context, budget), new PrometheusAdapter(context, budget, () => {})];
    const rules = [
      { action: "labeldrop", regex: "route|cpu|otel.*" },
      { source_labels: ["le"], regex: "1", action: "drop" },
    ];
    relabeller.setRules(relabel.parse(rules));
    let taken = 0;
    for (let round = 0; round < ROUNDS; round++) {
      const body = damaged(sound, random);
      const reading = await read(body, json);
      const which = `round ${round}: ${body.toString("base64")}`;
      if (reading.code) {
        assert.equal(reading.code, "NOT_OTLP", `${reading.message} in ${which}`);
        continue;
      }
      taken++;
      const [piece] = reading.pieces;
      if (!piece) continue;
      const relabelled = await relabeller.apply(piece, new Rejections());
      for (const { protobuf, points } of [piece, ...adapter.apply(relabelled, piece, new Rejections())]) {
        const asJson = Buffer.from(toJson(Buffer.from(protobuf), "metrics"));
        JSON.parse(asJson);
        assert.equal((await read(asJson, true)).pieces?.[0].points, points, which);
        const version = random.pick(["1.0", "2.0"]);
        for (const payload of new OtlpConverter({
          version,
          targetInfo: true,
          classicHistograms: round % 4 === 0,
        }).convert(Buffer.from(protobuf))) {
          assert.equal(samplesOf(payload.body, version).length, payload.points, which);
        }
      }
    }
    assert.ok(taken > ROUNDS / 20, `only ${taken} were taken`);
  });
}
