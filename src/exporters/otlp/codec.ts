import { encodeAll } from "../../formats/otlp/encode.js";
import type { Encoding } from "../../formats/otlp/encoding.js";
import { pack, packHalves, unpack } from "../../formats/otlp/pack.js";
import { halve, separate } from "../../formats/otlp/split.js";
import { REQUEST_LIMITS, type Signal } from "../../formats/payload.js";
import type { Codec, StoredPayload } from "../protocol.js";
import { formatOf, packingOf } from "./format.js";

/** How much larger a request is as JSON than as protobuf. */
const JSON_GROWTH = 2.6;

export function codecOf(encoding: Encoding): Codec<Encoding> {
  const plainBytes = encoding.compression === "none" ? REQUEST_LIMITS.sentBytes : REQUEST_LIMITS.unpackedBytes;
  const sendsGzippedProtobuf = encoding.protocol === "http/protobuf" && encoding.compression === "gzip";
  return {
    format: formatOf(encoding),
    options: encoding,
    deltas: encoding.temporality === "delta",
    plannedBytes: plainBytes / (encoding.protocol === "http/json" ? JSON_GROWTH : 1),
    workerTask: "encode-otlp",
    encode: encodeAll,
    fromOtlp: (protobuf, points, signal, gzipped) =>
      gzipped && sendsGzippedProtobuf ? [{ body: gzipped, points }] : pack(protobuf, points, signal, encoding),
    convert: (payload, signal) => pack(protobufOf(payload, signal), payload.points, signal, encoding),
    halve: (payload, signal) =>
      packHalves(halve(protobufOf(payload, signal), payload.points, signal), signal, encoding),
    splitByResource(payload, signal) {
      const halves = separate(protobufOf(payload, signal), signal);
      return halves && packHalves(halves, signal, encoding);
    },
  };
}

function protobufOf({ body, format }: StoredPayload, signal: Signal): Buffer {
  return unpack(body, signal, packingOf(format)!);
}
