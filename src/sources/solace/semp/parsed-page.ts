/**
 * Converts a page of a listing into flat arrays of texts and numbers, which a worker can return to the main thread
 * cheaply.
 */
import { tables, type TableName } from "../mapping/tables.js";
import { slotsOf, valuesOf } from "../mapping/values.js";
import { findAll, textOf, type Element } from "../xml/element.js";
import type { Chunks } from "../xml/parse.js";
import { readReply, SempError, type SempProblem } from "./reply.js";
import type { Request } from "./requests.js";

/** The fields to extract from each object. */
export interface FieldSelection {
  readonly table: TableName;
  /** The paths of the texts to keep. */
  readonly texts?: readonly string[];
  /**
   * If this is set, the table applies to each element at `path`, such as each flow of a client, and not to the object
   * itself.
   */
  readonly parts?: { readonly path: string; readonly name: string };
}

export type Texts = (string | undefined)[];

export interface ParsedPage {
  /**
   * For each object on the page: the selected text fields, and then the name of each of its sub-elements, such as a
   * client's flows. `null` stands for the same text as in the object before. Most settings are alike for all queues, so
   * this saves copying them between threads, and lets the queues share one string.
   */
  readonly texts: (Texts[number] | null)[];
  /**
   * For each object on the page: how many sub-elements it has, such as a client's flows, and then the numbers of each.
   * If no sub-elements were selected, the object itself counts as the only one.
   */
  readonly values: Float64Array;
}

export interface Part {
  readonly name: string | undefined;
  readonly values: Float64Array;
}

export class PageBuilder {
  readonly #texts: ParsedPage["texts"] = [];
  readonly #values: number[] = [];
  readonly #lastTexts: Texts = [];

  constructor(private readonly columns: FieldSelection) {}

  add(object: Element): void {
    const { table, texts = [], parts } = this.columns;
    texts.forEach((path, index) => {
      const text = textOf(object, path);
      this.#texts.push(text === this.#lastTexts[index] ? null : (this.#lastTexts[index] = text));
    });
    const elements = parts ? findAll(object, parts.path) : [object];
    this.#values.push(elements.length);
    for (const element of elements) {
      this.#texts.push(parts && textOf(element, parts.name));
      for (const value of valuesOf(tables[table], element)) this.#values.push(value);
    }
  }

  get page(): ParsedPage {
    return { texts: this.#texts, values: new Float64Array(this.#values) };
  }
}

export function forEachObject(
  { texts, values }: ParsedPage,
  columns: FieldSelection,
  visit: (texts: Texts, parts: Part[]) => void,
): void {
  const width = slotsOf(tables[columns.table]).length;
  const own: Texts = (columns.texts ?? []).map(() => undefined);
  for (let text = 0, value = 0; value < values.length;) {
    for (let index = 0; index < own.length; index++, text++) if (texts[text] !== null) own[index] = texts[text]!;
    const parts: Part[] = [];
    for (let left = values[value++]!; left > 0; left--) {
      parts.push({ name: texts[text++] ?? undefined, values: values.subarray(value, (value += width)) });
    }
    visit(own.slice(), parts);
  }
}

export interface ParseTask {
  /** Consecutive pages of one listing, as XML. */
  readonly pages: readonly Chunks[];
  readonly request: Request;
  /** The path of the objects. */
  readonly objects: string;
  readonly columns: FieldSelection;
}

/** The extracted values of each page, and the paging cookie of the last page. */
export type ParseResult = { parsed: ParsedPage[]; cookie: string | undefined } | { problem: SempProblem };

/**
 * The worker task that parses pages. A refusal by the broker is returned and not thrown, because the pool treats an
 * exception as a failed worker.
 */
export async function parsePages({ pages, request, objects, columns }: ParseTask): Promise<ParseResult> {
  const parsed: ParsedPage[] = [];
  let cookie: string | undefined;
  try {
    for (const xml of pages) {
      const writer = new PageBuilder(columns);
      ({ cookie } = await readReply(xml, request, { path: objects, take: (object) => writer.add(object) }));
      parsed.push(writer.page);
    }
    return { parsed, cookie };
  } catch (error) {
    if (error instanceof SempError) return { problem: error.problem };
    throw error;
  }
}
