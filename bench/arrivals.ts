/** Counts what a backend received, so that no collector is timed on work that it did not finish. */
import { spawnSync } from "node:child_process";
import { uncompressSync } from "snappy";
import { ProtobufReader } from "../src/bytes/protobuf.js";
import { decodeRequest, pointsOf, unpack } from "../tools/rig/otlp.js";
import { PACKAGED_NODE } from "./rig.js";
import type { Arrival } from "./servers.js";

type Count = (name: string, value: number) => void;

const STALE_MARKER = 0x7ff0000000000002n;

function* fields(reader: ProtobufReader, field: number): Generator<ProtobufReader> {
  while (reader.next()) if (reader.field === field) yield reader;
}

function readRemoteWrite(bytes: Buffer, count: Count): void {
  for (const series of fields(new ProtobufReader(bytes), 1)) {
    let name = "";
    for (const part = series.message(); part.next();) {
      if (part.field === 1 && name === "") {
        const label = part.message();
        if (label.next() && label.string() === "__name__" && label.next()) name = label.string();
      } else if (part.field === 2) {
        const sample = part.message();
        const hasValue = sample.next() && sample.field === 1;
        if (!hasValue || bytes.readBigUInt64LE(sample.from) !== STALE_MARKER)
          count(name, hasValue ? bytes.readDoubleLE(sample.from) : 0);
      }
    }
  }
}

function readOtlp(bytes: Buffer, count: Count): void {
  for (const resource of fields(new ProtobufReader(bytes), 1)) {
    for (const scope of fields(resource.message(), 2)) {
      for (const entry of fields(scope.message(), 2)) {
        let name = "";
        for (const metric = entry.message(); metric.next();) {
          if (metric.field === 1) name = metric.string();
          if (![5, 7, 9].includes(metric.field)) continue;
          // Field 4 is the value of a number point and the count of a histogram. A point that ends a series has neither.
          for (const point of fields(metric.message(), 1)) {
            for (const value of fields(point.message(), 4)) count(name, bytes.readDoubleLE(value.from));
          }
        }
      }
    }
  }
}

/** Decompresses zstd with the package's Node.js, since Node.js 20 has no zstd. */
function unpackZstd(body: Buffer): Buffer {
  const script = "process.stdin.pipe(zlib.createZstdDecompress()).pipe(process.stdout)";
  return spawnSync(PACKAGED_NODE, ["-e", script], { input: body, maxBuffer: Infinity }).stdout;
}

/** Calls `count` with each point that has a value. */
function eachValue(requests: readonly Arrival[], count: Count): void {
  for (const { body, headers } of requests) {
    const encoding = headers["content-encoding"];
    if (headers["content-type"]?.includes("grpc")) {
      readOtlp(unpack(body.subarray(5), body[0] ? String(headers["grpc-encoding"]) : undefined), count);
    } else if (encoding === "zstd") readOtlp(unpackZstd(body), count);
    else if (encoding === "snappy") readRemoteWrite(uncompressSync(body) as Buffer, count);
    else if (!headers["content-type"]?.includes("json")) readOtlp(unpack(body, encoding), count);
    else {
      for (const { name, value } of pointsOf(decodeRequest(unpack(body, encoding), "metrics", true)))
        if (value !== undefined) count(name, value);
    }
  }
}

/** The number of points with a value under each name, and the sum of those values. */
export function tally(requests: readonly Arrival[]): Map<string, { points: number; sum: number }> {
  const totals = new Map<string, { points: number; sum: number }>();
  const count: Count = (name, value) => {
    const total = totals.get(name) ?? totals.set(name, { points: 0, sum: 0 }).get(name)!;
    total.points++;
    total.sum += value;
  };
  eachValue(requests, count);
  return totals;
}
