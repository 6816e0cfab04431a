/** XML as a tree of elements, and values out of it. A string from a tree keeps its slice of the reply in memory. */

export interface Element {
  readonly name: string;
  /** As written, or the whole number that is written so. Read it with `textOf`. */
  raw: string | number;
  children: Element[];
  /** What `find` has found, on a tree that is used again and again. */
  found: Map<string, Element | null> | undefined;
}

/** Keys become elements, and arrays repeat them. */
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

/** Paths are constants, so this stays small. */
const stepsByPath = new Map<string, string[]>();

export function stepsOf(path: string): string[] {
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
  const known = from?.found?.get(path);
  if (known !== undefined) return known ?? undefined;
  let element = from;
  for (const step of stepsOf(path)) element &&= childOf(element, step);
  from?.found?.set(path, element ?? null);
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
  return element && unescapeXml(String(element.raw));
}

/** A state, or `undefined` for SEMP's ways to say that there is none. */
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
