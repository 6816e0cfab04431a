import { encodeAll } from "../../formats/otlp/encode.js";
import type { Encoding } from "../../formats/otlp/encoding.js";
import { pack, packHalves, unpack } from "../../formats/otlp/pack.js";
import { halve, separate } from "../../formats/otlp/split.js";
import { REQUEST_LIMITS, type Signal } from "../../formats/payload.js";
import type { Codec, Parcel } from "../protocol.js";
import { formatOf, packingOf } from "./format.js";

const JSON_GROWTH = 2.6;

export function codecOf(encoding: Encoding): Codec<Encoding> {
  const plainBytes = encoding.compression === "none" ? REQUEST_LIMITS.sentBytes : REQUEST_LIMITS.unpackedBytes;
  return {
    format: formatOf(encoding),
    options: encoding,
    deltas: encoding.temporality === "delta",
    plannedBytes: plainBytes / (encoding.protocol === "http/json" ? JSON_GROWTH : 1),
    workerTask: "encode-otlp",
    encode: encodeAll,
    fromOtlp: (protobuf, points, signal) => ({ payloads: pack(protobuf, points, signal, encoding), unsupported: 0 }),
    convert: (parcel, signal) => pack(protobufOf(parcel, signal), parcel.points, signal, encoding),
    halve: (parcel, signal) => packHalves(halve(protobufOf(parcel, signal), parcel.points, signal), signal, encoding),
    separate(parcel, signal) {
      const halves = separate(protobufOf(parcel, signal), signal);
      return halves && packHalves(halves, signal, encoding);
    },
  };
}

function protobufOf({ body, format }: Parcel, signal: Signal): Buffer {
  return unpack(body, signal, packingOf(format)!);
}
