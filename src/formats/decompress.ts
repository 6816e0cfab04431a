/** Decompresses a received body, in each compression that OpenTelemetry's Collector sends, up to a limit. */
import zlib from "node:zlib";
import { ByteWriter } from "../bytes/byte-writer.js";
import { ProtobufReader } from "../bytes/protobuf.js";
import { bufferOf } from "../bytes/words.js";
import { errorCode, GatewayError } from "../model/errors.js";
import { formatBytes } from "../model/format.js";

export type Compression = "gzip" | "deflate" | "snappy" | "zstd";

/** The supported compressions, by the value of `Content-Encoding` or `grpc-encoding`. */
const COMPRESSIONS = new Map<string, Compression | undefined>([
  ["", undefined],
  ["identity", undefined],
  ["gzip", "gzip"],
  ["x-gzip", "gzip"],
  ["deflate", "deflate"],
  ["zlib", "deflate"],
  ["snappy", "snappy"],
  ["x-snappy-framed", "snappy"],
  ["zstd", "zstd"],
]);
const SNAPPY_STREAM_START = Buffer.from("\xff\x06\x00\x00sNaPpY", "latin1");
const SNAPPY_CHUNK = { compressed: 0, plain: 1, firstSkippable: 0x80, headerBytes: 4, checksumBytes: 4 };
const ZSTD = { magic: 0xfd2fb528, skippableMagic: 0x184d2a5, maxBlockBytes: 128 << 10 };
const ZSTD_BLOCK = { repeated: 1, compressed: 2 };

const DECOMPRESSORS: Record<Compression, (body: Buffer, maxBytes: number) => Buffer | Promise<Buffer>> = {
  gzip: gunzip,
  deflate: (body, maxBytes) => zlib.inflateSync(body, { maxOutputLength: maxBytes }),
  snappy: unsnappy,
  zstd: unzstd,
};

/** The compression that a `Content-Encoding` value names. Throws `UNSUPPORTED_ENCODING` for an unknown value. */
export function compressionOf(encoding: string): Compression | undefined {
  const name = encoding.trim().toLowerCase();
  if (COMPRESSIONS.has(name)) return COMPRESSIONS.get(name);
  throw new GatewayError("UNSUPPORTED_ENCODING", {
    message: `the body has Content-Encoding ${JSON.stringify(name.slice(0, 40))}`,
    hint: "send it plain, or with gzip, zstd, snappy or deflate",
  });
}

export function tooLarge(maxBytes: number): GatewayError {
  return new GatewayError("BODY_TOO_LARGE", { message: `the body is larger than ${formatBytes(maxBytes)}` });
}

/** Decompresses a body to at most `maxBytes`. Rejects with `BODY_TOO_LARGE`, `BODY_CUT_OFF` or `BODY_CORRUPT`. */
export async function decompress(
  body: Buffer,
  compression: Compression | undefined,
  maxBytes: number,
): Promise<Buffer> {
  try {
    const plain = compression ? await DECOMPRESSORS[compression](body, maxBytes) : body;
    if (plain.length <= maxBytes) return plain;
  } catch (cause) {
    if (cause instanceof GatewayError) throw cause;
    const [code, hint] = [errorCode(cause), "check the sender, and any proxy in between"];
    if (code === "ERR_BUFFER_TOO_LARGE") throw tooLarge(maxBytes);
    if (code === "Z_BUF_ERROR") {
      throw new GatewayError("BODY_CUT_OFF", { message: `the ${compression} body ends before it is complete`, hint });
    }
    const message = `the body is declared as ${compression}, but is not valid ${compression}`;
    throw new GatewayError("BODY_CORRUPT", { message, hint, cause });
  }
  throw tooLarge(maxBytes);
}

/** The last four bytes of gzip give its decompressed length, which lets zlib write into one buffer without a copy. */
function gunzip(body: Buffer, maxBytes: number): Buffer {
  const declared = body.length >= 4 ? body.readUInt32LE(body.length - 4) : 0;
  const chunkSize = Math.max(Math.min(declared, maxBytes) + 1, zlib.constants.Z_DEFAULT_CHUNK);
  return moved(zlib.gunzipSync(body, { chunkSize, maxOutputLength: maxBytes }));
}

