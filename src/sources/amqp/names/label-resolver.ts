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

/** A group of series whose labels the broker prints in the same order and with the same quoting. */
interface LabelFormat {
  readonly orders: readonly LabelOrder[];
  readonly declared: Quoting;
  /**
   * The `{…}` label strings that contain extra quotes, backslashes or line feeds, each with its possible
   * interpretations.
   */
  readonly unusual: Map<string, UnusualText>;
  readonly decode: LabelDecoder;
}

interface UnusualText {
  readonly raw: readonly Labels[];
  readonly escaped: Labels | undefined;
  /** True if the label string contains `\"` or `\\`, which suggests that the broker escapes label values. */
  readonly looksEscaped: boolean;
  /** The interpretation of the label string whose vhost and queue the management API has confirmed to exist. */
  confirmed?: Labels;
  /**
   * The labels that are exported for this label string. `undefined` while the string can still be parsed in several
   * ways.
   */
  reading?: Labels;
  isNew: boolean;
}

/**
 * Works out the true labels of one endpoint's lines, for brokers that may not escape label values. Each line is
 * examined once, when it first appears and before it is written, so an unusual name does not affect the other lines.
 */
export class LabelResolver {
  /** Incremented whenever a label string that has already been exported is reinterpreted as different labels. */
  revision = 0;
  readonly #formats = new Map<readonly LabelOrder[], Map<Quoting, LabelFormat>>();
  #examined = 0;
  #examinedRound = 0;
  #shrank = false;
  /** True while no label string with unescaped special characters is new or still ambiguous. */
  #settled = true;

  constructor(
    private readonly dialect: MetricsDialect,
    private readonly node: NodeInfo,
    /**
     * Restores the line feeds in a label string, which `MultiLineLabels` replaced with a placeholder before parsing.
     */
    private readonly reveal: (text: string) => string,
  ) {}

  decoder(tableName: string): LabelDecoder {
    return this.#formatOf(tableName)?.decode ?? parseLabels;
  }

  /**
   * Call this when a scrape's reply starts to arrive. By then the parser's table of lines has dropped its stale lines,
   * and has not yet added new ones.
   */
  replyStarts(table: LineTable): void {
    this.#shrank ||= table.count < this.#examined;
    // If the labels of the previous scrape were never examined, the position of the first unexamined line is no longer
    // known, so all lines are examined again.
    this.#examined = table.round === this.#examinedRound + 1 ? Math.min(this.#examined, table.count) : 0;
  }

  /**
   * Works out the labels of the lines that are new in this scrape. If a label string can be parsed in several ways, the
   * management API is asked which of the possible queues exists.
   */
  async examine(table: LineTable, askApi: (hasNewDoubt: boolean) => Promise<KnownQueues | undefined>): Promise<void> {
    if (this.#shrank) this.#forgetVanished(table);
    const formats = new Map<number, LabelFormat | undefined>();
    // Each of a queue's metrics has the same label text, which is examined only once.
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
      // The label string is valid Prometheus syntax, but has more labels than the fewest that this metric can have.
      // That is no sign of an unescaped quote if the metric has optional labels, or a newer broker version has added
      // some.
      const keys = Object.keys(escaped);
      const fits = (order: LabelOrder): boolean =>
        (declared !== "raw" || order.keys.length === keys.length) && order.keys.every((key, at) => key === keys[at]);
      if (raw.length === 0 || orders.some(fits)) return;
      escaped = undefined;
    }
    unusual.set(written, { raw, escaped, looksEscaped: /\\["\\]/.test(text), isNew: true });
    this.#settled = false;
  }

  /**
   * Chooses the labels for each label string that contains special characters, and returns the strings that can still
   * be parsed in more than one way.
   */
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

/**
 * Infers from scraped label strings whether the broker escapes label values. One string that escaping could not have
 * produced proves that the broker does not escape.
 */
function shownQuoting(texts: readonly UnusualText[]): Quoting {
  const isRaw = ({ raw, escaped, confirmed }: UnusualText): boolean =>
    raw.length > 0 && (!escaped || (confirmed !== undefined && confirmed !== escaped));
  if (texts.some(isRaw)) return "raw";
  return texts.some(({ looksEscaped, confirmed }) => looksEscaped || confirmed) ? "escaped" : "unknown";
}
