/**
 * A fast path for long listings, in which nearly every object has the same markup as an earlier one. After the XML
 * parser has read an object, the markup between its values is kept as a template. Later objects are read by comparing
 * bytes with the templates, which allocates only the texts that differ. An object that matches no template exactly goes
 * to the parser.
 */
import { sameBytes, viewOf } from "../../../bytes/words.js";
import type { Element } from "./element.js";

interface Template {
  /** The tree of XML elements that is refilled with the values of each object that matches this template. */
  readonly element: Element;
  /** The elements of that tree that have a value, in document order. */
  readonly leaves: readonly Element[];
}

/** A node in the prefix tree of templates. Templates that begin alike share nodes, so no byte is compared twice. */
interface PrefixNode {
  /** The markup before the next value, or after the last one. */
  readonly markup: DataView;
  readonly length: number;
  readonly next: PrefixNode[];
  /** The template that ends at this node, if any. */
  template?: Template;
}

const MAX_TEMPLATES = 48;
const LONGEST_BYTES = 24_000;
/**
 * Only one in this many objects that match no known markup has its markup remembered as a template. Making a template
 * costs a few times as much as parsing, so this bounds the loss when no two objects are alike.
 */
const MISSES_PER_TEMPLATE = 8;
const START_OF_TAG = 0x3c;
const ZERO = 0x30;
const EXACT_DIGITS = 15;
const LEAF = /<([\w.:-]+)(?:\/>|>([^<]*)<\/\1>)/g;
/**
 * The markup of an object with comments, processing instructions, CDATA or attributes is never made into a template,
 * because `<` and `>` can mean something else in them.
 */
const UNUSUAL = /<[!?]|<[\w.:-]+\s/;
/**
 * The start and end offset of each value in the object being matched. Each value needs more than two bytes of markup,
 * so this array is long enough.
 */
const bounds = new Int32Array(LONGEST_BYTES);

/** The remembered XML markup (templates) of the objects in one kind of SEMP listing, such as `show queue * detail`. */
export class Templates {
  /** The offset at which the latest match ended. */
  end = 0;
  #first: PrefixNode[] = [];
  #count = 0;
  #misses = 0;

  /** Reads the element that starts at `at`, if a template matches it. The result is valid until the next call. */
  match(bytes: Buffer, view: DataView, at: number): Element | undefined {
    const { length } = bytes;
    for (let nodes = this.#first, bound = 0; ;) {
      let index = 0;
      let node = nodes[0];
      while (node && !(at + node.length <= length && sameBytes(view, at, node.markup, 0, node.length)))
        node = nodes[++index];
      if (!node) return undefined;
      at += node.length;
      if (node.template) {
        this.end = at;
        return filled(node.template, bytes);
      }
      bounds[bound++] = at;
      while (at < length && bytes[at] !== START_OF_TAG) at++;
      bounds[bound++] = at;
      nodes = node.next;
    }
  }

  /**
   * Considers making a template from an element that no existing template matched. `bytes` is the XML that the parser
   * read it from.
   */
  learn(model: Element, bytes: Buffer): void {
    if (++this.#misses % MISSES_PER_TEMPLATE !== 0 || bytes.length > LONGEST_BYTES) return;
    const source = bytes.toString("latin1");
    if (!source.trimStart().startsWith(`<${model.name}>`) || UNUSUAL.test(source)) return;
    const childless: Element[] = [];
    const element = blankCopy(model, childless);
    const found = [...source.matchAll(LEAF)];
    if (found.length !== childless.length) return;

    if (this.#count++ === MAX_TEMPLATES) [this.#first, this.#count] = [[], 1];
    let nodes = this.#first;
    let from = 0;
    const leaves = childless.filter((_, leaf) => {
      const { index, 1: name, 2: value } = found[leaf]!;
      if (value === undefined) return false;
      const start = index + `<${name}>`.length;
      nodes = nodeFor(nodes, bytes.subarray(from, start)).next;
      from = start + value.length;
      return true;
    });
    nodeFor(nodes, bytes.subarray(from)).template = { element, leaves };
  }
}

function nodeFor(nodes: PrefixNode[], bytes: Buffer): PrefixNode {
  const { length } = bytes;
  const markup = viewOf(new Uint8Array(bytes));
  const known = nodes.find((node) => node.length === length && sameBytes(markup, 0, node.markup, 0, length));
  return known ?? nodes[nodes.push({ markup, length, next: [], template: undefined }) - 1]!;
}

function blankCopy({ name, children }: Element, childless: Element[]): Element {
  // The name is copied, so that it does not keep the reply in memory.
  const element: Element = { name: Buffer.from(name).toString(), raw: "", children: [], found: undefined };
  if (children.length === 0) childless.push(element);
  else element.found = new Map();
  for (const child of children) element.children.push(blankCopy(child, childless));
  return element;
}

function filled({ element, leaves }: Template, bytes: Buffer): Element {
  for (let index = 0; index < leaves.length; index++) {
    const leaf = leaves[index]!;
    const from = bounds[2 * index]!;
    const to = bounds[2 * index + 1]!;
    const whole = wholeNumberIn(bytes, from, to);
    if (whole >= 0) leaf.raw = whole;
    else if (!equalsBytes(leaf.raw, bytes, from, to)) leaf.raw = bytes.toString("utf8", from, to);
  }
  return element;
}

/**
 * Parses a plain integer without making a string. Returns -1 unless `String` would turn the number back into exactly
 * these bytes.
 */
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

function equalsBytes(text: Element["raw"], bytes: Buffer, from: number, to: number): boolean {
  if (typeof text !== "string" || text.length !== to - from) return false;
  for (let at = text.length - 1; at >= 0; at--) {
    const byte = bytes[from + at]!;
    if (byte !== text.charCodeAt(at) || byte > 0x7f) return false;
  }
  return true;
}

const byListing = new Map<string, Templates>();

/**
 * The templates for a kind of listing. All brokers can share them, since each match is consumed synchronously.
 * @param listing A constant that names the kind of listing.
 */
export function templatesOf(listing: string): Templates {
  let templates = byListing.get(listing);
  if (!templates) byListing.set(listing, (templates = new Templates()));
  return templates;
}