/**
 * Moves the memory of a buffer to a new one, without a copy. Node.js keeps a finished decompressor and its output buffer
 * until a full garbage collection, so a few large requests would be enough to cause one.
 */
function moved(bytes: Buffer<ArrayBuffer>): Buffer {
  const { buffer, byteOffset, length } = bytes;
  if (buffer.byteLength <= Buffer.poolSize) return bytes;
  return Buffer.from(structuredClone(buffer, { transfer: [buffer] }), byteOffset, length);
}

/** The Collector sends one snappy block over HTTP, and a stream of blocks over gRPC and in its older releases. */
async function unsnappy(body: Buffer, maxBytes: number): Promise<Buffer> {
  const { uncompressSync } = await import("snappy");
  const decompressBlock = (block: Buffer, roomBytes: number): Buffer => {
    // A block starts with its decompressed length.
    if (new ProtobufReader(block).varint() > roomBytes) throw tooLarge(maxBytes);
    return uncompressSync(block, { copyOutputData: true }) as Buffer;
  };
  if (!body.subarray(0, SNAPPY_STREAM_START.length).equals(SNAPPY_STREAM_START)) return decompressBlock(body, maxBytes);

  const plain = new ByteWriter();
  for (let at = 0, end; at < body.length; at = end) {
    const type = body[at]!;
    end = at + SNAPPY_CHUNK.headerBytes + body.readUIntLE(at + 1, 3);
    if (end > body.length) throw new RangeError("a chunk runs past the end of the body");
    if (type >= SNAPPY_CHUNK.firstSkippable) continue;
    if (type > SNAPPY_CHUNK.plain) throw new RangeError("a chunk has an unknown type");
    const data = body.subarray(at + SNAPPY_CHUNK.headerBytes + SNAPPY_CHUNK.checksumBytes, end);
    plain.raw(type === SNAPPY_CHUNK.compressed ? decompressBlock(data, maxBytes - plain.length) : data);
  }
  return plain.written();
}

/** Node.js 20 has no zstd, so this function uses the reference decoder, compiled to WebAssembly. */
async function unzstd(body: Buffer, maxBytes: number): Promise<Buffer> {
  const bound = zstdBound(body);
  if (bound === 0) return Buffer.alloc(0);
  const decoder = new (await import("zstddec")).ZSTDDecoder();
  await decoder.init();
  const plain = decoder.decode(body, Math.min(bound, maxBytes));
  if (plain.length > 0) return bufferOf(plain);
  // The library reports every failure as an empty result.
  throw bound > maxBytes ? tooLarge(maxBytes) : new RangeError("zstd could not decode it");
}

/** The most that a zstd body can decompress to, from the headers of its frames and blocks (RFC 8878, section 3.1). */
function zstdBound(body: Buffer): number {
  let bound = 0;
  for (let at = 0; at < body.length;) {
    const magic = body.readUInt32LE(at);
    if (magic >>> 4 === ZSTD.skippableMagic) {
      at += 8 + body.readUInt32LE(at + 4);
      continue;
    }
    if (magic !== ZSTD.magic) throw new RangeError("a frame does not start with zstd's magic number");
    const descriptor = body.readUInt8(at + 4);
    const [isSingleSegment, hasChecksum] = [(descriptor >> 5) & 1, (descriptor >> 2) & 1];
    const windowBytes = 1 - isSingleSegment;
    const dictionaryBytes = [0, 1, 2, 4][descriptor & 3]!;
    const contentSizeBytes = [isSingleSegment, 2, 4, 8][descriptor >> 6]!;
    at += 5 + windowBytes + dictionaryBytes + contentSizeBytes;
    for (let isLast = 0; !isLast;) {
      const header = body.readUIntLE(at, 3);
      const [type, size] = [(header >> 1) & 3, header >> 3];
      isLast = header & 1;
      bound += type === ZSTD_BLOCK.compressed ? ZSTD.maxBlockBytes : size;
      at += 3 + (type === ZSTD_BLOCK.repeated ? 1 : size);
    }
    at += 4 * hasChecksum;
  }
  return bound;
}
