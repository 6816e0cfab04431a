import { ByteWriter } from "../../bytes/byte-writer.js";

export const LINE_FEED = 0x0a;
const NOTHING = Buffer.alloc(0);

/** Assembles one message from several chunks. Bytes past `maxBytes` are dropped, so no message can fill the memory. */
export class Pieces {
  readonly #held = new ByteWriter(0);

  constructor(
    private readonly maxBytes: number,
    private readonly onMessage: (text: string, wasCut: boolean) => void,
  ) {}

  /** What has been collected of an unfinished message. Valid until more is added. */
  get rest(): Buffer {
    return this.#held.written();
  }

  /**
   * Appends a copy of the bytes, since the caller may reuse its buffer. One byte past the limit is kept, to show that
   * the message was cut.
   */
  add(chunk: Buffer, from = 0, to = chunk.length): void {
    const end = Math.min(to, from + this.maxBytes + 1 - this.#held.length);
    if (end > from) this.#held.raw(chunk.subarray(from, end));
  }

  /** Appends the last chunk, and passes the message to `onMessage`. */
  finish(chunk: Buffer = NOTHING, from = 0, to = chunk.length): void {
    if (this.#held.length === 0) return this.#emit(chunk, from, to);
    this.add(chunk, from, to);
    const whole = this.rest;
    this.#held.length = 0;
    this.#emit(whole, 0, whole.length);
  }

  /** Each message is decoded separately, because a slice of a larger string would keep all of that string in memory. */
  #emit(buffer: Buffer, from: number, to: number): void {
    const wasCut = to - from > this.maxBytes;
    let end = wasCut ? from + this.maxBytes : to;
    // Senders end a message with any of CR, LF and NUL.
    while (end > from && (buffer[end - 1] === 0x0d || buffer[end - 1] === LINE_FEED || buffer[end - 1] === 0)) end--;
    if (end > from) this.onMessage(buffer.toString("utf8", from, end), wasCut);
  }
}

/** Cuts a stream at its line feeds. Empty lines are left out. */
export class Lines extends Pieces {
  push(chunk: Buffer): void {
    let from = 0;
    for (let end; (end = chunk.indexOf(LINE_FEED, from)) >= 0; from = end + 1) this.finish(chunk, from, end);
    this.add(chunk, from);
  }
}
