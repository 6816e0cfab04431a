/** The numbers under which the backlog stores OTLP: the message in the low byte, and the compression in the high one. */
import type { Packing } from "../../formats/otlp/encoding.js";

const PROTOCOLS = ["http/protobuf", "http/json"] as const;
const COMPRESSIONS = ["none", "gzip", "zstd"] as const;

export function formatOf({ protocol, compression }: Packing): number {
  return PROTOCOLS.indexOf(protocol) | (COMPRESSIONS.indexOf(compression) << 8);
}

/** `undefined` if the format belongs to another protocol. */
export function packingOf(format: number): Packing | undefined {
  const [protocol, compression] = [PROTOCOLS[format & 0xff], COMPRESSIONS[format >> 8]];
  return protocol && compression && { protocol, compression };
}
