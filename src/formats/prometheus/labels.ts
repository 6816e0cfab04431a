import type { Labels } from "../../model/metric.js";

const KEY = /[a-zA-Z_]\w*/y;
const TAB = 0x09;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const EQUALS = 0x3d;
const BACKSLASH = 0x5c;
const OPEN = 0x7b;
const CLOSE = 0x7d;

/** Decodes the escapes for a backslash, a quote and a line feed. As in Prometheus, any other backslash is kept. */
export function unescape(text: string): string {
  return text.includes("\\")
    ? text.replace(/\\([\\"n])/g, (_, escaped: string) => (escaped === "n" ? "\n" : escaped))
    : text;
}

export function escape(text: string): string {
  return text.replace(/[\\"\n]/g, (special) => (special === "\n" ? "\\n" : `\\${special}`));
}

/** Reads label text such as `{a="1",b="2"}` as the format defines it; `undefined` if it is malformed. */
export function parseLabels(text: string): Labels | undefined {
  if (text === "") return {};
  const labels: Record<string, string> = {};
  let at = skipBlanks(text, 0);
  // After a quoted name, the text starts with a comma or the closing brace.
  for (let before = OPEN; text.charCodeAt(at) !== CLOSE; before = COMMA) {
    if (text.charCodeAt(at) !== before && text.charCodeAt(at) !== COMMA) return undefined;
    at = skipBlanks(text, at + 1);
    if (text.charCodeAt(at) === CLOSE) break;

    const isQuoted = text.charCodeAt(at) === QUOTE;
    KEY.lastIndex = at;
    const keyEnd = isQuoted ? quotedEnd(text, at) : KEY.test(text) ? KEY.lastIndex : -1;
    if (keyEnd < 0) return undefined;
    const key = isQuoted ? unescape(text.slice(at + 1, keyEnd - 1)) : text.slice(at, keyEnd);
    at = skipBlanks(text, keyEnd);
    if (text.charCodeAt(at) !== EQUALS || key === "" || key === "__name__" || Object.hasOwn(labels, key))
      return undefined;

    at = skipBlanks(text, at + 1);
    const valueEnd = text.charCodeAt(at) === QUOTE ? quotedEnd(text, at) : -1;
    if (valueEnd < 0) return undefined;
    const value = unescape(text.slice(at + 1, valueEnd - 1));
    if (key === "__proto__") Object.defineProperty(labels, key, { value, enumerable: true });
    else labels[key] = value;
    at = skipBlanks(text, valueEnd);
  }
  return at === text.length - 1 ? labels : undefined;
}

/** Like `parseLabels`, but leaves out empty labels, because Prometheus treats `m{a=""}` as the series `m`. */
export function parseSetLabels(text: string): Labels | undefined {
  const labels = parseLabels(text);
  return labels && text.includes('""')
    ? Object.fromEntries(Object.entries(labels).filter(([, value]) => value))
    : labels;
}

function skipBlanks(text: string, from: number): number {
  let at = from;
  while (text.charCodeAt(at) === SPACE || text.charCodeAt(at) === TAB) at++;
  return at;
}

/** The position after the closing quote of the string that starts at `opening`, or -1 if the string is not closed. */
function quotedEnd(text: string, opening: number): number {
  for (let quote = opening; (quote = text.indexOf('"', quote + 1)) >= 0;) {
    let escapes = 0;
    while (text.charCodeAt(quote - 1 - escapes) === BACKSLASH) escapes++;
    if (escapes % 2 === 0) return quote + 1;
  }
  return -1;
}

/** Decodes a metric name from the scanner, which is either bare or quoted with its opening brace, as in `{"a.b"`. */
export function parseName(text: string): string {
  return text.startsWith("{") ? unescape(text.slice(text.indexOf('"') + 1, -1)) : text;
}
