/** Reads remote write with protobufjs and snappyjs, and shares no code with the gateway. */
import assert from "node:assert/strict";
import protobuf from "protobufjs";
import snappy from "snappyjs";

const { root } = protobuf.parse(`syntax = "proto3";
  message Sample { fixed64 bits = 1; int64 timeMs = 2; int64 startMs = 3; }
  message Span { sint32 offset = 1; uint32 length = 2; }
  message Histogram {
    uint64 count = 1; fixed64 bits = 3; sint32 schema = 4; double zeroThreshold = 5; uint64 zeroCount = 6;
    repeated Span negativeSpans = 8; repeated sint64 negativeDeltas = 9;
    repeated Span positiveSpans = 11; repeated sint64 positiveDeltas = 12; int64 timeMs = 15;
  }
  message Label { string name = 1; string value = 2; }
  message Exemplar1 { repeated Label labels = 1; double value = 2; int64 timeMs = 3; }
  message Metadata1 { uint32 type = 1; string family = 2; string help = 4; string unit = 5; }
  message Series1 {
    repeated Label labels = 1; repeated Sample samples = 2; repeated Exemplar1 exemplars = 3; repeated Histogram histograms = 4;
  }
  message Request1 { repeated Series1 series = 1; repeated Metadata1 metadata = 3; }
  message Exemplar2 { repeated uint32 labels = 1; double value = 2; int64 timeMs = 3; }
  message Metadata2 { uint32 type = 1; uint32 help = 3; uint32 unit = 4; }
  message Series2 {
    repeated uint32 labels = 1; repeated Sample samples = 2; repeated Histogram histograms = 3;
    repeated Exemplar2 exemplars = 4; Metadata2 metadata = 5;
  }
  message Request2 { repeated string symbols = 4; repeated Series2 series = 5; }`);
const TYPES = ["untyped", "counter", "gauge", "histogram", "gaugehistogram", "summary"];

/** One flat object for each sample or histogram. It fails on whatever the specifications forbid. */
export function samplesOf(body, version) {
  const codec = root.lookupType(version === "1.0" ? "Request1" : "Request2");
  const request = codec.toObject(codec.decode(snappy.uncompress(body)), { longs: String, defaults: true });
  const { symbols } = request;
  if (symbols) assert.deepEqual([symbols[0], new Set(symbols).size], ["", symbols.length]);
  const labelsOf = (list) => {
    const pairs = symbols
      ? Array.from({ length: list.length / 2 }, (_, at) => [symbols[list[at * 2]], symbols[list[at * 2 + 1]]])
      : list.map(({ name, value }) => [name, value]);
    pairs.forEach(([name, value], at) => assert.ok(value && (at === 0 || pairs[at - 1][0] < name), `${pairs}`));
    return Object.fromEntries(pairs);
  };

  return request.series.flatMap((series) => {
    const { __name__: name, ...labels } = labelsOf(series.labels);
    assert.match(name, /^[a-z_:][\w:]*$/i);
    for (const key of Object.keys(labels)) assert.match(key, /^[a-z_]\w*$/i);
    const described = (family) => request.metadata.find((metadata) => metadata.family === family);
    const metadata = symbols ? series.metadata : (described(name) ?? described(name.replace(/_[a-z]+$/, "")));
    const text = (value) => (symbols ? symbols[value] : value);
    const exemplars = series.exemplars.map((it) => ({ ...it, labels: labelsOf(it.labels), timeMs: Number(it.timeMs) }));
    return [...series.samples, ...series.histograms].map(({ bits, timeMs, startMs, ...histogram }) => ({
      name,
      labels,
      value: new Float64Array(BigUint64Array.of(BigInt(bits)).buffer)[0],
      ended: BigInt(bits) === 0x7ff0000000000002n,
      timeMs: Number(timeMs),
      startMs: Number(startMs ?? 0),
      type: TYPES[metadata.type],
      help: text(metadata.help),
      unit: text(metadata.unit),
      exemplars,
      histogram: "schema" in histogram ? histogram : undefined,
    }));
  });
}
