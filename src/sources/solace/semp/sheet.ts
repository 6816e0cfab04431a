/** A page of a listing as texts and numbers, which is what a worker can send back cheaply. */
import { tables, type TableName } from "../mapping/tables.js";
import { slotsOf, valuesOf, type Values } from "../mapping/values.js";
import { findAll, textOf, type Element } from "../xml/element.js";
import type { Chunks } from "../xml/parse.js";
import { readReply, SempError, type SempProblem } from "./reply.js";
import type { Request } from "./requests.js";

/** What to read of each object. */
export interface Columns {
  readonly table: TableName;
  /** The paths of the texts to keep. */
  readonly texts?: readonly string[];
  /** The table is for the elements at `path`, such as a client's flows, and not for the object itself. */
  readonly parts?: { readonly path: string; readonly name: string };
}

export interface Sheet {
  /** For each object: its texts, and then the name of each part. */
  readonly texts: (string | undefined)[];
  /** For each object: how many parts it has, and then the values of each. */
  readonly values: Float64Array;
}

export interface Part {
  readonly name: string | undefined;
  readonly values: Values;
}

export class SheetWriter {
  readonly #texts: Sheet["texts"] = [];
  readonly #values: number[] = [];

  constructor(private readonly columns: Columns) {}

  add(object: Element): void {
    const { table, texts = [], parts } = this.columns;
    for (const path of texts) this.#texts.push(textOf(object, path));
    const elements = parts ? findAll(object, parts.path) : [object];
    this.#values.push(elements.length);
    for (const element of elements) {
      this.#texts.push(parts && textOf(element, parts.name));
      for (const value of valuesOf(tables[table], element)) this.#values.push(value);
    }
  }

  get sheet(): Sheet {
    return { texts: this.#texts, values: new Float64Array(this.#values) };
  }
}

export function eachOnSheet(
  { texts, values }: Sheet,
  columns: Columns,
  visit: (texts: Sheet["texts"], parts: Part[]) => void,
): void {
  const width = slotsOf(tables[columns.table]).length;
  for (let text = 0, value = 0; value < values.length;) {
    const own = texts.slice(text, (text += columns.texts?.length ?? 0));
    const parts: Part[] = [];
    for (let left = values[value++]!; left > 0; left--) {
      parts.push({ name: texts[text++], values: values.subarray(value, (value += width)) });
    }
    visit(own, parts);
  }
}

export interface SheetTask {
  /** Replies in a row. */
  readonly pages: readonly Chunks[];
  readonly request: Request;
  /** The path of the objects. */
  readonly objects: string;
  readonly columns: Columns;
}

/** A sheet for each page, and the cookie of the last. */
export type SheetResult = { sheets: Sheet[]; cookie: string | undefined } | { problem: SempProblem };

/** A worker task. The broker's refusal comes back as data, since the pool takes an exception for a dead worker. */
export async function readSheet({ pages, request, objects, columns }: SheetTask): Promise<SheetResult> {
  const sheets: Sheet[] = [];
  let cookie: string | undefined;
  try {
    for (const xml of pages) {
      const writer = new SheetWriter(columns);
      ({ cookie } = await readReply(xml, request, { path: objects, take: (object) => writer.add(object) }));
      sheets.push(writer.sheet);
    }
    return { sheets, cookie };
  } catch (error) {
    if (error instanceof SempError) return { problem: error.problem };
    throw error;
  }
}
