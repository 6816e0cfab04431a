import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { runInNewContext } from "node:vm";
import zlib from "node:zlib";
import { ProtobufWriter } from "../../../../src/bytes/protobuf.js";
import { buffersDropped, tuneV8 } from "../../../../src/runtime/v8-tuning.js";
import { parseConfig } from "../../../../src/config/load.js";
import { REQUEST_LIMITS } from "../../../../src/formats/payload.js";
import { REQUESTS } from "../../../../src/formats/otlp/schema.js";
import { fromJson } from "../../../../src/formats/otlp/read/json.js";
import { toJson } from "../../../../src/formats/otlp/json.js";
import { pack, unpack } from "../../../../src/formats/otlp/pack.js";
import { halve } from "../../../../src/formats/otlp/split.js";
import { writeAttribute } from "../../../../src/formats/attributes.js";
import { seeded } from "../../../../tools/rig/basics.js";
import { CODECS, decodeRequest, pointsOf, unpack as decompress } from "../../../../tools/rig/otlp.js";

const HAS_ZSTD = "zstdCompressSync" in zlib;
const PIECES = ["a", "queue", "é", "日本", "🐇", '"', "\\", "\n", "\u0000", "\u007f", " ", "/", "x".repeat(70)];
const DOUBLES = [0, -0, 1, -1, 0.1, 1e21, 5e-324, 2 ** 53, NaN, Infinity, -Infinity, 123456.789];
const LONGS = ["0", "1", "1798761600000000000", "1798761600000000001", "9223372036854775807"];

function randomRequest({ below, pick, text }, signal) {
  const some = (most, make) => Array.from({ length: below(most + 1) }, make);
  const several = (most, make) => [make(), ...some(most - 1, make)];
  const signed = () => pick([...LONGS, "-1", "-9223372036854775808"]);
  const id = (size) => Buffer.from(Array.from({ length: size }, () => below(256)));
  const value = (depth = 0) =>
    pick([
      ...Array(4).fill(() => ({ stringValue: text(PIECES, 2) })),
      () => ({ boolValue: pick([true, false]) }),
      () => ({ intValue: signed() }),
      () => ({ doubleValue: pick(DOUBLES) }),
      () => ({ bytesValue: id(5) }),
      () => ({ arrayValue: { values: depth > 1 ? [] : some(2, () => value(depth + 1)) } }),
      () => ({ kvlistValue: { values: depth > 1 ? [] : attributes(depth + 1) } }),
    ])();
  const attributes = (depth = 0) => some(3, () => ({ key: pick(["k", "é\n"]), value: value(depth) }));
  const number = () => pick([{ asDouble: pick(DOUBLES) }, { asInt: signed() }]);
  const ids = () => ({ traceId: id(16), spanId: id(8) });
  const exemplars = () => some(1, () => ({ ...number(), ...ids(), filteredAttributes: attributes() }));
  const points = (make) =>
    several(4, () => ({
      attributes: attributes(),
      startTimeUnixNano: pick(LONGS),
      timeUnixNano: pick([...LONGS, "18446744073709551615"]),
      flags: below(2),
      ...make(),
    }));
  const totals = () => ({ count: pick(LONGS), sum: pick(DOUBLES) });
  const buckets = () => ({ bucketCounts: some(3, () => pick(LONGS)), explicitBounds: some(3, () => pick(DOUBLES)) });
  const quantiles = () => ({ quantileValues: some(2, () => ({ quantile: 0.5, value: pick(DOUBLES) })) });
  const metric = () => ({
    name: text(PIECES, 3),
    description: text(PIECES, 3),
    unit: "By",
    metadata: attributes(),
    ...pick([
      { gauge: { dataPoints: points(() => ({ ...number(), exemplars: exemplars() })) } },
      { sum: { dataPoints: points(number), aggregationTemporality: 2, isMonotonic: true } },
      { histogram: { dataPoints: points(() => ({ ...totals(), ...buckets() })), aggregationTemporality: 1 } },
      { summary: { dataPoints: points(() => ({ ...totals(), ...quantiles() })) } },
    ]),
  });
  const record = () => ({
    timeUnixNano: pick(LONGS),
    observedTimeUnixNano: pick(LONGS),
    severityNumber: below(25),
    severityText: "WARN",
    body: value(),
    attributes: attributes(),
    flags: pick([0, 1, 2 ** 32 - 1]),
    eventName: text(PIECES, 2),
    ...ids(),
  });
  const scoped = () => ({
    scope: { name: text(PIECES, 2), version: "1", attributes: attributes() },
    schemaUrl: text(PIECES, 1),
    ...(signal === "logs" ? { logRecords: several(4, record) } : { metrics: several(3, metric) }),
  });
  const plural = signal === "logs" ? "Logs" : "Metrics";
  return encoded(signal, {
    [`resource${plural}`]: several(2, () => ({
      resource: { attributes: attributes() },
      [`scope${plural}`]: several(2, scoped),
    })),
  });
}

