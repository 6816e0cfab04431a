/**
 * Compares, copies and hashes short byte ranges eight bytes at a time. Below a few hundred bytes this is faster than a
 * call into Buffer's native code. The eight bytes are read as a double. Where that double is NaN, whose bits V8 may
 * change, or zero, which equals minus zero, the bytes are handled one by one.
 */

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function bufferOf(bytes: ArrayBufferView): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function sameBytes(a: DataView, aFrom: number, b: DataView, bFrom: number, length: number): boolean {
  if (length < 16) return sameEachByte(a, aFrom, b, bFrom, length);
  for (let i = 0, last = length - 16; ; i = Math.min((i + 16) | 0, last)) {
    const aAt = (aFrom + i) | 0;
    const bAt = (bFrom + i) | 0;
    const low = a.getFloat64(aAt, true);
    const high = a.getFloat64((aAt + 8) | 0, true);
    const equal = low === b.getFloat64(bAt, true) && high === b.getFloat64((bAt + 8) | 0, true);
    if (!(equal && low !== 0 && high !== 0) && !sameEachByte(a, aAt, b, bAt, 16)) return false;
    if (i === last) return true;
  }
}

function sameEachByte(a: DataView, aFrom: number, b: DataView, bFrom: number, length: number): boolean {
  for (let i = 0; i < length; i++) if (a.getUint8(aFrom + i) !== b.getUint8(bFrom + i)) return false;
  return true;
}

export function copyBytes(source: DataView, from: number, target: DataView, at: number, length: number): void {
  if (length < 8) return copyEachByte(source, from, target, at, length);
  for (let i = 0, last = length - 8; ; i = i + 8 < last ? i + 8 : last) {
    const word = source.getFloat64(from + i, true);
    if (Number.isNaN(word)) copyEachByte(source, from + i, target, at + i, 8);
    else target.setFloat64(at + i, word, true);
    if (i === last) return;
  }
}

function copyEachByte(source: DataView, from: number, target: DataView, at: number, length: number): void {
  for (let i = 0; i < length; i++) target.setUint8(at + i, source.getUint8(from + i));
}

/** Copies the first `length` bytes of `source`. `fill` is a plain memcpy, where `set` copies to shared memory bytewise. */
export function copyToShared(source: Uint8Array, target: Buffer, at: number, length: number): void {
  if (length > 0) target.fill(source, at, at + length);
}

export function mix(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x9e3779b1);
  return product ^ (product >>> 15);
}

export function hashBytes(view: DataView, from: number, to: number): number {
  let hash = to - from;
  let at = from;
  for (; at + 4 <= to; at += 4) hash = mix(hash, view.getInt32(at, true));
  for (; at < to; at++) hash = mix(hash, view.getUint8(at));
  return mix(hash, 0);
}
