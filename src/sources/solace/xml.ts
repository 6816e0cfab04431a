/** XML as a tree of elements, and values out of it. A string from a tree keeps its slice of the reply in memory. */
import { setImmediate } from "node:timers/promises";
import { Parser } from "saxen";
import { buffersDropped } from "../../runtime/v8-tuning.js";

export interface Element {
  readonly name: string;
  /** As written. Read it with `textOf`. */
  raw: string;
  children: Element[];
}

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
  readonly take: (element: Element) => void;
}

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export class MalformedXml extends Error {}

/** A few milliseconds of work. */
const BYTES_A_TURN = 256 * 1024;
const SLICE_BYTES = 64 * 1024;
const MAX_DEPTH = 100;
/** The parser rereads an unfinished tag, text or comment with each slice, so their length must have a bound. */
const MAX_TOKEN_BYTES = 1024 * 1024;
const END_OF_TAG = 0x3e;
const NO_CHILDREN: Element[] = [];
const NUMBER = /^\s*-?\d+(?:\.\d*)?(?:e[-+]?\d\d?)?%?\s*$/i;
const ENTITIES: Readonly<Record<string, string>> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

/**
 * Rejects with `MalformedXml`, or with what `harvest` throws. Harvesting halves the cost of a listing, because its
 * elements are garbage before the collector has had to move them.
 */
export async function parseXml(xml: Chunks, harvest?: Harvest): Promise<XmlDocument> {
  const steps = harvest ? stepsOf(harvest.path) : [];
  const top: Element = { name: "", raw: "", children: NO_CHILDREN };
  const open: Element[] = [];
  const comments: string[] = [];
  const attributes = new Map<Element, Record<string, string>>();
  let current = top;
  let bytesSinceTag = 0;
  let tail = "";

  const parser = new Parser();
  parser.on("openTag", (name, read) => {
    const element = { name, raw: "", children: NO_CHILDREN };
    if (current.children === NO_CHILDREN) current.children = [element];
    else current.children.push(element);
    if (open.push(current) === 2) attributes.set(element, read());
    if (open.length > MAX_DEPTH) throw new MalformedXml(`elements nest more than ${MAX_DEPTH} deep`);
    current = element;
    bytesSinceTag = 0;
  });
  parser.on("closeTag", () => {
    const element = current;
    const taken = open.length === steps.length && isAt(steps, [...open.slice(1), element]);
    current = open.pop()!;
    if (taken) harvest!.take(current.children.pop()!);
  });
  parser.on("text", (text) => {
    if (current.children === NO_CHILDREN) current.raw += text;
  });
  parser.on("cdata", (text) => void (current.raw += text.replaceAll("&", "&amp;")));
  parser.on("comment", (text) => void comments.push(text));
  parser.on("error", ({ message }) => {
    throw new MalformedXml(message);
  });

  for await (const slice of slices(xml)) {
    if ((bytesSinceTag += slice.length) > MAX_TOKEN_BYTES) throw tokenTooLong();
    const text = slice.toString();
    parser.write(text);
    if (attributes.size > 1) tail += text;
  }
  parser.end();
  const [root] = top.children;
  if (!root) throw new MalformedXml("it has no element");
  return { root, comments, attributes, tail };
}

/** Pieces that end with a tag. They split no character, and the parser is a third faster with nothing to carry over. */
async function* slices(chunks: Chunks): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  let bytesThisTurn = 0;
  for await (const chunk of chunks) {
    for (let from = 0; from < chunk.length; from += SLICE_BYTES) {
      const bytes = Buffer.from(chunk.buffer, chunk.byteOffset + from, Math.min(SLICE_BYTES, chunk.length - from));
      const first = bytes.indexOf(END_OF_TAG) + 1;
      const last = bytes.lastIndexOf(END_OF_TAG) + 1;
      if (last > 0) {
        yield Buffer.concat([rest, bytes.subarray(0, first)]);
        yield bytes.subarray(first, last);
      }
      rest = last > 0 ? bytes.subarray(last) : Buffer.concat([rest, bytes]);
      if (rest.length > MAX_TOKEN_BYTES) throw tokenTooLong();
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

/** Expands the five standard entities and character references, once. Any other entity stays as it is written. */
export function unescapeXml(raw: string): string {
  if (!raw.includes("&")) return raw;
  return raw.replace(/&(?:(amp|lt|gt|quot|apos)|#(\d+|x[\da-fA-F]+));/g, (_, name?: string, digits?: string) => {
    if (name !== undefined) return ENTITIES[name]!;
    const point = Number(`0${digits}`);
    return point <= 0x10ffff ? String.fromCodePoint(point).toWellFormed() : "\uFFFD";
  });
}

export function escapeXml(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Paths are constants, so this stays small. */
const stepsByPath = new Map<string, string[]>();

function stepsOf(path: string): string[] {
  let steps = stepsByPath.get(path);
  if (!steps) stepsByPath.set(path, (steps = path.split("/")));
  return steps;
}

function childOf({ children }: Element, name: string): Element | undefined {
  for (const child of children) if (child.name === name) return child;
  return undefined;
}

/** Follows the first element of each name. */
export function find(from: Element | undefined, path: string): Element | undefined {
  let element = from;
  for (const step of stepsOf(path)) element &&= childOf(element, step);
  return element;
}

/** Every element at a path, in which `*` stands for any name. */
export function findAll(from: Element | undefined, path: string): Element[] {
  let found = from ? [from] : [];
  for (const step of stepsOf(path)) {
    const next = [];
    for (const { children } of found) {
      for (const child of children) if (child.name === step || step === "*") next.push(child);
    }
    found = next;
  }
  return found;
}

/** The exact text, which is what a name needs: a queue may be called `-` or `007`. */
export function textOf(from: Element | undefined, path: string): string | undefined {
  const element = find(from, path);
  return element && unescapeXml(element.raw);
}

/** A state, or `undefined` for SEMP's ways to say that there is none. */
export function wordOf(from: Element | undefined, path: string): string | undefined {
  const word = textOf(from, path)?.trim();
  return word === "" || word === "-" || word === "N/A" ? undefined : word;
}

/** `undefined` for anything but a number or a percentage: `-`, `N/A` and an empty element are never 0. */
export function numberOf(from: Element | undefined, path: string): number | undefined {
  const raw = find(from, path)?.raw;
  if (raw === "0") return 0;
  return raw !== undefined && NUMBER.test(raw) ? parseFloat(raw) : undefined;
}