function encoded(signal, request) {
  return Buffer.from(CODECS[signal].encode(CODECS[signal].fromObject(request)).finish());
}

/** OTLP/JSON as the independent codec has it, but for the two rules where OTLP departs from that codec. */
function expectedJson(protobuf, signal) {
  const revise = (value, key) => {
    if (key === "traceId" || key === "spanId") return Buffer.from(value, "base64").toString("hex");
    if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
    if (Array.isArray(value)) return value.map((item) => revise(item));
    if (typeof value !== "object") return value;
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, revise(item, name)]));
  };
  return revise(decodeRequest(protobuf, signal));
}

/** Every point or record, with all that surrounds it. */
function leaves(node, around = []) {
  const key = Object.keys(node).find((name) =>
    /^((resource|scope)(Metrics|Logs)|metrics|gauge|sum|histogram|summary|dataPoints|logRecords)$/.test(name),
  );
  const { [key]: children, ...rest } = node;
  assert.ok(children, "nothing empty is left");
  if (/dataPoints|logRecords/.test(key)) return children.map((leaf) => [...around, rest, leaf]);
  return [children].flat().flatMap((child) => leaves(child, [...around, key, rest]));
}

function gauges(count, label) {
  const dataPoints = Array.from({ length: count }, (_, index) => ({
    asDouble: index,
    attributes: [{ key: "queue", value: { stringValue: label(index) } }],
  }));
  const metrics = [{ name: "depth", gauge: { dataPoints } }];
  return encoded("metrics", { resourceMetrics: [{ resource: {}, scopeMetrics: [{ metrics }] }] });
}

for (const signal of ["metrics", "logs"]) {
  test(`${signal} become the JSON that an independent codec gives, and turn back unchanged`, () => {
    for (let seed = 0; seed < 150; seed++) {
      const protobuf = randomRequest(seeded(seed), signal);
      const json = toJson(protobuf, signal);
      assert.deepEqual(JSON.parse(json), expectedJson(protobuf, signal), `seed ${seed}`);
      assert.deepEqual(
        decodeRequest(fromJson(json, REQUESTS[signal]), signal),
        decodeRequest(protobuf, signal),
        `seed ${seed}`,
      );
    }
  });

  test(`halves of ${signal} hold every point once, in order, under its own resource and scope`, () => {
    for (let seed = 0; seed < 100; seed++) {
      const protobuf = randomRequest(seeded(seed), signal);
      const all = leaves(decodeRequest(protobuf, signal));
      if (all.length < 2) continue;
      const halves = halve(protobuf, all.length, signal);
      const found = halves.map((half) => leaves(decodeRequest(half.protobuf, signal)));
      assert.deepEqual(found.flat(), all, `seed ${seed}`);
      for (const [index, half] of halves.entries()) {
        assert.equal(half.points, found[index].length);
        // The halves have padded lengths, as the gateway's own requests do.
        assert.deepEqual(JSON.parse(toJson(half.protobuf, signal)), expectedJson(half.protobuf, signal));
      }
    }
  });
}

test("points that differ only in their last bytes keep their own values in JSON", () => {
  for (let seed = 0; seed < 100; seed++) {
    const { below, pick } = seeded(seed);
    const writer = new ProtobufWriter();
    const nested = (field, write) => {
      const start = writer.begin(field);
      write();
      writer.end(start);
    };
    const value = () => writer.double(4, pick([...DOUBLES, 2 ** 31 - 1, 2 ** 31]));
    const endings = [
      value,
      value,
      value,
      () => writer.fixed64(6, BigInt(pick(LONGS))),
      () => nested(5, () => writer.double(3, pick(DOUBLES))),
      () => (value(), writer.fixed64(3, BigInt(pick([...LONGS, 2 ** 31, 2 ** 32])))),
    ];
    const point = () => {
      writeAttribute(writer, 7, "queue", pick(["a", "b", '"', "x".repeat(116), "x".repeat(117)]));
      pick(endings)();
    };
    const gauge = () => Array.from({ length: 1 + below(4) }, () => nested(1, point));
    nested(1, () => nested(2, () => Array.from({ length: 30 }, () => nested(2, () => nested(5, gauge)))));
    const protobuf = writer.written();
    assert.deepEqual(JSON.parse(toJson(protobuf, "metrics")), expectedJson(protobuf, "metrics"), `seed ${seed}`);
  }
});

