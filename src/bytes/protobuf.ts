import { ByteWriter } from "./byte-writer.js";

export const VARINT = 0;
export const FIXED64 = 1;
export const DELIMITED = 2;
export const FIXED32 = 5;

const LONG_LENGTH_BYTES = 4;

/** The one-byte tag of a field numbered below 16. */
export function tag(field: number, wireType: number): number {
  return (field << 3) | wireType;
}

export function writeVarint(view: DataView, at: number, value: number): number {
  for (; value >= 0x80; value >>>= 7) view.setUint8(at++, value | 0x80);
  view.setUint8(at, value);
  return at + 1;
}

/** The length of a varint below 2^32. */
export function varintBytes(value: number): number {
  return value < 0x80 ? 1 : Math.floor((31 - Math.clz32(value)) / 7) + 1;
}

/** Zigzag-encodes a signed number, as protobuf does for `sint32` and `sint64`. The result is exact up to 2^52. */
export function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

export function unzigzag(value: number): number {
  return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
}

/** All 64 bits of a varint, for the few values that a double cannot hold. */
export function bigVarint(bytes: Uint8Array): bigint {
  return bytes.reduceRight((sum, byte) => (sum << 7n) | BigInt(byte & 0x7f), 0n);
}

export function nanoseconds(timeMs: number): bigint {
  const whole = Math.floor(timeMs);
  return BigInt(whole) * 1_000_000n + BigInt(Math.round((timeMs - whole) * 1000) * 1000);
}

export class ProtobufWriter extends ByteWriter {
  varint(value: number): void {
    this.reserve(5);
    this.length = writeVarint(this.view, this.length, value);
  }

  uint32(field: number, value: number): void {
    this.varint(tag(field, VARINT));
    this.varint(value);
  }

  /** Writes a whole number up to 2^53. A negative number, such as a time before 1970, is written as zero. */
  longVarint(value: number): void {
    this.reserve(10);
    let rest = Math.max(0, Math.round(value));
    for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) this.buffer[this.length++] = (rest % 0x80) | 0x80;
    this.buffer[this.length++] = rest;
  }

  uint64(field: number, value: number): void {
    this.varint(tag(field, VARINT));
    this.longVarint(value);
  }

  fixed64(field: number, value: bigint): void {
    this.varint(tag(field, FIXED64));
    this.reserve(8);
    this.length = this.buffer.writeBigUInt64LE(BigInt.asUintN(64, value), this.length);
  }

  double(field: number, value: number): void {
    this.varint(tag(field, FIXED64));
    this.reserve(8);
    this.length = this.buffer.writeDoubleLE(value, this.length);
  }

  bytes(field: number, bytes: Uint8Array): void {
    this.varint(tag(field, DELIMITED));
    this.varint(bytes.length);
    this.raw(bytes);
  }

  string(field: number, text: string): void {
    const start = this.begin(field);
    this.text(text);
    this.end(start);
  }

  /** Opens a nested message. Pass the result to `end`. */
  begin(field: number): number {
    this.varint(tag(field, DELIMITED));
    this.reserve(1);
    return ++this.length;
  }

  end(start: number): void {
    const size = this.length - start;
    if (size >= 0x80) {
      const extra = varintBytes(size) - 1;
      this.reserve(extra);
      this.buffer.copyWithin(start + extra, start, this.length);
      this.length += extra;
    }
    writeVarint(this.view, start - 1, size);
  }

  /** Opens a message of up to 256 MiB whose length is a padded varint, so that closing it moves no bytes. */
  beginLong(field: number): number {
    this.varint(tag(field, DELIMITED));
    this.reserve(LONG_LENGTH_BYTES);
    return (this.length += LONG_LENGTH_BYTES);
  }

  endLong(start: number): void {
    const size = this.length - start;
    const padded = 0x808080 | (size & 0x7f) | ((size & 0x3f80) << 1) | ((size & 0x1fc000) << 2) | ((size >>> 21) << 24);
    this.view.setUint32(start - LONG_LENGTH_BYTES, padded, true);
  }
}

/**
 * Walks the fields of one message, and throws a RangeError where the bytes are not protobuf. After `next`, the field's
 * payload is `buffer` from `from` to `to`.
 */
export class ProtobufReader {
  field = 0;
  wireType = 0;
  from = 0;
  /** The value of a varint field, exact up to 2^53. */
  value = 0;

  constructor(
    readonly buffer: Buffer,
    public to = 0,
    public end = buffer.length,
  ) {}

  get isDone(): boolean {
    return this.to >= this.end;
  }

  next(): boolean {
    if (this.to >= this.end) return false;
    const key = this.#keyOrLength();
    const wireType = (this.wireType = key & 7);
    this.field = key >>> 3;
    const size = wireType === DELIMITED ? this.#keyOrLength() : wireType === FIXED64 ? 8 : 4;
    this.from = this.to;
    if (wireType === VARINT) this.value = this.varint();
    else if (wireType > DELIMITED && wireType !== FIXED32)
      throw new RangeError(`a field has the wire type ${wireType}`);
    else if (size > this.end - this.to) throw new RangeError("a field runs past the end of its message");
    else this.to += size;
    if (key < 8) throw new RangeError("a field has the number 0");
    return true;
  }

  message(): ProtobufReader {
    return new ProtobufReader(this.buffer, this.from, this.to);
  }

  payload(): Buffer {
    return this.buffer.subarray(this.from, this.to);
  }

  string(): string {
    return this.buffer.toString("utf8", this.from, this.to);
  }

  /** Reads a bare varint, such as an item of a packed list. */
  varint(): number {
    let value = 0;
    for (let scale = 1; this.to < this.end && scale < 2 ** 70; scale *= 0x80) {
      const byte = this.buffer[this.to++]!;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw new RangeError("a number does not end");
  }

  #keyOrLength(): number {
    const { to } = this;
    if (to < this.end && this.buffer[to]! < 0x80) {
      this.to = to + 1;
      return this.buffer[to]!;
    }
    const value = this.varint();
    if (this.to - to > 5 || value >= 2 ** 31) throw new RangeError("a field's number or length is too large");
    return value | 0;
  }
}

/** Reads the fields of protobuf that is known to be valid. It checks nothing, and so suits the loops over points. */
export class FieldCursor {
  /** The field's number and wire type, as `tag` combines them. */
  key = 0;
  /** The offset at which the field's payload starts. */
  from = 0;
  /** The low 32 bits of the latest varint. */
  value = 0;

  constructor(public view: DataView) {}

  /** Reads the field at `at`, and returns where it ends. */
  read(at: number): number {
    const from = (this.from = this.varint(at));
    const wireType = (this.key = this.value) & 7;
    if (wireType === DELIMITED) return (this.from = this.varint(from)) + this.value;
    return wireType === VARINT ? this.varint(from) : from + (wireType === FIXED64 ? 8 : 4);
  }

  /** Reads the varint at `from` into `value`, and returns where it ends. */
  varint(from: number): number {
    const { view } = this;
    let at = from;
    let byte = view.getUint8(at++);
    let value = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) {
      byte = view.getUint8(at++);
      if (shift < 32) value |= (byte & 0x7f) << shift;
    }
    this.value = value;
    return at;
  }
}
