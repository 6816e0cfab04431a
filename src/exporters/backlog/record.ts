/** One request on disk: a header, then the body as it is sent. docs/delivery.md gives the layout. */
import { crc32 } from "node:zlib";
import type { Format } from "../../formats/otlp/pack.js";

/** Ends in the format's version, as the names of the files do. */
export const MAGIC = Buffer.from("BSB1");
export const HEADER_BYTES = 44;
/** The one byte that changes after it is written. No checksum covers it, so only this exact value means settled. */
export const STATE_AT = 4;
export const SETTLED = Uint8Array.of(0xa5);

const AT = {
  protocol: 5,
  compression: 6,
  bytes: 8,
  points: 12,
  pointsBefore: 16,
  stream: 20,
  batch: 24,
  timeMs: 28,
  checksum: 36,
  headerChecksum: 40,
};
const PROTOCOLS = ["http/protobuf", "http/json"] as const;
const COMPRESSIONS = ["none", "gzip", "zstd"] as const;

export interface RecordFacts {
  readonly format: Format;
  /** Of the body. */
  readonly bytes: number;
  readonly points: number;
  /** A hash of the stream's name. Two streams that share one are merely kept in one order. */
  readonly stream: number;
  readonly timeMs: number;
}

export interface Header extends RecordFacts {
  /** The points in the file before this record, which tells how many a damaged stretch held. */
  readonly pointsBefore: number;
  /** Counts the batches of one file. */
  readonly batch: number;
  readonly checksum: number;
  readonly settled: boolean;
}

export function encodeHeader(header: Header): Buffer {
  const bytes = Buffer.alloc(HEADER_BYTES);
  bytes.set(MAGIC);
  bytes[AT.protocol] = PROTOCOLS.indexOf(header.format.protocol);
  bytes[AT.compression] = COMPRESSIONS.indexOf(header.format.compression);
  for (const name of ["bytes", "points", "pointsBefore", "stream", "batch", "checksum"] as const) {
    bytes.writeUInt32LE(header[name], AT[name]);
  }
  bytes.writeDoubleLE(header.timeMs, AT.timeMs);
  bytes.writeUInt32LE(headerChecksum(bytes), AT.headerChecksum);
  return bytes;
}

/** `undefined` unless the bytes start with a whole, sound header. */
export function decodeHeader(bytes: Buffer): Header | undefined {
  if (bytes.length < HEADER_BYTES || bytes.readUInt32LE(0) !== MAGIC.readUInt32LE(0)) return undefined;
  const protocol = PROTOCOLS[bytes[AT.protocol]!];
  const compression = COMPRESSIONS[bytes[AT.compression]!];
  if (!protocol || !compression || bytes.readUInt32LE(AT.headerChecksum) !== headerChecksum(bytes)) return undefined;
  return {
    format: { protocol, compression },
    bytes: bytes.readUInt32LE(AT.bytes),
    points: bytes.readUInt32LE(AT.points),
    stream: bytes.readUInt32LE(AT.stream),
    timeMs: bytes.readDoubleLE(AT.timeMs),
    pointsBefore: bytes.readUInt32LE(AT.pointsBefore),
    batch: bytes.readUInt32LE(AT.batch),
    checksum: bytes.readUInt32LE(AT.checksum),
    settled: bytes[STATE_AT] === SETTLED[0],
  };
}

function headerChecksum(bytes: Buffer): number {
  return crc32(bytes.subarray(STATE_AT + 1, AT.headerChecksum));
}
