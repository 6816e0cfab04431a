/**
 * One request on disk: a header, the streams whose order it keeps, and the body as it is sent. Numbers are
 * little-endian. Version 1 has no list of streams: its one stream stands where version 2 has their count.
 */
import { crc32 } from "node:zlib";

/** The digit of the version follows it, as in the names of the files. */
export const MAGIC = Buffer.from("BSB");
export const VERSION = 2;
export const HEADER_BYTES = 44;
/** The one byte that changes after it is written. No checksum covers it, so only this exact value means settled. */
export const STATE_AT = 4;
export const SETTLED = Uint8Array.of(0xa5);

const AT = {
  version: 3,
  format: 5,
  bytes: 8,
  points: 12,
  pointsBefore: 16,
  streams: 20,
  batch: 24,
  timeMs: 28,
  checksum: 36,
  headerChecksum: 40,
};
const STREAM_BYTES = 4;
const DIGIT_ZERO = 0x30;

export interface RecordMetadata {
  /** Two bytes that only the protocol understands. */
  readonly format: number;
  /** Of the body. */
  readonly bytes: number;
  readonly points: number;
  /** Hashes of their names. Two streams that share one are merely kept in one order. */
  readonly streams: readonly number[];
  readonly timeMs: number;
}

export interface Header extends RecordMetadata {
  /** The points in the file before this record, which tells how many a damaged stretch held. */
  readonly pointsBefore: number;
  /** Counts the batches of one file. */
  readonly batch: number;
  /** The length of the list of streams. `streams` is empty until `withStreams` has read that. */
  readonly listBytes: number;
  /** Of the list and the body. */
  readonly checksum: number;
  readonly settled: boolean;
}

export function recordBytes({ streams, bytes }: { streams: readonly unknown[]; bytes: number }): number {
  return HEADER_BYTES + streams.length * STREAM_BYTES + bytes;
}

/** All that goes before the body. */
export function encodeHead(metadata: RecordMetadata, body: Uint8Array, pointsBefore: number, batch: number): Buffer {
  const head = Buffer.alloc(recordBytes(metadata) - metadata.bytes);
  head.set(MAGIC);
  head[AT.version] = DIGIT_ZERO + VERSION;
  head.writeUInt16LE(metadata.format, AT.format);
  head.writeUInt32LE(metadata.bytes, AT.bytes);
  head.writeUInt32LE(metadata.points, AT.points);
  head.writeUInt32LE(pointsBefore, AT.pointsBefore);
  head.writeUInt32LE(metadata.streams.length, AT.streams);
  head.writeUInt32LE(batch, AT.batch);
  head.writeDoubleLE(metadata.timeMs, AT.timeMs);
  metadata.streams.forEach((stream, index) => head.writeUInt32LE(stream, HEADER_BYTES + index * STREAM_BYTES));
  head.writeUInt32LE(crc32(body, crc32(head.subarray(HEADER_BYTES))), AT.checksum);
  head.writeUInt32LE(headerChecksum(head), AT.headerChecksum);
  return head;
}

/** `undefined` unless the bytes start with a whole, sound header of that version. */
export function decodeHeader(bytes: Buffer, version: number): Header | undefined {
  if (bytes.length < HEADER_BYTES || MAGIC.compare(bytes, 0, MAGIC.length) !== 0) return undefined;
  if (bytes[AT.version] !== DIGIT_ZERO + version) return undefined;
  if (bytes.readUInt32LE(AT.headerChecksum) !== headerChecksum(bytes)) return undefined;
  const streams = bytes.readUInt32LE(AT.streams);
  return {
    format: bytes.readUInt16LE(AT.format),
    bytes: bytes.readUInt32LE(AT.bytes),
    points: bytes.readUInt32LE(AT.points),
    streams: version === 1 ? [streams] : [],
    listBytes: version === 1 ? 0 : streams * STREAM_BYTES,
    timeMs: bytes.readDoubleLE(AT.timeMs),
    pointsBefore: bytes.readUInt32LE(AT.pointsBefore),
    batch: bytes.readUInt32LE(AT.batch),
    checksum: bytes.readUInt32LE(AT.checksum),
    settled: bytes[STATE_AT] === SETTLED[0],
  };
}

export function withStreams(header: Header, list: Buffer): Header {
  const length = Math.floor(list.length / STREAM_BYTES);
  const listed = Array.from({ length }, (_, index) => list.readUInt32LE(index * STREAM_BYTES));
  return { ...header, streams: [...header.streams, ...listed] };
}

function headerChecksum(bytes: Buffer): number {
  return crc32(bytes.subarray(STATE_AT + 1, AT.headerChecksum));
}
