/**
 * Nearly every object of a listing is an earlier one with other values. So the markup of an element that the XML
 * parser has read becomes a pattern, which reads the next ones several times as fast. What does not match it exactly
 * goes to the parser.
 */
import type { Element } from "./element.js";

interface Layout {
  /** Plain text and runs that stop at the next `<`, so it matches or fails in linear time. */
  readonly pattern: RegExp;
  /** Holds the values of the latest match. */
  readonly element: Element;
  readonly leaves: readonly Element[];
  /** Where the latest match ended. */
  end: number;
}

const MOST_LAYOUTS = 24;
const LONGEST_PATTERN = 24_000;
/** Compiling a pattern costs as much as parsing this many elements, so no more than that share is ever spent on it. */
const MISSES_A_LAYOUT = 20;
const SPACE = "[ \\t\\r\\n]*";

/** The layouts of one listing, the most used first. */
export class Layouts {
  readonly #known: Layout[] = [];
  #misses = 0;

  /** Reads the element that starts at `at`, after any white space. */
  match(text: string, at: number): Layout | undefined {
    const known = this.#known;
    for (let index = 0; index < known.length; index++) {
      const layout = known[index]!;
      const { pattern, leaves } = layout;
      pattern.lastIndex = at;
      const values = pattern.exec(text);
      if (!values) continue;
      for (let leaf = 0; leaf < leaves.length; leaf++) leaves[leaf]!.raw = values[leaf + 1] ?? "";
      layout.end = pattern.lastIndex;
      if (index > 0) [known[index - 1], known[index]] = [layout, known[index - 1]!];
      return layout;
    }
    return undefined;
  }

  /** Takes an element that no layout matched. */
  learn(model: Element): void {
    if (++this.#misses % MISSES_A_LAYOUT !== 0) return;
    const leaves: Element[] = [];
    let source = "";
    const copy = ({ name, children }: Element): Element => {
      // A fresh name, which keeps nothing of the reply in memory.
      const element: Element = { name: structuredClone(name), raw: "", children: [], found: new Map() };
      const tag = name.replaceAll(".", "\\.");
      source += `${SPACE}<${tag}`;
      if (children.length === 0) {
        leaves.push(element);
        source += `(?:>([^<]*)</${tag}>|/>)`;
        return element;
      }
      source += ">";
      for (const child of children) if (source.length <= LONGEST_PATTERN) element.children.push(copy(child));
      source += `${SPACE}</${tag}>`;
      return element;
    };
    const element = copy(model);
    if (source.length > LONGEST_PATTERN) return;
    this.#known.length = Math.min(this.#known.length, MOST_LAYOUTS - 1);
    this.#known.push({ pattern: new RegExp(source, "y"), element, leaves, end: 0 });
  }
}

const byListing = new Map<string, Layouts>();

/** @param listing A constant. All brokers share its layouts, since a match is used before anything else runs. */
export function layoutsOf(listing: string): Layouts {
  let layouts = byListing.get(listing);
  if (!layouts) byListing.set(listing, (layouts = new Layouts()));
  return layouts;
}
