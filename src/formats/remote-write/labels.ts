import { append, SLACK_BYTES } from "../../bytes/append.js";
import { DELIMITED, FieldCursor, tag } from "../../bytes/protobuf.js";
import { bufferOf, sameBytes } from "../../bytes/words.js";
import type { Labels } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { prometheusLabels } from "../../model/series-names.js";
import { SHORT_ATTRIBUTE } from "../attributes.js";
import { attributeTexts } from "../otlp/read/attributes.js";
import { byName, nameOf, type Name, type PieceWriter } from "./pieces.js";

/**
 * How to write a point's labels sorted by name, as remote write requires. All points with the same list of attribute
 * keys share one of these objects.
 */
interface LabelOrder {
  readonly keys: Name[];
  /**
   * The steps that write the labels. `undefined` if two attributes map to one label name, or if the keys are too long
   * to cache. The labels are then decoded and sorted as strings, which is slower.
   */
  readonly sources: LabelSource[] | undefined;
}

/**
 * One step in writing a label set: copy the point's attribute at `index`, copy the shared labels from `index` to `end`,
 * or note the offset at which `__name__`, `le` or `quantile` will be inserted.
 */
interface LabelSource {
  readonly is: "attribute" | "shared" | "mark";
  readonly name: Name;
  readonly index: number;
  end: number;
}

const { keyTag, valueTag, stringTag } = SHORT_ATTRIBUTE;
const MARK = { is: "mark", index: 0 } as const;
const MAX_LABEL_ORDERS = 2000;
const MAX_SIGNATURE_LENGTH = 1000;
const MAX_ATTRIBUTES = 64;
const fields = new FieldCursor(new DataView(new ArrayBuffer(0)));
const labelOrders = new Map<string, LabelOrder>();
/** For each attribute of the current point: the start and end of its key, and the start and end of its value. */
const found = new Int32Array(MAX_ATTRIBUTES * 4);

/**
 * Turns OTLP attributes into sorted remote-write labels, from bytes to bytes, and merges in shared labels such as
 * `job`. An instance is valid for one request.
 */
export class SeriesLabels {
  readonly #shared: Map<string, string>;
  /**
   * The offset of each shared label in the request's buffer of encoded labels, followed by the end of the last label.
   */
  readonly #sharedAt: number[];
  readonly #signature: string;
  #order: LabelOrder | undefined;

  /** @param bound The name of the label that each bucket or quantile adds: `le` or `quantile`. */
  constructor(
    private readonly request: PieceWriter,
    shared: Labels,
    private readonly bound?: string,
  ) {
    this.#shared = new Map([...prometheusLabels(shared)].filter(([, value]) => value !== "").sort(byName));
    this.#sharedAt = [request.pieces.length];
    for (const [name, value] of this.#shared) {
      request.textLabel(name, value);
      this.#sharedAt.push(request.pieces.length);
    }
    this.#signature = `${bound} ${[...this.#shared.keys()].join()}`;
  }

  /**
   * Encodes the attributes in `field` of an OTLP message as a label set. Returns the index of the label set's offsets
   * in the request's `marks` array.
   */
  add(view: DataView, from: number, to: number, field: number): number {
    const count = findAttributes(view, from, to, tag(field, DELIMITED));
    const sources = count < 0 ? undefined : this.#orderOf(view, count).sources;
    if (!sources) return this.addTexts(attributeTexts(bufferOf(view).subarray(from, to), field));

    const { request } = this;
    const { pieces, marks } = request;
    const place = marks.push(pieces.length) - 1;
    for (let step = 0; step < sources.length; step++) {
      const { is, name, index, end } = sources[step]!;
      if (is === "mark") marks.push(pieces.length);
      else if (is === "shared") {
        const start = this.#sharedAt[index]!;
        const stop = this.#sharedAt[end]!;
        pieces.reserve(stop - start + SLACK_BYTES);
        pieces.length = append(pieces.view, start, stop, pieces.view, pieces.length);
      } else if (found[index * 4 + 3]! > found[index * 4 + 2]!) {
        request.label(name, view, found[index * 4 + 2]!, found[index * 4 + 3]!);
      }
    }
    marks.push(pieces.length);
    return place;
  }

