import { setImmediate } from "node:timers/promises";
import { Parser } from "saxen";
import { bufferOf, viewOf } from "../../../bytes/words.js";
import { buffersDropped } from "../../../runtime/v8-tuning.js";
import { stepsOf, type Element } from "./element.js";
import type { Layouts } from "./layouts.js";

export interface XmlDocument {
  readonly root: Element;
  readonly comments: readonly string[];
  /** Of the root's children, as written. No other element of SEMP has any that matter. */
  readonly attributes: ReadonlyMap<Element, Record<string, string>>;
  /** The end of the text, with at least all that follows the root's first child. */
  readonly tail: string;
}

/** Takes the elements at a path out of the tree as each one ends. */
export interface Harvest {
  /** From the root element on. `*` stands for any name. */
  readonly path: string;
  /** The element is valid only during the call. */
  readonly take: (element: Element) => void;
  /** Reads the elements that repeat an earlier one's markup. */
  readonly layouts?: Layouts;
}

export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export class MalformedXml extends Error {}

/** A few milliseconds of work, even before the code is compiled. */
const BYTES_A_TURN = 128 * 1024;
const SLICE_BYTES = 64 * 1024;
const MAX_DEPTH = 100;
/** Elements and comments that are held at once. The largest real reply, a queue with 10,000 consumers, has 150,000. */
const MAX_NODES = 500_000;
/** The parser rereads an unfinished tag, text or comment with each slice, so their length must have a bound. */
const MAX_TOKEN_BYTES = 1024 * 1024;
const NO_CHILDREN: Element[] = [];
/** V8 discards a parser's optimized code with the last parser, and takes 15 ms to compile it again. So one is kept. */
const idleParsers: Parser[] = [];

/** Rejects with `MalformedXml`, or with what `harvest` throws. */
export async function parseXml(xml: Chunks, harvest?: Harvest): Promise<XmlDocument> {
  const builder = new TreeBuilder(harvest);
  for await (const slice of slices(xml, builder.endTag)) builder.write(slice);
  return builder.end();
}

class TreeBuilder {
  /** Of the harvested elements. */
  readonly endTag: string;
  readonly #parser = idleParsers.pop() ?? new Parser();
  readonly #steps: readonly string[];
  readonly #top: Element = { name: "", raw: "", children: NO_CHILDREN, found: undefined };
  readonly #open: Element[] = [];
  readonly #comments: string[] = [];
  readonly #attributes = new Map<Element, Record<string, string>>();
  #current = this.#top;
  #nodes = 0;
  #nodesBeforeObject = 0;
  #bytesSinceTag = 0;
  #tail = "";
  /** The element that was harvested, if its end tag is the last thing that the parser has read. */
  #justTaken: Element | undefined;

