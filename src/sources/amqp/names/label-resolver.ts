import { NOT_FOUND } from "../../../bytes/hash-slots.js";
import { forEachChunkAsync } from "../../../runtime/slices.js";
import type { Labels } from "../../../model/metric.js";
import { parseLabels } from "../../../formats/prometheus/labels.js";
import type { LineTable } from "../../prometheus/line-table.js";
import type { LabelDecoder } from "../../prometheus/plans.js";
import type { MetricsDialect, NodeInfo } from "../dialect.js";
import { escapedReading, isPlain, rawReadings, type LabelOrder, type Quoting } from "./label-text.js";
import type { KnownQueues } from "./true-names.js";

const CHUNK_LINES = 8192;

/** The series that one piece of a broker's code prints: the same labels in the same way. */
interface LabelFormat {
  readonly orders: readonly LabelOrder[];
  readonly declared: Quoting;
  /** The label texts that could be read in more than one way, or that show how values are printed. */
  readonly unusual: Map<string, UnusualText>;
  readonly decode: LabelDecoder;
}

interface UnusualText {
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
export class LabelResolver {
  /** Rises when a text that has been written reads differently now. */
  revision = 0;
  readonly #formats = new Map<readonly LabelOrder[], Map<Quoting, LabelFormat>>();
  #examined = 0;
  #examinedRound = 0;
  #shrank = false;
  /** No odd text is new or undecided. */
  #settled = true;

  constructor(
    private readonly dialect: MetricsDialect,
    private readonly node: NodeInfo,
    /** Gives back the line feeds of a text in which they were hidden. */
    private readonly reveal: (text: string) => string,
  ) {}

  decoder(tableName: string): LabelDecoder {
    return this.#formatOf(tableName)?.decode ?? parseLabels;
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
    const formats = new Map<number, LabelFormat | undefined>();
    // A queue's text recurs in each of its metrics.
    const lookedAt = new Map<number, LabelFormat>();
    const first = this.#examined;
    await forEachChunkAsync(table.count - first, CHUNK_LINES, (from, to) => {
      for (let line = first + from; line < first + to; line++) {
        const name = table.nameOf(line);
        if (!formats.has(name)) {
          formats.set(name, this.#formatOf(this.dialect.tableName(table.names.text(name), this.node)));
        }
        const format = formats.get(name);
        const text = table.labelsOf(line);
        if (!format || format.declared === "escaped" || lookedAt.get(text) === format) continue;
        lookedAt.set(text, format);
        if (!isPlain(table.labels.bytes(text), format.orders)) this.#note(format, table.labels.text(text));
      }
    });
    this.#examined = table.count;
    this.#examinedRound = table.round;

    if (this.#settled) return;

    let undecided = this.#decide();
    const known = undecided.length > 0 && (await askApi(undecided.some(({ isNew }) => isNew)));
    if (known) {
      for (const unusual of undecided) {
        const existing = [...unusual.raw, ...(unusual.escaped ? [unusual.escaped] : [])].filter((labels) =>
          known.has(labels),
        );
        if (existing.length === 1) unusual.confirmed = existing[0];
      }
      undecided = this.#decide();
    }
    this.#settled = undecided.length === 0;
    for (const format of this.#all()) for (const unusual of format.unusual.values()) unusual.isNew = false;
  }

  #all(): LabelFormat[] {
    return [...this.#formats.values()].flatMap((byQuoting) => [...byQuoting.values()]);
  }

  #formatOf(tableName: string): LabelFormat | undefined {
    const orders = this.dialect.labelOrders(tableName);
    if (!orders) return undefined;
    const declared = this.dialect.quoting(tableName, this.node.version);
    if (!this.#formats.has(orders)) this.#formats.set(orders, new Map());
    const byQuoting = this.#formats.get(orders)!;
    if (!byQuoting.has(declared)) {
      const unusual = new Map<string, UnusualText>();
      const decode: LabelDecoder = (text) =>
        unusual.size > 0 && unusual.has(text) ? unusual.get(text)!.reading : parseLabels(text);
      byQuoting.set(declared, { orders, declared, unusual, decode: declared === "escaped" ? parseLabels : decode });
    }
    return byQuoting.get(declared);
  }

  #note({ orders, declared, unusual }: LabelFormat, written: string): void {
    if (unusual.has(written)) return;
    const text = this.reveal(written);
    const raw = rawReadings(text, orders);
    let escaped = escapedReading(text);
    if (escaped && !text.includes("\\")) {
      // Well-formed, with more labels than the shortest layout: a longer one, or a release that has added some.
      const keys = Object.keys(escaped);
      const fits = (order: LabelOrder): boolean =>
        (declared !== "raw" || order.keys.length === keys.length) && order.keys.every((key, at) => key === keys[at]);
      if (raw.length === 0 || orders.some(fits)) return;
      escaped = undefined;
    }
    unusual.set(written, { raw, escaped, looksEscaped: /\\["\\]/.test(text), isNew: true });
    this.#settled = false;
  }

  /** Gives each odd text its reading, and returns those that have several. */
  #decide(): UnusualText[] {
    const undecided: UnusualText[] = [];
    for (const { declared, unusual } of this.#all()) {
      const quoting = declared === "unknown" ? shownQuoting([...unusual.values()]) : declared;
      for (const text of unusual.values()) {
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
    for (const { unusual } of this.#all()) {
      for (const text of unusual.keys()) {
        if (labels.findText(text) === NOT_FOUND) unusual.delete(text);
      }
    }
  }
}

/** One text that no escaping could have made proves that there is none. */
function shownQuoting(texts: readonly UnusualText[]): Quoting {
  const isRaw = ({ raw, escaped, confirmed }: UnusualText): boolean =>
    raw.length > 0 && (!escaped || (confirmed !== undefined && confirmed !== escaped));
  if (texts.some(isRaw)) return "raw";
  return texts.some(({ looksEscaped, confirmed }) => looksEscaped || confirmed) ? "escaped" : "unknown";
}
