import { ByteWriter } from "../../bytes/byte-writer.js";
import { copyBytes } from "../../bytes/words.js";

const [QUOTE, BACKSLASH] = [0x22, 0x5c];
/** From this length on, a native copy is faster than a loop. */
const LONG_COPY_BYTES = 128;

/** Writes JSON text directly as bytes. */
export class JsonWriter extends ByteWriter {
  byte(byte: number): void {
    this.reserve(1);
    this.buffer[this.length++] = byte;
  }

  piece(bytes: DataView): void {
    const size = bytes.byteLength;
    this.reserve(size);
    copyBytes(bytes, 0, this.view, this.length, size);
    this.length += size;
  }

  /** Appends a copy of the output from `from` to `to`. */
  repeat(from: number, to: number): void {
    const size = to - from;
    this.reserve(size);
    if (size >= LONG_COPY_BYTES) this.buffer.copyWithin(this.length, from, to);
    else copyBytes(this.view, from, this.view, this.length, size);
    this.length += size;
  }

  /** Writes NaN and the infinities as strings, as protobuf's JSON mapping requires. */
  double(value: number): void {
    if (Object.is(value, -0)) this.text("-0");
    else if (!this.smallInteger(value)) this.text(Number.isFinite(value) ? String(value) : `"${value}"`);
  }

  /** Writes a 64-bit integer as a string, as protobuf's JSON mapping requires. */
  fixed64(input: DataView, at: number): void {
    this.byte(QUOTE);
    const isSmall = input.getUint32(at + 4, true) === 0 && this.smallInteger(input.getUint32(at, true));
    if (!isSmall) this.text(String(input.getBigUint64(at, true)));
    this.byte(QUOTE);
  }

  /** Writes a JSON string from UTF-8 bytes. */
  string(input: Buffer, from: number, to: number): void {
    this.reserve(to - from + 2);
    const { buffer } = this;
    let { length } = this;
    buffer[length++] = QUOTE;
    for (let at = from; at < to; at++) {
      const byte = input[at]!;
      if (byte < 0x20 || byte === QUOTE || byte === BACKSLASH) {
        return this.text(JSON.stringify(input.toString("utf8", from, to)));
      }
      buffer[length++] = byte;
    }
    buffer[length++] = QUOTE;
    this.length = length;
  }
}
