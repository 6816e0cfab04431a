import { pipeline, type Transform } from "node:stream";
import zlib from "node:zlib";
import { errorCode, GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";

/** zlib's default of 16 KiB costs a trip to the thread pool for every few hundred lines. */
const CHUNK_BYTES = 1 << 17;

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

async function* decompressed(chunks: AsyncIterable<Uint8Array>, encoding: string): AsyncGenerator<Uint8Array> {
  if (encoding !== "gzip" && encoding !== "x-gzip") {
    throw new GatewayError("UNSUPPORTED_ENCODING", {
      message: `the body has Content-Encoding ${JSON.stringify(encoding.slice(0, 40))}`,
      hint: "have it sent plain, or with gzip",
    });
  }
  const gunzip: Transform = pipeline(chunks, zlib.createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
  try {
    yield* gunzip;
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
