import { returnBuffer } from "../../bytes/buffer-pool.js";
import { bufferOf, copyToShared } from "../../bytes/words.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";

const LF = 0x0a;
/**
 * How many bytes of an overlong line are passed to `onTooLong`. Error messages quote far fewer, so a password that is
 * cut in half at this limit, and so escapes redaction, is never shown.
 */
const REPORTED_BYTES = 1 << 16;
const BYTE_ORDER_MARK = Buffer.from("\uFEFF");

/** Cuts a stream of chunks into pieces of whole lines, each at most one block long, without copying twice. */
export class LineCutter {
  #chunks: Uint8Array[] = [];
  #bytes = 0;
  #first = true;
  #finished = false;
  /** Set while the rest of a line that is longer than a block is being skipped. */
  #discarding = false;

  constructor(
    private readonly blockSize: number,
    private readonly onTooLong: (start: string) => void,
  ) {}

  get pendingBytes(): number {
    return this.#bytes;
  }

  get hasFullBlock(): boolean {
    return this.#bytes >= this.blockSize;
  }

  push(chunk: Uint8Array): void {
    let rest = chunk;
    if (this.#discarding) {
      const end = chunk.indexOf(LF);
      if (end < 0) return;
      this.#discarding = false;
      rest = chunk.subarray(end + 1);
    }
    if (rest.length === 0) return;
    this.#chunks.push(rest);
    this.#bytes += rest.length;
  }

  /** Adds a line feed if the stream ended without one. Returns whether it added one. */
  finish(): boolean {
    const open = this.#discarding || (this.#bytes > 0 && this.#chunks.at(-1)!.at(-1) !== LF);
    if (open) this.push(Uint8Array.of(LF));
    this.#finished = true;
    return open;
  }

  /** Moves as many whole lines as fit into `text`, and returns their length. */
  fill(block: Uint8Array): number {
    const text = bufferOf(block);
    const pending = this.#chunks;
    this.#chunks = [];
    this.#bytes = 0;
    let filled = 0;
    const overflow: Uint8Array[] = [];
    for (const chunk of pending) {
      const fits = Math.min(chunk.length, this.blockSize - filled);
      copyToShared(chunk, text, filled, fits);
      filled += fits;
      if (fits < chunk.length) overflow.push(chunk.subarray(fits));
    }
    // The last chunk's buffer is kept, because the socket may still deliver more chunks in the same buffer.
    const dropped = release(pending, overflow[0] ?? (this.#finished ? undefined : pending.at(-1)));
    if (filled === this.blockSize) buffersDropped(dropped);
    if (this.#first && filled >= 3 && BYTE_ORDER_MARK.equals(text.subarray(0, 3))) text.fill(LF, 0, 3);
    this.#first = false;

    const length = text.lastIndexOf(LF, filled - 1) + 1;
    if (length > 0) this.push(Buffer.from(text.subarray(length, filled)));
    else {
      this.#discarding = true;
      this.onTooLong(text.toString("utf8", 0, Math.min(filled, REPORTED_BYTES)));
    }
    for (const chunk of overflow) this.push(chunk);
    return length;
  }
}

/**
 * Returns the buffers of the chunks before `inUse` to the buffer pool. The result is the number of bytes in chunks that
 * did not come from the pool, and so are left to the garbage collector.
 */
function release(chunks: readonly Uint8Array[], inUse: Uint8Array | undefined): number {
  let dropped = 0;
  let givenBack: ArrayBufferLike | undefined;
  for (const { buffer, length } of chunks) {
    if (buffer === inUse?.buffer) break;
    if (returnBuffer(buffer)) givenBack = buffer;
    else if (buffer !== givenBack) dropped += length;
  }
  return dropped;
}
