import { viewOf } from "./words.js";

/** A reusable output buffer. Hot loops call `reserve`, write through `view`, and move `length` themselves. */
export class ByteWriter {
  buffer: Buffer;
  view: DataView;
  length = 0;

  /** @param start The buffer to write into at first, or the size of a new one. */
  constructor(start: Buffer | number = 4096) {
    this.buffer = typeof start === "number" ? Buffer.allocUnsafeSlow(start) : start;
    this.view = viewOf(this.buffer);
  }

  /** Makes room for `bytes` more. It may replace `buffer` and `view`. */
  reserve(bytes: number): void {
    if (this.length + bytes <= this.buffer.length) return;
    const larger = Buffer.allocUnsafeSlow(Math.max(this.length + bytes, this.buffer.length * 2));
    this.buffer.copy(larger, 0, 0, this.length);
    this.buffer = larger;
    this.view = viewOf(larger);
  }

  raw(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.buffer.set(bytes, this.length);
    this.length += bytes.length;
  }

  text(text: string): void {
    this.reserve(text.length * 3);
    const { buffer, length } = this;
    // Names are short and nearly always ASCII, where a loop costs less than the call to Buffer's encoder.
    let ascii = 0;
    if (text.length <= 64) {
      for (let code; ascii < text.length && (code = text.charCodeAt(ascii)) < 0x80; ascii++)
        buffer[length + ascii] = code;
    }
    this.length += ascii === text.length ? ascii : buffer.write(text, length);
  }

  /**
   * Writes a whole number from 0 to 2^31 - 1 in decimal, without making a string. For any other value it writes nothing
   * and returns false.
   */
  smallInteger(value: number): boolean {
    if ((value & 0x7fffffff) !== value) return false;
    this.reserve(10);
    const { buffer, length } = this;
    let digits = 1;
    for (let rest = value | 0; rest >= 10; rest = (rest / 10) | 0) digits++;
    for (let rest = value | 0, at = length + digits; at > length; rest = (rest / 10) | 0) {
      buffer[--at] = 0x30 + (rest % 10);
    }
    this.length += digits;
    return true;
  }

  /** What was written, valid until the writer is used again. */
  written(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  /** Returns a copy of what was written, and empties the writer. */
  take(): Uint8Array {
    const copy = new Uint8Array(this.written());
    this.length = 0;
    return copy;
  }
}