  constructor(private readonly harvest: Harvest | undefined) {
    this.#steps = harvest ? stepsOf(harvest.path) : [];
    this.endTag = `</${this.#steps.at(-1) ?? ""}>`;
    this.#parser
      .on("openTag", (name, attributes) => this.#openTag(name, attributes))
      .on("closeTag", () => this.#closeTag())
      .on("text", (text) => void (this.#current.children === NO_CHILDREN && this.#addText(text)))
      .on("cdata", (text) => this.#addText(text.replaceAll("&", "&amp;")))
      .on("comment", (text) => (this.#countNode(), this.#comments.push(text)))
      .on("error", ({ message }) => {
        throw new MalformedXml(message);
      });
  }

  write(slice: Buffer): void {
    const { layouts, take } = this.harvest ?? {};
    if (!layouts) return this.#parse(slice.toString());
    const { endTag } = this;
    const view = viewOf(slice);
    for (let at = 0; at < slice.length;) {
      const between = this.#justTaken !== undefined;
      const element = between && layouts.match(slice, view, at);
      if (element) {
        take!(element);
        at = layouts.end;
        continue;
      }
      const end = slice.indexOf(endTag, at);
      this.#parse(slice.toString("utf8", at, end < 0 ? slice.length : end));
      this.#justTaken = undefined;
      if (end < 0) return;
      this.#parse(endTag);
      if (between && this.#justTaken) layouts.learn(this.#justTaken, slice.subarray(at, end + endTag.length));
      at = end + endTag.length;
    }
  }

  end(): XmlDocument {
    this.#parser.end();
    idleParsers[0] = this.#parser;
    const [root] = this.#top.children;
    if (!root) throw new MalformedXml("it has no element");
    return { root, comments: this.#comments, attributes: this.#attributes, tail: this.#tail };
  }

  #parse(text: string): void {
    if ((this.#bytesSinceTag += text.length) > MAX_TOKEN_BYTES) throw tokenTooLong();
    this.#parser.write(text);
    if (this.#attributes.size > 1 && this.#tail.length < MAX_TOKEN_BYTES) this.#tail += text;
  }

  #addText(text: string): void {
    this.#current.raw = `${this.#current.raw}${text}`;
  }

  #countNode(): void {
    if (++this.#nodes > MAX_NODES) throw new MalformedXml(`it has more than ${MAX_NODES} elements`);
  }

  #openTag(name: string, attributes: () => Record<string, string>): void {
    const parent = this.#current;
    const element = (this.#current = { name, raw: "", children: NO_CHILDREN, found: undefined });
    if (parent.children === NO_CHILDREN) parent.children = [element];
    else parent.children.push(element);
    const depth = this.#open.push(parent);
    if (depth === 2) this.#attributes.set(element, attributes());
    if (depth > MAX_DEPTH) throw new MalformedXml(`elements nest more than ${MAX_DEPTH} deep`);
    if (depth === this.#steps.length) this.#nodesBeforeObject = this.#nodes - this.#comments.length;
    this.#countNode();
    this.#bytesSinceTag = 0;
  }

  #closeTag(): void {
    const open = this.#open;
    const taken = open.length === this.#steps.length && isAt(this.#steps, [...open.slice(1), this.#current]);
    this.#current = open.pop()!;
    if (!taken) return;
    this.#nodes = this.#nodesBeforeObject + this.#comments.length;
    this.harvest!.take((this.#justTaken = this.#current.children.pop()!));
  }
}

/**
 * Pieces that end with a tag, and with `endTag` where they can. They split no character, and the parser is a third faster
 * with nothing to carry over.
 */
async function* slices(chunks: Chunks, endTag: string): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  let bytesThisTurn = 0;
  for await (const chunk of chunks) {
    for (let from = 0; from < chunk.length; from += SLICE_BYTES) {
      const bytes = bufferOf(chunk.subarray(from, from + SLICE_BYTES));
      const firstEnd = bytes.indexOf(endTag);
      const [mark, first] = firstEnd >= 0 ? [endTag, firstEnd] : [">", bytes.indexOf(">")];
      if (first >= 0) {
        const last = bytes.lastIndexOf(mark) + mark.length;
        yield Buffer.concat([rest, bytes.subarray(0, first + mark.length)]);
        yield bytes.subarray(first + mark.length, last);
        // A copy, since the chunk may be borrowed.
        rest = Buffer.from(bytes.subarray(last));
      } else rest = Buffer.concat([rest, bytes]);
      if (rest.length > MAX_TOKEN_BYTES) throw tokenTooLong();
      // Shared memory is a worker's, which holds up nothing and drops no buffer.
      if (chunk.buffer instanceof SharedArrayBuffer) continue;
      buffersDropped(bytes.length);
      if ((bytesThisTurn += bytes.length) < BYTES_A_TURN) continue;
      bytesThisTurn = 0;
      await setImmediate();
    }
  }
  yield rest;
}

function tokenTooLong(): MalformedXml {
  return new MalformedXml("more than 1 MiB passes without an element");
}

function isAt(steps: readonly string[], elements: readonly Element[]): boolean {
  return steps.every((step, index) => step === "*" || step === elements[index]!.name);
}
