/**
 * The format of one request in a backlog file: a header, a list of the request's streams, and the body as it is sent. A
 * stream identifies a resource whose requests must reach the backend in order. Numbers are little-endian. Version 1 has
 * no list: it stores its only stream in the header field where version 2 stores the length of the list.
 */
import { crc32 } from "node:zlib";

/** Each header starts with these bytes, followed by the version as an ASCII digit. */
export const MAGIC = Buffer.from("BSB");
export const VERSION = 2;
export const HEADER_BYTES = 44;
/**
 * The offset of the only byte that changes after a record is written. No checksum covers that byte, so only the exact
 * value `SETTLED` means that the request has been delivered or dropped, and must not be sent again.
 */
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
  /** The format of the body. Only the exporter's protocol interprets it. */
  readonly format: number;
  /** The length of the body. */
  readonly bytes: number;
  readonly points: number;
  /**
   * Hashes of the keys of the resources in the request. Requests that share a hash are sent in order, so a collision
   * only stops two unrelated requests from being sent in parallel.
   */
  readonly streams: readonly number[];
  readonly timeMs: number;
}

export interface Header extends RecordMetadata {
  /**
   * The number of points in the file before this record. It tells how many points were lost if earlier records are
   * damaged.
   */
  readonly pointsBefore: number;
  /** The number of the record's batch within its file. */
  readonly batch: number;
  /**
   * The size in bytes of the list of resource hashes after the header. `streams` is empty until `withStreams` has read
   * that list.
   */
  readonly listBytes: number;
  /** The CRC-32 of everything in the record after the header: the list of resource hashes, and the body. */
  readonly checksum: number;
  readonly settled: boolean;
}

export function recordBytes({ streams, bytes }: { streams: readonly unknown[]; bytes: number }): number {
  return HEADER_BYTES + streams.length * STREAM_BYTES + bytes;
}

/** Encodes the part of a record that precedes the body: the header and the list of resource hashes. */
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

/**
 * Decodes a record's header. Returns `undefined` unless `bytes` starts with a complete, undamaged header of `version`.
 */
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
