import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { forEachChunkAsync } from "../../runtime/slices.js";
import type { Labels } from "../../model/metric.js";
import { parseLabels } from "../../formats/prometheus/labels.js";
import type { LineTable } from "../prometheus/line-table.js";
import type { LabelDecoder } from "../prometheus/plans.js";
import type { Dialect, Sighting } from "./dialect.js";
import { escapedReading, isPlain, rawReadings, type Layout, type Quoting } from "./names/label-text.js";
import type { KnownQueues } from "./names/true-names.js";

const SLICE_LINES = 8192;

/** The series that one piece of a broker's code prints: the same labels in the same way. */
interface Printer {
  readonly layouts: readonly Layout[];
  readonly declared: Quoting;
  /** The label texts that could be read in more than one way, or that show how values are printed. */
  readonly odd: Map<string, OddText>;
  readonly decode: LabelDecoder;
}

interface OddText {
  readonly raw: readonly Labels[];
  readonly escaped: Labels | undefined;
  /** It has an escaped quote or backslash, which is unlikely to be chance. */
  readonly looksEscaped: boolean;
  /** What the management API says it is. */
  confirmed?: Labels;
  /** What it is taken for; `undefined` while undecided. */
  reading?: Labels;
  isNew: boolean;
}

/**
 * Works out the true labels of one endpoint's lines. Each line is looked at once, when it is new and before it is
 * written, so an odd name costs its own lines and the translator can stay.
 */
export class Names {
  /** Rises when a text that has been written reads differently now. */
  revision = 0;
  readonly #printers = new Map<readonly Layout[], Map<Quoting, Printer>>();
  #examined = 0;
  #examinedRound = 0;
  #shrank = false;
  /** No odd text is new or undecided. */
  #settled = true;

  constructor(
    private readonly dialect: Dialect,
    private readonly node: Sighting,
    /** Gives back the line feeds of a text in which they were hidden. */
    private readonly reveal: (text: string) => string,
  ) {}

  decoder(tableName: string): LabelDecoder {
    return this.#printerOf(tableName)?.decode ?? parseLabels;
  }

  /** Call as a reply starts to arrive. The table has dropped its stale lines by then, and new ones will follow. */
  replyStarts(table: LineTable): void {
    this.#shrank ||= table.count < this.#examined;
    // After a reply that was not examined, its lines may have moved in among those that were.
    this.#examined = table.round === this.#examinedRound + 1 ? Math.min(this.#examined, table.count) : 0;
  }

  /** Decides what the new lines of a table are called, with the management API's help where that is needed. */
  async examine(table: LineTable, askApi: (hasNewDoubt: boolean) => Promise<KnownQueues | undefined>): Promise<void> {
    if (this.#shrank) this.#forgetVanished(table);
    const printers = new Map<number, Printer | undefined>();
    // A queue's text recurs in each of its metrics.
    const lookedAt = new Map<number, Printer>();
    const first = this.#examined;
    await forEachChunkAsync(table.count - first, SLICE_LINES, (from, to) => {
      for (let line = first + from; line < first + to; line++) {
        const name = table.nameOf(line);
        if (!printers.has(name)) {
          printers.set(name, this.#printerOf(this.dialect.tableName(table.names.text(name), this.node)));
        }
        const printer = printers.get(name);
        const text = table.labelsOf(line);
        if (!printer || printer.declared === "escaped" || lookedAt.get(text) === printer) continue;
        lookedAt.set(text, printer);
        if (!isPlain(table.labels.bytes(text), printer.layouts)) this.#note(printer, table.labels.text(text));
      }
    });
    this.#examined = table.count;
    this.#examinedRound = table.round;

    if (this.#settled) return;

    let undecided = this.#decide();
    const known = undecided.length > 0 && (await askApi(undecided.some(({ isNew }) => isNew)));
    if (known) {
      for (const odd of undecided) {
        const existing = [...odd.raw, ...(odd.escaped ? [odd.escaped] : [])].filter((labels) => known.has(labels));
        if (existing.length === 1) odd.confirmed = existing[0];
      }
      undecided = this.#decide();
    }
    this.#settled = undecided.length === 0;
    for (const printer of this.#all()) for (const odd of printer.odd.values()) odd.isNew = false;
  }

  #all(): Printer[] {
    return [...this.#printers.values()].flatMap((byQuoting) => [...byQuoting.values()]);
  }

  #printerOf(tableName: string): Printer | undefined {
    const layouts = this.dialect.layouts(tableName);
    if (!layouts) return undefined;
    const declared = this.dialect.quoting(tableName, this.node.version);
    if (!this.#printers.has(layouts)) this.#printers.set(layouts, new Map());
    const byQuoting = this.#printers.get(layouts)!;
    if (!byQuoting.has(declared)) {
      const odd = new Map<string, OddText>();
      const decode: LabelDecoder = (text) =>
        odd.size > 0 && odd.has(text) ? odd.get(text)!.reading : parseLabels(text);
      byQuoting.set(declared, { layouts, declared, odd, decode: declared === "escaped" ? parseLabels : decode });
    }
    return byQuoting.get(declared);
  }

  #note({ layouts, declared, odd }: Printer, written: string): void {
    if (odd.has(written)) return;
    const text = this.reveal(written);
    const raw = rawReadings(text, layouts);
    let escaped = escapedReading(text);
    if (escaped && !text.includes("\\")) {
      // Well-formed, with more labels than the shortest layout: a longer one, or a release that has added some.
      const keys = Object.keys(escaped);
      const fits = (layout: Layout): boolean =>
        (declared !== "raw" || layout.keys.length === keys.length) && layout.keys.every((key, at) => key === keys[at]);
      if (raw.length === 0 || layouts.some(fits)) return;
      escaped = undefined;
    }
    odd.set(written, { raw, escaped, looksEscaped: /\\["\\]/.test(text), isNew: true });
    this.#settled = false;
  }

  /** Gives each odd text its reading, and returns those that have several. */
  #decide(): OddText[] {
    const undecided: OddText[] = [];
    for (const { declared, odd } of this.#all()) {
      const quoting = declared === "unknown" ? shownQuoting([...odd.values()]) : declared;
      for (const text of odd.values()) {
        const escaped = text.escaped && (quoting !== "raw" || text.raw.length === 0) ? [text.escaped] : [];
        const readings = quoting === "escaped" && text.escaped ? escaped : [...text.raw, ...escaped];
        const reading = text.confirmed ?? (readings.length === 1 ? readings[0] : undefined);
        if (!text.isNew && reading !== text.reading) this.revision++;
        text.reading = reading;
        if (!reading && readings.length > 1) undecided.push(text);
      }
    }
    return undecided;
  }

  #forgetVanished({ labels }: LineTable): void {
    this.#shrank = false;
    for (const { odd } of this.#all()) {
      for (const text of odd.keys()) {
        if (labels.findText(text) === NOT_FOUND) odd.delete(text);
      }
    }
  }
}

/** One text that no escaping could have made proves that there is none. */
function shownQuoting(texts: readonly OddText[]): Quoting {
  const isRaw = ({ raw, escaped, confirmed }: OddText): boolean =>
    raw.length > 0 && (!escaped || (confirmed !== undefined && confirmed !== escaped));
  if (texts.some(isRaw)) return "raw";
  return texts.some(({ looksEscaped, confirmed }) => looksEscaped || confirmed) ? "escaped" : "unknown";
}