test("a list whose items have other fields between them becomes one JSON list", () => {
  const writer = new ProtobufWriter();
  const open = [1, 2, 2].map((field) => writer.beginLong(field));
  for (const key of ["a", "b"]) {
    const attribute = writer.begin(6);
    writer.string(1, key);
    writer.end(attribute);
    writer.string(key === "a" ? 3 : 12, key);
  }
  for (const start of open.reverse()) writer.endLong(start);
  assert.match(
    String(toJson(writer.written(), "logs")),
    /\[\{"attributes":\[\{"key":"a"\},\{"key":"b"\}\],"severityText":"a","eventName":"b"\}\]/,
  );
});

const LARGE = {
  "too many points": [15_001, () => "q"],
  "too many bytes unpacked": [500, () => "q".repeat(9000)],
  "too many bytes as sent": [700, () => randomBytes(800).toString("base64")],
};
for (const [excess, [count, label]] of Object.entries(LARGE)) {
  test(`a request with ${excess} is cut until every body is within the limits`, () => {
    const protobuf = gauges(count, label);
    for (const protocol of ["http/protobuf", "http/json"]) {
      for (const compression of ["none", "gzip", ...(HAS_ZSTD ? ["zstd"] : [])]) {
        const values = pack(protobuf, count, "metrics", { protocol, compression }).flatMap(({ body, points }) => {
          const plain = Buffer.from(decompress(body, compression));
          assert.ok(points <= REQUEST_LIMITS.points && body.length <= REQUEST_LIMITS.sentBytes);
          assert.ok(plain.length <= REQUEST_LIMITS.unpackedBytes);
          assert.equal(body.buffer.byteLength, body.length, "the body owns its memory");
          const found = pointsOf(decodeRequest(plain, "metrics", protocol === "http/json"));
          assert.equal(found.length, points);
          return found.map(({ value }) => value);
        });
        assert.deepEqual(values, [...Array(count).keys()]);
      }
    }
  });
}

test("one point that is past the limits travels alone", () => {
  const protobuf = gauges(3, (index) => "q".repeat(index === 2 ? 600_000 : 1));
  const format = { protocol: "http/json", compression: "none" };
  const requests = pack(protobuf, 3, "metrics", format);
  assert.deepEqual(
    requests.map(({ body }) => pointsOf(decodeRequest(unpack(body, "metrics", format))).map(({ value }) => value)),
    [[0, 1], [2]],
  );
});

for (const compression of HAS_ZSTD ? ["gzip", "zstd"] : ["gzip"]) {
  test(`${compression} leaves no buffers that only a full garbage collection frees`, async () => {
    tuneV8();
    const held = async () => {
      await setImmediate();
      for (let pass = 0; pass < 2; pass++) buffersDropped(Infinity);
      return process.memoryUsage().arrayBuffers;
    };
    const protobuf = gauges(10, () => randomBytes(10_000).toString("base64"));
    await held();
    // Minor collections free little while a full one is under way, so none may be, and no garbage may pile up to start one.
    runInNewContext("gc")();
    const before = await held();
    for (let request = 0; request < 200; request++, await setImmediate()) {
      pack(protobuf, 10, "metrics", { protocol: "http/protobuf", compression });
      buffersDropped(4 * protobuf.length);
    }
    const grown = (await held()) - before;
    assert.ok(grown < 4_000_000, `${grown} bytes stayed; one chunk for each request would be 13 MB`);
  });
}

test("zstd is accepted where Node.js has it, and refused by name where not", () => {
  const parse = () => parseConfig({ exporters: [{ type: "otlp", compression: "zstd" }] });
  if (HAS_ZSTD) assert.equal(parse().exporters[0].compression, "zstd");
  else assert.throws(parse, /zstd needs Node\.js 22\.15/);
});
