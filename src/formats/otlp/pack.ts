import zlib from "node:zlib";
import { bufferOf } from "../../bytes/words.js";
import { REQUEST_LIMITS, type Encoding, type OtlpRequest, type Signal } from "./encoding.js";
import { fromJson } from "./json-reverse.js";
import { toJson } from "./json.js";
import { halve } from "./split.js";

/** What decides the bytes of a body, given its protobuf. */
export type Format = Pick<Encoding, "protocol" | "compression">;

/** Bytes into the compressor are the gateway's main cost, so both run at their fastest level. */
const OUTPUT = { chunkSize: 1 << 16, info: true };
const GZIP_OPTIONS: zlib.ZlibOptions = { ...OUTPUT, level: 1 };
const ZSTD_OPTIONS: zlib.ZstdOptions = { ...OUTPUT, params: { [zlib.constants.ZSTD_c_compressionLevel]: 1 } };

const CODECS: Record<Format["compression"], Record<"compress" | "decompress", (bytes: Buffer) => Buffer>> = {
  none: { compress: (bytes) => bytes, decompress: (bytes) => bytes },
  gzip: {
    compress: (bytes) => outputOf(zlib.gzipSync(bytes, GZIP_OPTIONS)),
    decompress: (bytes) => zlib.gunzipSync(bytes),
  },
  zstd: {
    compress: (bytes) => outputOf(zlib.zstdCompressSync(bytes, ZSTD_OPTIONS)),
    decompress: (bytes) => zlib.zstdDecompressSync(bytes),
  },
};

/** Node.js 24 keeps a finished compressor until a full garbage collection. With its chunk, they would add up to 64 MiB. */
function outputOf(withInfo: unknown): Buffer {
  const { buffer, engine } = withInfo as { buffer: Buffer; engine: { _outBuffer?: Buffer } };
  engine._outBuffer = undefined;
  return buffer;
}

/**
 * Turns one protobuf export request into bodies that are within `REQUEST_LIMITS`. Each body owns its memory.
 * A single point that passes the limits travels alone, since the backend may well take it.
 */
export function pack(protobuf: Buffer, points: number, signal: Signal, format: Format): OtlpRequest[] {
  const fits = (bytes: Buffer, limit: number): boolean => bytes.length <= limit || points < 2;
  if (points <= REQUEST_LIMITS.points) {
    const plain = format.protocol === "http/json" ? toJson(protobuf, signal) : protobuf;
    const body = fits(plain, REQUEST_LIMITS.unpackedBytes) && CODECS[format.compression].compress(plain);
    if (body && fits(body, REQUEST_LIMITS.sentBytes)) return [{ body: new Uint8Array(body), points }];
  }
  return packHalves(protobuf, points, signal, format);
}

/** Like `pack`, but always into two or more bodies. It needs two or more points. */
export function packHalves(protobuf: Buffer, points: number, signal: Signal, format: Format): OtlpRequest[] {
  return halve(protobuf, points, signal).flatMap((half) =>
    half.points > 0 ? pack(half.protobuf, half.points, signal, format) : [],
  );
}

/** The protobuf request behind a body that `pack` made. */
export function unpack(body: Uint8Array, signal: Signal, { protocol, compression }: Format): Buffer {
  const plain = CODECS[compression].decompress(bufferOf(body));
  return protocol === "http/json" ? fromJson(plain, signal) : plain;
}
