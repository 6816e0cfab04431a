/**
 * Nearly every object of a listing is an earlier one with other values. So the markup between the values of an element
 * that the XML parser has read is kept, and the next ones are read by comparing bytes, which makes no garbage but the
 * texts that differ. What does not match exactly goes to the parser.
 */
import { sameBytes, viewOf } from "../../../bytes/words.js";
import type { Element } from "./element.js";

interface Layout {
  /** Holds the values of the latest match. */
  readonly element: Element;
  /** Its elements that have a value, in order. */
  readonly leaves: readonly Element[];
}

/** Layouts that begin alike share their first steps, so no byte is compared twice. */
interface Step {
  /** All that stands before a value, or after the last. */
  readonly markup: DataView;
  readonly length: number;
  readonly next: Step[];
  /** The layout that ends here. */
  layout?: Layout;
}

const MAX_LAYOUTS = 48;
const LONGEST_BYTES = 24_000;
/** Learning costs a few times what parsing does, which bounds the loss on a listing in which no two objects are alike. */
const MISSES_A_LAYOUT = 8;
const START_OF_TAG = 0x3c;
const ZERO = 0x30;
const EXACT_DIGITS = 15;
const LEAF = /<([\w.:-]+)(?:\/>|>([^<]*)<\/\1>)/g;
/** Comments, instructions, CDATA and attributes, in which `<` or `>` could mean something else. */
const UNUSUAL = /<[!?]|<[\w.:-]+\s/;
/** Where each value of the element being matched starts and ends. A value takes more than two bytes of markup. */
const bounds = new Int32Array(LONGEST_BYTES);

/** The layouts of one listing. */
export class Layouts {
  /** Where the latest match ended. */
  end = 0;
  #first: Step[] = [];
  #count = 0;
  #misses = 0;

  /** Reads the element that starts at `at`. It is valid until the next call. */
  match(bytes: Buffer, view: DataView, at: number): Element | undefined {
    const { length } = bytes;
    for (let steps = this.#first, bound = 0; ;) {
      let index = 0;
      let step = steps[0];
      while (step && !(at + step.length <= length && sameBytes(view, at, step.markup, 0, step.length)))
        step = steps[++index];
      if (!step) return undefined;
      at += step.length;
      if (step.layout) {
        this.end = at;
        return filled(step.layout, bytes);
      }
      bounds[bound++] = at;
      while (at < length && bytes[at] !== START_OF_TAG) at++;
      bounds[bound++] = at;
      steps = step.next;
    }
  }

  /** Takes an element that no layout matched, and the bytes in which the parser found it. */
  learn(model: Element, bytes: Buffer): void {
    if (++this.#misses % MISSES_A_LAYOUT !== 0 || bytes.length > LONGEST_BYTES) return;
    const source = bytes.toString("latin1");
    if (!source.trimStart().startsWith(`<${model.name}>`) || UNUSUAL.test(source)) return;
    const childless: Element[] = [];
    const element = blankCopy(model, childless);
    const found = [...source.matchAll(LEAF)];
    if (found.length !== childless.length) return;

    if (this.#count++ === MAX_LAYOUTS) [this.#first, this.#count] = [[], 1];
    let steps = this.#first;
    let from = 0;
    const leaves = childless.filter((_, leaf) => {
      const { index, 1: name, 2: value } = found[leaf]!;
      if (value === undefined) return false;
      const start = index + `<${name}>`.length;
      steps = stepFor(steps, bytes.subarray(from, start)).next;
      from = start + value.length;
      return true;
    });
    stepFor(steps, bytes.subarray(from)).layout = { element, leaves };
  }
}

function stepFor(steps: Step[], bytes: Buffer): Step {
  const { length } = bytes;
  const markup = viewOf(new Uint8Array(bytes));
  const known = steps.find((step) => step.length === length && sameBytes(markup, 0, step.markup, 0, length));
  return known ?? steps[steps.push({ markup, length, next: [], layout: undefined }) - 1]!;
}

function blankCopy({ name, children }: Element, childless: Element[]): Element {
  // A fresh name, which keeps nothing of the reply in memory.
  const element: Element = { name: Buffer.from(name).toString(), raw: "", children: [], found: undefined };
  if (children.length === 0) childless.push(element);
  else element.found = new Map();
  for (const child of children) element.children.push(blankCopy(child, childless));
  return element;
}

function filled({ element, leaves }: Layout, bytes: Buffer): Element {
  for (let index = 0; index < leaves.length; index++) {
    const leaf = leaves[index]!;
    const from = bounds[2 * index]!;
    const to = bounds[2 * index + 1]!;
    const whole = wholeNumberIn(bytes, from, to);
    if (whole >= 0) leaf.raw = whole;
    else if (!spells(leaf.raw, bytes, from, to)) leaf.raw = bytes.toString("utf8", from, to);
  }
  return element;
}

/** -1 unless the bytes are exactly what `String` makes of a whole number. Most values are, and they need no string. */
function wholeNumberIn(bytes: Buffer, from: number, to: number): number {
  if (from === to || to - from > EXACT_DIGITS || (bytes[from] === ZERO && to - from > 1)) return -1;
  let whole = 0;
  for (let at = from; at < to; at++) {
    const digit = bytes[at]! - ZERO;
    if (digit < 0 || digit > 9) return -1;
    whole = whole * 10 + digit;
  }
  return whole;
}

function spells(text: Element["raw"], bytes: Buffer, from: number, to: number): boolean {
  if (typeof text !== "string" || text.length !== to - from) return false;
  for (let at = text.length - 1; at >= 0; at--) {
    const byte = bytes[from + at]!;
    if (byte !== text.charCodeAt(at) || byte > 0x7f) return false;
  }
  return true;
}

const byListing = new Map<string, Layouts>();

/** @param listing A constant. All brokers share its layouts, since a match is used before anything else runs. */
export function layoutsOf(listing: string): Layouts {
  let layouts = byListing.get(listing);
  if (!layouts) byListing.set(listing, (layouts = new Layouts()));
  return layouts;
}
