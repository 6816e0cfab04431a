/**
 * A tree of XML elements, and functions that read values from it. A string taken from a tree keeps part of the reply in
 * memory.
 */

export interface Element {
  readonly name: string;
  /**
   * The element's text with its entities still escaped, or a number if the text is a plain integer. Read it with
   * `textOf`.
   */
  raw: string | number;
  children: Element[];
  /** A cache of the results of `find`, on a tree that is reused for many objects. */
  found: Map<string, Element | null> | undefined;
}

/**
 * A plain object that `elementOf` converts to elements. Each key becomes an element, and an array repeats that element.
 */
export interface Tree {
  readonly [name: string]: string | number | boolean | undefined | Tree | readonly Tree[];
}

const NUMBER = /^\s*-?\d+(?:\.\d*)?(?:e[-+]?\d\d?)?%?\s*$/i;
const ENTITIES: Readonly<Record<string, string>> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

export function elementOf(content: NonNullable<Tree[string]>, name = ""): Element {
  if (typeof content !== "object") return { name, raw: escapeXml(String(content)), children: [], found: undefined };
  const children = Object.entries(content as Tree).flatMap(([key, value]) =>
    [value ?? []].flat().map((one) => elementOf(one, key)),
  );
  return { name, raw: "", children, found: undefined };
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

/** A cache of split paths. Paths are constants in the source, so it stays small. */
const segmentsByPath = new Map<string, string[]>();

export function segmentsOf(path: string): string[] {
  let segments = segmentsByPath.get(path);
  if (!segments) segmentsByPath.set(path, (segments = path.split("/")));
  return segments;
}

function childOf({ children }: Element, name: string): Element | undefined {
  for (const child of children) if (child.name === name) return child;
  return undefined;
}

/** The element at a path, taking the first child of each name. */
export function find(from: Element | undefined, path: string): Element | undefined {
  const known = from?.found?.get(path);
  if (known !== undefined) return known ?? undefined;
  let element = from;
  for (const segment of segmentsOf(path)) element &&= childOf(element, segment);
  from?.found?.set(path, element ?? null);
  return element;
}

/** Every element at a path, in which `*` stands for any name. */
export function findAll(from: Element | undefined, path: string): Element[] {
  let found = from ? [from] : [];
  for (const segment of segmentsOf(path)) {
    const next = [];
    for (const { children } of found) {
      for (const child of children) if (child.name === segment || segment === "*") next.push(child);
    }
    found = next;
  }
  return found;
}

/** The exact text of an element. Use it for names, since a queue may be called `-` or `007`. */
export function textOf(from: Element | undefined, path: string): string | undefined {
  const element = find(from, path);
  return element && unescapeXml(String(element.raw));
}

/** The trimmed text of an element, or `undefined` if it is empty, `-` or `N/A`, which SEMP uses for no value. */
export function wordOf(from: Element | undefined, path: string): string | undefined {
  const word = textOf(from, path)?.trim();
  return word === "" || word === "-" || word === "N/A" ? undefined : word;
}

/** `undefined` for anything but a number or a percentage: `-`, `N/A` and an empty element are never 0. */
export function numberOf(from: Element | undefined, path: string): number | undefined {
  const raw = find(from, path)?.raw;
  if (typeof raw !== "string") return raw;
  return NUMBER.test(raw) ? parseFloat(raw) : undefined;
}
