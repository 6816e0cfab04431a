/** Reads label text from brokers that may print values without escaping them. */
import type { Labels } from "../../../model/metric.js";
import { parseLabels } from "../../../formats/prometheus/labels.js";

/** How a broker prints label values. */
export type Quoting = "raw" | "escaped" | "unknown";

/** The labels of a metric in the order in which they are printed, and the text that is printed before each value. */
export interface LabelOrder {
  readonly keys: readonly string[];
  readonly prefixes: readonly string[];
}

const END = '"}';
/**
 * The most interpretations that are collected for one unescaped label string. Two already prove it ambiguous, and the
 * rest are collected so that the management API can confirm the right one.
 */
const MAX_READINGS = 64;

export function labelOrder(separator: string, ...keys: string[]): LabelOrder {
  return { keys, prefixes: keys.map((key, index) => `${index === 0 ? "{" : `"${separator}`}${key}="`) };
}

/**
 * Returns every label set that a broker would print as `text` if it did not escape values. `orders` lists the possible
 * sequences of label names, and only the first sequence that fits is used.
 */
export function rawReadings(text: string, orders: readonly LabelOrder[]): Labels[] {
  const readings: Labels[] = [];
  for (const { keys, prefixes } of orders) {
    if (readings.length > 0 || !text.startsWith(prefixes[0]!) || !text.endsWith(END)) continue;
    const body = text.slice(0, -END.length);
    if (body.length < prefixes[0]!.length) continue;
    const labels: Record<string, string> = {};
    /**
     * Parses the value of label number `index`, which starts at offset `from`, and all later labels. If parsing fails
     * at this offset, it would also fail at every later offset.
     */
    const read = (index: number, from: number): boolean => {
      const lead = prefixes[index + 1];
      if (lead === undefined) return readings.push({ ...labels, [keys[index]!]: body.slice(from) }) > 0;
      let found = false;
      for (
        let at = body.indexOf(lead, from);
        at >= 0 && readings.length < MAX_READINGS;
        at = body.indexOf(lead, at + 1)
      ) {
        labels[keys[index]!] = body.slice(from, at);
        if (!read(index + 1, at + lead.length)) break;
        found = true;
      }
      return found;
    };
    read(0, prefixes[0]!.length);
  }
  return readings;
}

/** The label set that prints as `text` with escaping, if there is one. */
export function escapedReading(text: string): Labels | undefined {
  return /[\n\\]/.test(text.replace(/\\[\\"n]/g, "")) ? undefined : parseLabels(text);
}

/**
 * Whether a label string has no backslash, no line feed and no more quotes than its labels need, so that it can be
 * parsed in only one way.
 */
export function isPlain(text: Uint8Array, orders: readonly LabelOrder[]): boolean {
  let quotes = 0;
  for (let at = 0; at < text.length; at++) {
    const byte = text[at]!;
    if (byte === 0x22) quotes++;
    else if (byte === 0x5c || byte === 0x0a || byte === HIDDEN_LINE_FEED) return false;
  }
  return quotes <= 2 * orders.at(-1)!.keys.length;
}

/** The byte that replaces a line feed within a name, so that the parser reads the whole sample as one line. */
export const HIDDEN_LINE_FEED = 0x1e;
