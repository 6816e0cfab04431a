/**
 * The format numbers that the backlog stores with OTLP requests: the low byte says protobuf or JSON, and the high byte
 * names the compression.
 */
import type { Packing } from "../../formats/otlp/encoding.js";

const PROTOCOLS = ["http/protobuf", "http/json"] as const;
const COMPRESSIONS = ["none", "gzip", "zstd"] as const;

export function formatOf({ protocol, compression }: Packing): number {
  return PROTOCOLS.indexOf(protocol) | (COMPRESSIONS.indexOf(compression) << 8);
}

/**
 * Decodes a backlog format number into OTLP's encoding and compression. Returns `undefined` for the format of another
 * protocol.
 */
export function packingOf(format: number): Packing | undefined {
  const [protocol, compression] = [PROTOCOLS[format & 0xff], COMPRESSIONS[format >> 8]];
  return protocol && compression && { protocol, compression };
}
