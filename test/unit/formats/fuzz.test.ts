/** Whatever arrives is refused by name, or passes whole through all that reads it afterwards. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { toJson } from "../../../src/formats/otlp/json.js";
import { readMetrics } from "../../../src/formats/otlp/read/read.js";
import { OtlpConverter } from "../../../src/formats/remote-write/from-otlp.js";
import { relabel } from "../../../src/process/relabel/config.js";
import { Relabeller } from "../../../src/receivers/otlp/relabel.js";
import { fakeClock, seeded } from "../../../tools/rig/basics.js";
import { protobufOf } from "../../support/receiving.js";
import { samplesOf } from "../../support/remote-write.js";
import { EVERY_TYPE } from "../../support/every-point-type.js";

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 1500);
const SPLINTERS = [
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
const read = (body, json) => readMetrics({ body, json, maxPoints: 1000, maxPointBytes: 65_536 });

function damaged(bytes, { below, pick }) {
  let text = bytes.toString("latin1");
  for (let blows = 1 + below(3); blows > 0; blows--) {
    const at = below(text.length);
    const from = below(text.length);
    const piece = pick([String.fromCharCode(below(128)), pick(SPLINTERS), text.slice(from, from + below(12))]);
    text = text.slice(0, at) + piece + text.slice(at + (below(5) > 0 ? piece.length : below(8)));
  }
  return Buffer.from(text, "latin1");
}

for (const json of [false, true]) {
  test(`damaged ${json ? "JSON" : "protobuf"}`, async () => {
    const random = seeded(Number(process.env.FUZZ_SEED ?? 1));
    const sound = json ? Buffer.from(JSON.stringify(EVERY_TYPE)) : protobufOf(EVERY_TYPE);
    const relabeller = new Relabeller({ state: { load() {}, save() {} }, clock: fakeClock() });
    const rules = [
      { action: "labeldrop", regex: "route|cpu|otel.*" },
      { source_labels: ["le"], regex: "1", action: "drop" },
    ];
    relabeller.configure(relabel.parse(rules), Infinity);
    let taken = 0;
    for (let round = 0; round < ROUNDS; round++) {
      const body = damaged(sound, random);
      const reading = read(body, json);
      const which = `round ${round}: ${body.toString("base64")}`;
      if (reading.code) {
        assert.equal(reading.code, "NOT_OTLP", `${reading.message} in ${which}`);
        continue;
      }
      taken++;
      const relabelled = await relabeller.apply(reading.requests);
      for (const { protobuf, points } of [...reading.requests, ...relabelled.requests]) {
        const asJson = Buffer.from(toJson(Buffer.from(protobuf), "metrics"));
        JSON.parse(asJson);
        assert.equal(read(asJson, true).requests?.[0].points, points, which);
        const version = random.pick(["1.0", "2.0"]);
        for (const payload of new OtlpConverter({ version, targetInfo: true }).convert(Buffer.from(protobuf))
          .payloads) {
          assert.equal(samplesOf(payload.body, version).length, payload.points, which);
        }
      }
    }
    assert.ok(taken > ROUNDS / 20, `only ${taken} were taken`);
  });
}
