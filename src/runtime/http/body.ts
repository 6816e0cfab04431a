import { pipeline, type Transform } from "node:stream";
import zlib from "node:zlib";
import { returnBuffer } from "../../bytes/buffer-pool.js";
import { errorCode, GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";

/**
 * The size of gunzip's output chunks. zlib's default of 16 KiB costs a thread pool call for every few hundred lines.
 */
const CHUNK_BYTES = 1 << 17;
/**
 * Gzip bodies up to these sizes are decompressed in one call instead of through a stream. With 200 brokers, creating
 * streams for such small bodies took a fifth of all CPU time.
 */
const SMALL = { packedBytes: 1 << 15, unpackedBytes: 1 << 20 };

/**
 * The bytes of a reply or push, decompressed as they are read. Fails with `BODY_TOO_LARGE` as soon as they pass
 * `maxBodyBytes`, and with `UNSUPPORTED_ENCODING`, `BODY_CORRUPT` or `BODY_CUT_OFF`. Errors of `chunks` pass through.
 */
export function decodedBody(
  chunks: AsyncIterable<Uint8Array>,
  contentEncoding: string | string[] | undefined,
  maxBodyBytes: number,
): AsyncIterable<Uint8Array> {
  const encoding = String(contentEncoding ?? "").toLowerCase();
  const wire = capped(chunks, maxBodyBytes);
  return encoding === "" || encoding === "identity" ? wire : capped(decompressed(wire, encoding), maxBodyBytes);
}

export function tooLarge(maxBodyBytes: number): GatewayError {
  return new GatewayError("BODY_TOO_LARGE", {
    message: `the body is larger than limits.max_body_size (${formatBytes(maxBodyBytes)})`,
    hint: "ask for fewer metrics, or raise limits.max_body_size",
  });
}

async function* capped(chunks: AsyncIterable<Uint8Array>, maxBodyBytes: number): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of chunks) {
    if ((bytes += chunk.length) > maxBodyBytes) throw tooLarge(maxBodyBytes);
    yield chunk;
  }
}

/**
 * Decompresses a small gzip body. `undefined` if it is large or invalid; the caller then streams it, which reports any
 * error.
 */
function unpackedAtOnce(packed: Buffer): Buffer | undefined {
  try {
    // The last four bytes of gzip give the uncompressed length, so a valid body fits one buffer of that size.
    const chunkSize = packed.readUInt32LE(packed.length - 4) + zlib.constants.Z_MIN_CHUNK;
    if (chunkSize > SMALL.unpackedBytes) return undefined;
    return zlib.gunzipSync(packed, { chunkSize, maxOutputLength: chunkSize });
  } catch {
    return undefined;
  }
}

async function* gunzipped(chunks: AsyncGenerator<Uint8Array>): AsyncGenerator<Uint8Array> {
  const head: Uint8Array[] = [];
  let bytes = 0;
  for (let next; bytes <= SMALL.packedBytes && !(next = await chunks.next()).done; bytes += next.value.length) {
    head.push(next.value);
  }
  const whole = bytes <= SMALL.packedBytes && unpackedAtOnce(Buffer.concat(head));
  if (whole) {
    for (const { buffer } of head) returnBuffer(buffer);
    yield whole;
    return;
  }
  const all = async function* (): AsyncGenerator<Uint8Array> {
    try {
      yield* head.splice(0);
      yield* chunks;
    } finally {
      await chunks.return(undefined);
    }
  };
  const gunzip: Transform = pipeline(all, zlib.createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
  yield* gunzip;
}

async function* decompressed(chunks: AsyncGenerator<Uint8Array>, encoding: string): AsyncGenerator<Uint8Array> {
  if (encoding !== "gzip" && encoding !== "x-gzip") {
    throw new GatewayError("UNSUPPORTED_ENCODING", {
      message: `the body has Content-Encoding ${JSON.stringify(encoding.slice(0, 40))}`,
      hint: "have it sent plain, or with gzip",
    });
  }
  try {
    yield* gunzipped(chunks);
  } catch (cause) {
    const code = errorCode(cause);
    if (!code?.startsWith("Z_")) throw cause;
    const hint = "check the sender, and any proxy in between";
    throw code === "Z_BUF_ERROR"
      ? new GatewayError("BODY_CUT_OFF", { message: "the gzip body ends before it is complete", hint, cause })
      : new GatewayError("BODY_CORRUPT", {
          message: "the body is declared as gzip, but is not valid gzip",
          hint,
          cause,
        });
  }
}
