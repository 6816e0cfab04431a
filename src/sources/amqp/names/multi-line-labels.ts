/**
 * A broker that does not escape label values prints a name that contains a line feed on several lines, and the later
 * lines can look like samples or headers. Once such a name is known, its line feeds are replaced before parsing, so
 * that the parser sees one sample.
 */
import { forEachChunkAsync } from "../../../runtime/slices.js";
import { HIDDEN_LINE_FEED } from "./label-text.js";

const LF = 0x0a;
const CLOSING = '"} ';
/** The brokers limit a name to 255 bytes, and a sample has at most five names. */
const MAX_TEXT_BYTES = 2048;
/**
 * The most label strings with line feeds that are tracked, because each costs a search through every scrape. The
 * samples of any further ones are skipped.
 */
const MAX_TEXTS = 100;
const CHUNK_BYTES = 1 << 19;
const LABELLED_SAMPLE = /^[a-zA-Z_:][\w:]*\{/;

interface MultiLineText {
  /** The labels as they are printed, without the braces. */
  readonly text: string;
  readonly bytes: Buffer;
  readonly hidden: string;
}

/**
 * Tracks the label strings that contain line feeds in the scrapes of one URL. A string is forgotten when a scrape no
 * longer has it.
 */
export class MultiLineLabels {
  /** The label strings that contain line feeds. The longest comes first, because it may contain a shorter one. */
  #known: MultiLineText[] = [];

  /** Starts tracking these label strings, and returns whether any of them was new. */
  add(texts: Iterable<string>): boolean {
    const before = this.#known.length;
    for (const text of texts) {
      if (this.#known.length >= MAX_TEXTS || this.#known.some((known) => known.text === text)) continue;
      const hidden = text.replaceAll("\n", String.fromCharCode(HIDDEN_LINE_FEED));
      this.#known.push({ text, bytes: Buffer.from(text), hidden });
    }
    this.#known.sort((a, b) => b.bytes.length - a.bytes.length);
    return this.#known.length > before;
  }

  reveal(labelText: string): string {
    return this.#known.reduce((text, known) => text.replace(known.hidden, () => known.text), labelText);
  }

  /** Streams a scrape's body, replacing the line feeds inside known label strings with a placeholder byte. */
  async *hide(body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncIterable<Uint8Array> {
    const texts = this.#known;
    if (texts.length === 0) {
      yield* body;
      return;
    }
    const seen = new Set<MultiLineText>();
    const hideBefore = (bytes: Buffer, end: number): Buffer => {
      for (const known of texts) {
        for (let at = bytes.indexOf(known.bytes); at >= 0 && at < end; at = bytes.indexOf(known.bytes, at + 1)) {
          bytes.write(known.hidden, at);
          seen.add(known);
        }
      }
      return bytes.subarray(0, end);
    };
    // A name that starts in the last bytes of a chunk may end in the next.
    let held = Buffer.alloc(0);
    for await (const chunk of body) {
      const bytes = Buffer.concat([held, chunk]);
      const ready = hideBefore(bytes, Math.max(0, bytes.length - texts[0]!.bytes.length));
      held = bytes.subarray(ready.length);
      yield ready;
    }
    yield hideBefore(held, held.length);
    this.#known = texts.filter((known) => seen.has(known));
  }
}

/**
 * Finds the multi-line label texts in a complete reply. A name is printed identically under each metric, but the line
 * that really follows it differs between metrics. So if the text after two metric names is identical through a line
 * feed and up to a later `"}`, all of that text is one set of labels.
 */
export async function findMultiLineLabels(reply: Buffer): Promise<Set<string>> {
  // A sample may continue over a line feed only if the next line is not another sample of the same metric.
  const openings = new Set<string>();
  await eachSample(reply, (name, labels, _, end) => {
    if (reply.toString("latin1", end + 1, end + 2 + name.length) !== `${name}{`) openings.add(labels);
  });
  const places: { name: string; text: Buffer }[] = [];
  await eachSample(reply, (name, labels, brace) => {
    if (openings.has(labels)) places.push({ name, text: reply.subarray(brace + 1, brace + MAX_TEXT_BYTES) });
  });
  places.sort((a, b) => a.text.compare(b.text));

  const texts = new Set<string>();
  places.forEach(({ name, text }, index) => {
    const next = places[index + 1];
    if (!next || next.name === name) return;
    let shared = 0;
    while (shared < text.length && text[shared] === next.text[shared]) shared++;
    const labels = text.subarray(0, text.subarray(0, shared).lastIndexOf(CLOSING) + 1);
    if (labels.includes(LF)) texts.add(labels.toString());
  });
  return texts;
}

/** Calls `visit` for each line that starts like a sample with labels. `rest` is the line from its opening brace on. */
function eachSample(
  reply: Buffer,
  visit: (name: string, rest: string, brace: number, end: number) => void,
): Promise<void> {
  let start = 0;
  return forEachChunkAsync(reply.length, CHUNK_BYTES, (_, to) => {
    for (let end; start < to && (end = reply.indexOf(LF, start)) >= 0; start = end + 1) {
      const line = reply.toString("latin1", start, Math.min(end, start + MAX_TEXT_BYTES));
      const brace = (LABELLED_SAMPLE.exec(line)?.[0].length ?? 0) - 1;
      if (brace > 0) visit(line.slice(0, brace), line.slice(brace), start + brace, end);
    }
  });
}
