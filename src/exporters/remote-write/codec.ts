import { encodeAll } from "../../formats/remote-write/encode.js";
import type { Options } from "../../formats/remote-write/fields.js";
import { OtlpConverter } from "../../formats/remote-write/from-otlp.js";
import { StoredRequest } from "../../formats/remote-write/stored.js";
import type { Codec, StoredPayload } from "../protocol.js";
import { FORMATS, versionOf } from "./format.js";

/**
 * How much data goes into one request, measured as uncompressed OTLP protobuf. Remote write 1.0 repeats the name, `job`
 * and `instance` in each series, so less fits.
 */
const PLANNED_BYTES = { "1.0": 2_500_000, "2.0": 4_000_000 };

export function codecOf(options: Options): Codec<Options> {
  const { version } = options;
  const converter = new OtlpConverter(options);
  const read = ({ body, format }: StoredPayload): StoredRequest => new StoredRequest(body, versionOf(format)!);
  return {
    format: FORMATS[version],
    options,
    prometheusModel: true,
    plannedBytes: PLANNED_BYTES[version],
    workerTask: "encode-remote-write",
    encode: encodeAll,
    fromOtlp: (protobuf) => converter.convert(protobuf),
    convert: (payload) => read(payload).whole(options),
    halve: (payload) => read(payload).halved(options),
    splitByResource: (payload) => read(payload).splitByResource(options),
    splitByTime: (payload) => read(payload).splitByTime(options),
  };
}
