import { bufferOf } from "../../bytes/words.js";

export const NOT_A_NUMBER = -1;

const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
const EXACT_DIGITS = 15;
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(?:inity)?$/i;

/** A sample value as Prometheus writes it. `Number()` alone would take `0x10` and the empty string, and refuse `+Inf`. */
export function parseNumber(text: string): number | undefined {
  if (DECIMAL.test(text)) return Number(text);
  if (INFINITY.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  return text.toLowerCase() === "nan" ? NaN : undefined;
}

/**
 * Reads the number at `from` into `values[index]`, and returns where it ends, or `NOT_A_NUMBER`. A line feed must
 * follow somewhere in the text. The fast path divides an integer of up to 15 digits by a power of ten. Both are exact
 * doubles, so the quotient is correctly rounded.
 */
export function readNumber(text: Uint8Array, from: number, values: Float64Array, index: number): number {
  let at = from;
  let mantissa = 0;
  let digit = text[at]! - 0x30;
  for (; digit >>> 0 < 10; digit = text[++at]! - 0x30) mantissa = mantissa * 10 + digit;
  let digits = at - from;
  if (text[at] === 0x2e && digits > 0) {
    const point = at++;
    for (; (digit = text[at]! - 0x30) >>> 0 < 10; at++) mantissa = mantissa * 10 + digit;
    digits += at - point - 1;
    if (digits <= EXACT_DIGITS) mantissa /= POWERS_OF_TEN[at - point - 1]!;
  }
  if (text[at]! > 0x20 || digits === 0 || digits > EXACT_DIGITS) return readRareNumber(text, from, values, index);
  values[index] = mantissa;
  return at;
}

function readRareNumber(text: Uint8Array, from: number, values: Float64Array, index: number): number {
  let end = from;
  while (text[end]! > 0x20) end++;
  // RabbitMQ prints NaN for every queue without a head timestamp.
  const isNaN = end - from === 3 && text[from] === 0x4e && text[from + 1] === 0x61 && text[from + 2] === 0x4e;
  const value = isNaN ? NaN : parseNumber(bufferOf(text).toString("latin1", from, end));
  if (value === undefined) return NOT_A_NUMBER;
  values[index] = value;
  return end;
}
