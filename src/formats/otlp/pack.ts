import zlib from "node:zlib";
import { bufferOf } from "../../bytes/words.js";
import { REQUEST_LIMITS, type Payload, type Signal } from "../payload.js";
import type { Packing } from "./encoding.js";
import { REQUESTS } from "./schema.js";
import { toJson } from "./json.js";
import { fromJson } from "./read/json.js";
import { halve, type Half } from "./split.js";

/**
 * The output chunk is small, because Node.js 24 keeps each finished compressor and its first chunk until a full garbage
 * collection.
 */
const chunkSize = 4096;
/** Compression is the gateway's main cost, so gzip and zstd both run at their fastest level. */
const GZIP_OPTIONS: zlib.ZlibOptions = { chunkSize, level: 1 };
const ZSTD_OPTIONS: zlib.ZstdOptions = { chunkSize, params: { [zlib.constants.ZSTD_c_compressionLevel]: 1 } };

const CODECS: Record<Packing["compression"], Record<"compress" | "decompress", (bytes: Buffer) => Buffer>> = {
  none: { compress: (bytes) => bytes, decompress: (bytes) => bytes },
  gzip: { compress: (bytes) => zlib.gzipSync(bytes, GZIP_OPTIONS), decompress: (bytes) => zlib.gunzipSync(bytes) },
  zstd: {
    compress: (bytes) => zlib.zstdCompressSync(bytes, ZSTD_OPTIONS),
    decompress: (bytes) => zlib.zstdDecompressSync(bytes),
  },
};

/** Compresses with Buffer's pool turned off. An output chunk from the pool would keep the whole pool block alive. */
function unpooled(compress: (bytes: Buffer) => Buffer, bytes: Buffer): Buffer {
  const { poolSize } = Buffer;
  Buffer.poolSize = 0;
  try {
    return compress(bytes);
  } finally {
    Buffer.poolSize = poolSize;
  }
}

/** zlib returns a small result as a view of a larger chunk. Copying the result lets the chunk be freed. */
function trimmed(bytes: Buffer): Uint8Array {
  return bytes.length === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
}

/**
 * Turns one protobuf export request into bodies that are within `REQUEST_LIMITS`. No body shares memory with another
 * buffer. A single point that exceeds the limits is sent alone, since the backend may still accept it.
 */
export function pack(protobuf: Buffer, points: number, signal: Signal, format: Packing): Payload[] {
  const fits = (bytes: Buffer, limit: number): boolean => bytes.length <= limit || points < 2;
  if (points <= REQUEST_LIMITS.points) {
    const plain = format.protocol === "http/json" ? toJson(protobuf, signal) : protobuf;
    const body = fits(plain, REQUEST_LIMITS.unpackedBytes) && unpooled(CODECS[format.compression].compress, plain);
    if (body && fits(body, REQUEST_LIMITS.sentBytes))
      return [{ body: body === plain ? new Uint8Array(body) : trimmed(body), points }];
  }
  return packHalves(halve(protobuf, points, signal), signal, format);
}

export function packHalves(halves: readonly Half[], signal: Signal, format: Packing): Payload[] {
  return halves.flatMap(({ protobuf, points }) => (points > 0 ? pack(protobuf, points, signal, format) : []));
}

/** The inverse of `pack`: returns the protobuf request in a body. */
export function unpack(body: Uint8Array, signal: Signal, { protocol, compression }: Packing): Buffer {
  const plain = CODECS[compression].decompress(bufferOf(body));
  return protocol === "http/json" ? fromJson(plain, REQUESTS[signal]) : plain;
}
