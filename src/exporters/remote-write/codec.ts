import { encodeAll } from "../../formats/remote-write/encode.js";
import type { Options } from "../../formats/remote-write/fields.js";
import { OtlpConverter } from "../../formats/remote-write/from-otlp.js";
import { StoredRequest } from "../../formats/remote-write/stored.js";
import type { Codec, Parcel } from "../protocol.js";
import { FORMATS, versionOf } from "./format.js";

/** Each series of 1.0 also spells out its name, `job` and `instance`, which the plan does not reckon with. */
const PLANNED_BYTES = { "1.0": 2_500_000, "2.0": 4_000_000 };

export function codecOf(options: Options): Codec<Options> {
  const { version } = options;
  const converter = new OtlpConverter(options);
  const read = ({ body, format }: Parcel): StoredRequest => new StoredRequest(body, versionOf(format)!);
  return {
    format: FORMATS[version],
    options,
    plannedBytes: PLANNED_BYTES[version],
    workerTask: "encode-remote-write",
    encode: encodeAll,
    fromOtlp: (protobuf) => converter.convert(protobuf),
    convert: (parcel) => read(parcel).whole(version),
    halve: (parcel) => read(parcel).halved(version),
    separate: (parcel) => read(parcel).separated(version),
  };
}