  /**
   * Encodes a label set that is given as strings. A label with the same name as a shared label is renamed to
   * `exported_<name>`, as in a scrape.
   */
  addTexts(own: Labels): number {
    const all = new Map(this.#shared);
    const named = prometheusLabels(Object.fromEntries(Object.entries(own).sort(byName)));
    for (const [key, value] of named) {
      if (value === "" || this.#shared.get(key) === value) continue;
      let name = key;
      while (all.has(name) || name === this.bound || (name !== key && named.has(name))) name = `exported_${name}`;
      all.set(name, value);
    }
    const { pieces, marks } = this.request;
    const place = marks.push(pieces.length) - 1;
    for (const [name, value] of this.#withMarks<string>([...all])) {
      if (value === undefined) marks.push(pieces.length);
      else this.request.textLabel(name, value);
    }
    marks.push(pieces.length);
    return place;
  }

  /** Sorts labels by name, with placeholders where `__name__` and the `le` or `quantile` label belong. */
  #withMarks<T>(labels: [string, T][]): [string, T | undefined][] {
    const marks: [string, undefined][] = [
      ["__name__", undefined],
      [this.bound ?? "~", undefined],
    ];
    return [...labels, ...marks].sort(byName);
  }

  #orderOf(view: DataView, count: number): LabelOrder {
    if (this.#order && hasKeys(view, count, this.#order.keys)) return this.#order;
    const bytes = bufferOf(view);
    const keys = Array.from({ length: count }, (_, index) =>
      bytes.toString("utf8", found[index * 4], found[index * 4 + 1]),
    );
    const signature = this.#signature + JSON.stringify(keys);
    if (signature.length > MAX_SIGNATURE_LENGTH) return { keys: [], sources: undefined };
    if (!labelOrders.has(signature)) {
      if (labelOrders.size >= MAX_LABEL_ORDERS) labelOrders.clear();
      labelOrders.set(signature, this.#plan(keys));
    }
    return (this.#order = labelOrders.get(signature)!);
  }

  #plan(keys: string[]): LabelOrder {
    type Source = [name: string, source: Pick<LabelSource, "is" | "index">];
    const labels = this.#withMarks([
      ...keys.map((key, index): Source => [prometheusLabelName(key), { is: "attribute", index }]),
      ...[...this.#shared.keys()].map((name, index): Source => [name, { is: "shared", index }]),
    ]);
    const sources: LabelSource[] = [];
    for (const [name, { is, index } = MARK] of labels) {
      const last = sources.at(-1);
      if (is === "shared" && last?.is === "shared") last.end++;
      else sources.push({ is, name: nameOf(name), index, end: index + 1 });
    }
    const distinct = new Set(labels.map(([name]) => name)).size === labels.length;
    return { keys: keys.map(nameOf), sources: distinct ? sources : undefined };
  }
}

function hasKeys(view: DataView, count: number, keys: readonly Name[]): boolean {
  if (count !== keys.length) return false;
  for (let index = 0; index < count; index++) {
    const key = keys[index]!;
    const from = found[index * 4]!;
    const size = key.to - key.from;
    if (found[index * 4 + 1]! - from !== size || !sameBytes(view, from, key.view, key.from, size)) return false;
  }
  return true;
}

/**
 * Stores the offsets of each attribute's key and value in `found`, and returns the number of attributes. Returns -1
 * unless every attribute is a key followed by a string value.
 */
function findAttributes(view: DataView, from: number, to: number, attributeTag: number): number {
  fields.view = view;
  let count = 0;
  for (let at = from; at < to;) {
    at = fields.read(at);
    if (fields.key !== attributeTag) continue;
    if (count === MAX_ATTRIBUTES || fields.from === at) return -1;
    const keyEnd = fields.read(fields.from);
    if (fields.key !== keyTag || keyEnd === at) return -1;
    found[count * 4] = fields.from;
    found[count * 4 + 1] = keyEnd;
    if (fields.read(keyEnd) !== at || fields.key !== valueTag || fields.from === at) return -1;
    if (fields.read(fields.from) !== at || fields.key !== stringTag) return -1;
    found[count * 4 + 2] = fields.from;
    found[count++ * 4 + 3] = at;
  }
  return count;
}
