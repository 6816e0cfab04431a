import { ByteSet, type ByteSetData } from "../bytes/byte-set.js";
import { ProtobufWriter } from "../bytes/protobuf.js";
import type { Renumbering } from "../bytes/shared-array.js";
import type { Preparation } from "../bytes/chunks.js";
import { POINT_ATTRIBUTES, readAttributes, writeAttribute } from "../formats/attributes.js";
import type { Labels } from "../model/metric.js";
import { prometheusLabelName } from "../model/prometheus-names.js";

const scratch = new ProtobufWriter();
const MAX_CACHED = 1000;

const reservedByKeys = new Map<string, ReadonlySet<string>>();

/**
 * The label names that a series may not use, because the gateway adds them to every point. The sets are cached, since
 * most tables have the same common labels.
 */
function reservedBeside(commonKeys: readonly string[]): ReadonlySet<string> {
  const id = commonKeys.join();
  if (!reservedByKeys.has(id))
    reservedByKeys.set(id, new Set([...commonKeys, ...commonKeys.map(prometheusLabelName), "job", "instance"]));
  return reservedByKeys.get(id)!;
}

/**
 * The distinct label sets of a table, by id. An id is valid until the table is next compacted, which increments its
 * `generation`.
 */
export interface LabelSets {
  readonly count: number;
  readonly byteLength: number;
  /** The id of these labels, which are added if they are new. */
  idOf(labels: Labels): number;
  /** Like `idOf`, but returns `NOT_FOUND` instead of adding labels that the table does not have. */
  lookup(labels: Labels): number;
  /**
   * Returns this table's id for the label set that has `id` in another table of the same target. If this table lacks
   * the label set, it is added when `add` is set, and otherwise the result is `NOT_FOUND`.
   */
  idFrom(other: LabelSets, id: number, add: boolean): number;
  /** Decodes a label set, with its keys in alphabetical order. */
  labels(id: number): Labels;
  /**
   * Like `labels`, but caches the decoded object, which `lookup` then finds without encoding it. Use it for the few
   * label sets that are read in every round.
   */
  cachedLabels(id: number): Labels;
  /** The label set as it is stored, which is OTLP attributes. Their text is plain UTF-8. */
  bytes(id: number): Buffer;
  /**
   * The encoded bytes of all label sets, which must not be modified. Label set `id` is the bytes of `arena` from
   * `offsets[id]` to `offsets[id + 1]`.
   */
  readonly data: Readonly<Pick<ByteSetData, "arena" | "offsets">>;
  /** The first id from `from` on whose `bytes` have `word` in them, or `NOT_FOUND`. */
  nextContaining(word: Uint8Array, from: number): number;
}

/** Stores each label set once, already encoded as OTLP attributes, for all the metrics that use it. */
export class EncodedLabelSets extends ByteSet implements LabelSets {
  #cache: { byId: Map<number, Labels>; ids: Map<Labels, number> } | undefined;
  /**
   * The id that `idOf` returned last. Sources report label sets in the same order in every round, so the next id is
   * tried first.
   */
  #lastId = 0;
  readonly #reserved: ReadonlySet<string>;

  /** @param commonKeys Keys that the gateway puts on every point. A series that has one keeps it as `exported_<key>`. */
  constructor(commonKeys: readonly string[]) {
    super();
    this.#reserved = reservedBeside(commonKeys);
  }

  idOf(labels: Labels): number {
    this.#encode(labels);
    return (this.#lastId = this.intern(scratch.view, 0, scratch.length, this.#lastId + 1));
  }

  lookup(labels: Labels): number {
    const cachedLabels = this.#cache?.ids.get(labels);
    if (cachedLabels !== undefined) return cachedLabels;
    this.#encode(labels);
    return this.find(scratch.view, 0, scratch.length);
  }

  idFrom(other: LabelSets, id: number, add: boolean): number {
    const { arena, offsets } = (other as EncodedLabelSets).data;
    return add ? this.intern(arena, offsets[id]!, offsets[id + 1]!) : this.find(arena, offsets[id]!, offsets[id + 1]!);
  }

  labels(id: number): Labels {
    return Object.fromEntries(readAttributes(this.bytes(id)).reverse());
  }

  cachedLabels(id: number): Labels {
    let labels = this.#cache?.byId.get(id);
    if (labels) return labels;
    if (!this.#cache || this.#cache.byId.size >= MAX_CACHED) this.#cache = { byId: new Map(), ids: new Map() };
    this.#cache.byId.set(id, (labels = this.labels(id)));
    this.#cache.ids.set(labels, id);
    return labels;
  }

  override *prepareCompaction(renumbering: Renumbering): Preparation {
    const compact = yield* super.prepareCompaction(renumbering);
    return () => {
      compact();
      this.#cache = undefined;
    };
  }

  #encode(labels: Labels): void {
    scratch.length = 0;
    // Keys are written in descending order, so that `vhost` comes before `queue`. The bytes that differ between points
    // then lie next to the value, which compresses better.
    for (const key of descending(Object.keys(labels))) {
      let name = key;
      while (this.#reserved.has(name) || (name !== key && Object.hasOwn(labels, name))) name = `exported_${name}`;
      writeAttribute(scratch, POINT_ATTRIBUTES, name, labels[key]!);
    }
  }
}

/** Sorts in place. For the two or three keys of most label sets, `sort` costs more than encoding them. */
function descending(keys: string[]): string[] {
  if (keys.length > 8) return keys.sort().reverse();
  for (let next = 1; next < keys.length; next++) {
    const key = keys[next]!;
    let at = next;
    for (; at > 0 && keys[at - 1]! < key; at--) keys[at] = keys[at - 1]!;
    keys[at] = key;
  }
  return keys;
}
