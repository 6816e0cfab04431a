import { setImmediate } from "node:timers/promises";
import { Parser } from "saxen";
import { bufferOf, viewOf } from "../../../bytes/words.js";
import { buffersDropped } from "../../../runtime/v8-tuning.js";
import { segmentsOf, type Element } from "./element.js";
import type { Templates } from "./templates.js";

export interface XmlDocument {
  readonly root: Element;
  readonly comments: readonly string[];
  /** The attributes of the root's children, still escaped. SEMP has no attributes that matter on other elements. */
  readonly attributes: ReadonlyMap<Element, Record<string, string>>;
  /** The raw text at the end of the document, which includes everything after the root's first child. */
  readonly tail: string;
}

/** Streams the elements at a path to a callback as each one ends, and removes them from the tree. */
export interface ElementStream {
  /** The path, starting with the root element. `*` stands for any name. */
  readonly path: string;
  /** The element is valid only during the call. */
  readonly take: (element: Element) => void;
  /**
   * Remembered markup of earlier elements. An element with the same markup is read by comparing bytes, without the XML
   * parser.
   */
  readonly templates?: Templates;
}

export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export class MalformedXml extends Error {}

/**
 * The event loop gets to run after this many bytes, which take a few milliseconds to parse even before the code is
 * optimized.
 */
const BYTES_PER_YIELD = 128 * 1024;
const CHUNK_BYTES = 64 * 1024;
const MAX_DEPTH = 100;
/**
 * The most elements and comments in memory at once. The largest real reply, a queue with 10,000 consumers, has 150,000.
 */
const MAX_NODES = 500_000;
/**
 * The longest tag, text or comment. The parser rereads an unfinished one with each chunk, so a longer one would take
 * quadratic time.
 */
const MAX_TOKEN_BYTES = 1024 * 1024;
const NO_CHILDREN: Element[] = [];
/**
 * One parser is kept between replies. When the last parser is freed, V8 discards its optimized code, which takes 15 ms
 * to compile again.
 */
const idleParsers: Parser[] = [];

/** Parses a document. Rejects with `MalformedXml`, or with an error that `stream.take` throws. */
export async function parseXml(xml: Chunks, stream?: ElementStream): Promise<XmlDocument> {
  const builder = new TreeBuilder(stream);
  for await (const slice of chunksEndingAtTags(xml, builder.endTag)) builder.write(slice);
  return builder.end();
}

class TreeBuilder {
  /** The end tag of the streamed elements. */
  readonly endTag: string;
  readonly #parser = idleParsers.pop() ?? new Parser();
  readonly #segments: readonly string[];
  readonly #top: Element = { name: "", raw: "", children: NO_CHILDREN, found: undefined };
  readonly #open: Element[] = [];
  readonly #comments: string[] = [];
  readonly #attributes = new Map<Element, Record<string, string>>();
  #current = this.#top;
  #nodes = 0;
  #nodesBeforeObject = 0;
  #bytesSinceTag = 0;
  #tail = "";
  /** The element that was just streamed, if its end tag is the last thing that the parser has read. */
  #justTaken: Element | undefined;

  constructor(private readonly stream: ElementStream | undefined) {
    this.#segments = stream ? segmentsOf(stream.path) : [];
    this.endTag = `</${this.#segments.at(-1) ?? ""}>`;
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
    const { templates, take } = this.stream ?? {};
    if (!templates) return this.#parse(slice.toString());
    const { endTag } = this;
    const view = viewOf(slice);
    for (let at = 0; at < slice.length;) {
      const between = this.#justTaken !== undefined;
      const element = between && templates.match(slice, view, at);
      if (element) {
        take!(element);
        at = templates.end;
        continue;
      }
      const end = slice.indexOf(endTag, at);
      this.#parse(slice.toString("utf8", at, end < 0 ? slice.length : end));
      this.#justTaken = undefined;
      if (end < 0) return;
      this.#parse(endTag);
      if (between && this.#justTaken) templates.learn(this.#justTaken, slice.subarray(at, end + endTag.length));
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
    if (depth === this.#segments.length) this.#nodesBeforeObject = this.#nodes - this.#comments.length;
    this.#countNode();
    this.#bytesSinceTag = 0;
  }

  #closeTag(): void {
    const open = this.#open;
    const taken = open.length === this.#segments.length && isAt(this.#segments, [...open.slice(1), this.#current]);
    this.#current = open.pop()!;
    if (!taken) return;
    this.#nodes = this.#nodesBeforeObject + this.#comments.length;
    this.stream!.take((this.#justTaken = this.#current.children.pop()!));
  }
}

/**
 * Cuts the input into chunks that end with a tag, and with `endTag` where possible. No UTF-8 character is split, and
 * the parser is a third faster when it has no unfinished tag to carry over.
 */
async function* chunksEndingAtTags(chunks: Chunks, endTag: string): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  let bytesSinceYield = 0;
  for await (const chunk of chunks) {
    for (let from = 0; from < chunk.length; from += CHUNK_BYTES) {
      const bytes = bufferOf(chunk.subarray(from, from + CHUNK_BYTES));
      const firstEnd = bytes.indexOf(endTag);
      const [mark, first] = firstEnd >= 0 ? [endTag, firstEnd] : [">", bytes.indexOf(">")];
      if (first >= 0) {
        const last = bytes.lastIndexOf(mark) + mark.length;
        yield Buffer.concat([rest, bytes.subarray(0, first + mark.length)]);
        yield bytes.subarray(first + mark.length, last);
        // The rest is copied, since the chunk's buffer may go back to the pool.
        rest = Buffer.from(bytes.subarray(last));
      } else rest = Buffer.concat([rest, bytes]);
      if (rest.length > MAX_TOKEN_BYTES) throw tokenTooLong();
      // A chunk in shared memory is being parsed on a worker, which need not yield to the event loop or trigger garbage
      // collection.
      if (chunk.buffer instanceof SharedArrayBuffer) continue;
      buffersDropped(bytes.length);
      if ((bytesSinceYield += bytes.length) < BYTES_PER_YIELD) continue;
      bytesSinceYield = 0;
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
