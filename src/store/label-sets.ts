import { ByteSet } from "../bytes/byte-set.js";
import { ProtobufWriter } from "../bytes/protobuf.js";
import type { Renumbering } from "../bytes/shared-array.js";
import type { Preparation } from "../bytes/steps.js";
import { POINT_ATTRIBUTES, readAttributes, writeAttribute } from "../formats/attributes.js";
import type { Labels } from "../model/metric.js";
import { prometheusLabelName } from "../model/prometheus-names.js";

const scratch = new ProtobufWriter();
const MAX_FAMILIAR = 1000;

const reservedByKeys = new Map<string, ReadonlySet<string>>();

/** The keys that the labels of a series cannot have beside these. Most tables of a fleet share them. */
function reservedBeside(commonKeys: readonly string[]): ReadonlySet<string> {
  const id = commonKeys.join();
  if (!reservedByKeys.has(id))
    reservedByKeys.set(id, new Set([...commonKeys, ...commonKeys.map(prometheusLabelName), "job", "instance"]));
  return reservedByKeys.get(id)!;
}

/** The label sets of a table, by id. Ids hold as long as the table's `generation` does. */
export interface LabelSets {
  readonly count: number;
  readonly byteLength: number;
  /** The id of these labels, which are added if they are new. */
  idOf(labels: Labels): number;
  /** Like `idOf`, but `NOT_FOUND` for labels that are not here. */
  lookup(labels: Labels): number;
  /** Like `lookup`, or like `idOf` with `add`, for a label set of another table of the same resource. */
  twinOf(other: LabelSets, id: number, add: boolean): number;
  /** With the keys in alphabetical order. */
  labels(id: number): Labels;
  /** Like `labels`, for the few that are read round after round: each is decoded once, and `lookup` knows the object. */
  familiar(id: number): Labels;
  /** As OTLP attributes: their UTF-8 text with a few bytes between. */
  bytes(id: number): Buffer;
  /** The first id from `from` on whose `bytes` have `word` in them, or `NOT_FOUND`. */
  nextContaining(word: Uint8Array, from: number): number;
}

/** Each is encoded once as OTLP attributes, and shared by all the metrics that use it. */
export class EncodedLabelSets extends ByteSet implements LabelSets {
  #familiar: { byId: Map<number, Labels>; ids: Map<Labels, number> } | undefined;
  /** A source reports its label sets in the same order round after round. */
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
    const familiar = this.#familiar?.ids.get(labels);
    if (familiar !== undefined) return familiar;
    this.#encode(labels);
    return this.find(scratch.view, 0, scratch.length);
  }

  twinOf(other: LabelSets, id: number, add: boolean): number {
    const { arena, offsets } = (other as EncodedLabelSets).data;
    return add ? this.intern(arena, offsets[id]!, offsets[id + 1]!) : this.find(arena, offsets[id]!, offsets[id + 1]!);
  }

  labels(id: number): Labels {
    return Object.fromEntries(readAttributes(this.bytes(id)).reverse());
  }

  familiar(id: number): Labels {
    let labels = this.#familiar?.byId.get(id);
    if (labels) return labels;
    if (!this.#familiar || this.#familiar.byId.size >= MAX_FAMILIAR)
      this.#familiar = { byId: new Map(), ids: new Map() };
    this.#familiar.byId.set(id, (labels = this.labels(id)));
    this.#familiar.ids.set(labels, id);
    return labels;
  }

  override *prepareCompaction(renumbering: Renumbering): Preparation {
    const compact = yield* super.prepareCompaction(renumbering);
    return () => {
      compact();
      this.#familiar = undefined;
    };
  }

  #encode(labels: Labels): void {
    scratch.length = 0;
    // Backwards, so that `vhost` comes before `queue`: what differs from point to point then stands next to the value.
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
