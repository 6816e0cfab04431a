import { isUtf8 } from "node:buffer";

const REPLACEMENT = "\uFFFD";

/**
 * Decodes UTF-8. A byte that is no part of a character becomes U+FFFD followed by its two hex digits, so that names
 * which differ only in such bytes stay apart.
 */
export function textOf(bytes: Buffer, from = 0, to = bytes.length): string {
  const decoded = bytes.toString("utf8", from, to);
  if (!decoded.includes(REPLACEMENT)) return decoded;
  let text = "";
  let start = from;
  for (let at = from; at < to;) {
    const lead = bytes[at]!;
    const size = lead < 0x80 ? 1 : Math.clz32(~lead << 24);
    if (lead < 0x80 || (at + size <= to && isUtf8(bytes.subarray(at, at + size)))) at += size;
    else {
      text += bytes.toString("utf8", start, at) + REPLACEMENT + lead.toString(16).toUpperCase();
      start = ++at;
    }
  }
  return text + bytes.toString("utf8", start, to);
}
