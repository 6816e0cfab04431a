import type { ByteSetData } from "../bytes/byte-set.js";
import { bufferOf, copyBytes } from "../bytes/words.js";
import type { Exemplar, Part } from "../model/metric.js";
import { readAttributes } from "./attributes.js";

/** The columns of a table that `Points` refers to. All large arrays are in shared memory. */
export interface PointColumns {
  readonly order: Int32Array;
  readonly labelSets: Pick<ByteSetData, "arena" | "offsets">;
  readonly labelSetOf: Int32Array;
  readonly values: Float64Array;
  readonly previous: Float64Array;
  /** Present only if some points have several parts, their own timestamps, or exemplars. */
  readonly details: PointDetails | undefined;
}

interface PointDetails {
  readonly partIdOf: Int32Array;
  readonly parts: readonly Part[];
  readonly times: Float64Array;
  readonly previousTimes: Float64Array;
  readonly exemplars: ReadonlyMap<number, Exemplar> | undefined;
}

declare const sealed: unique symbol;

/** A list of a table's series that can be sent to a worker without copying them. Read it with `PointReader`. */
export interface Points {
  readonly [sealed]: true;
}

export function seal(columns: PointColumns): Points {
  return columns as unknown as Points;
}

/** Selects series by position. If `earlier` is true, each series has its value from the previous collection. */
export function subset(points: Points, positions: Int32Array, earlier: boolean): Points {
  const columns = points as unknown as PointColumns;
  const order = positions.map((at) => columns.order[at]!);
  return seal({ ...columns, order, values: earlier ? columns.previous : columns.values });
}

const NO_LABEL_SETS = { arena: new DataView(new ArrayBuffer(0)), offsets: new Int32Array(0) };
const NO_VALUES = new Float64Array(0);

/** Copies the chosen series out of the table, without their label bytes, previous values and exemplars. */
export function copyOf(points: Points, positions: number, series: number): Points {
  const { order, labelSetOf, values, details } = points as unknown as PointColumns;
  return seal({
    order: order.slice(0, positions),
    labelSets: NO_LABEL_SETS,
    labelSetOf: labelSetOf.slice(0, series),
    values: values.slice(0, series),
    previous: NO_VALUES,
    details: details && { ...details, partIdOf: details.partIdOf.slice(0, series), times: details.times.slice() },
  });
}

/** Reads series by their position in `Points`. It works on any thread, and V8 inlines its methods. */
export class PointReader {
  private readonly order: Int32Array;
  private readonly arena: DataView;
  private readonly offsets: Int32Array;
  private readonly labelSetOf: Int32Array;
  private readonly values: Float64Array;
  private readonly previousValues: Float64Array;
  private readonly details: PointDetails | undefined;

  constructor(points: Points) {
    const { order, labelSets, labelSetOf, values, previous, details } = points as unknown as PointColumns;
    this.order = order;
    this.arena = labelSets.arena;
    this.offsets = labelSets.offsets;
    this.labelSetOf = labelSetOf;
    this.values = values;
    this.previousValues = previous;
    this.details = details;
  }

  get hasExemplars(): boolean {
    return this.details?.exemplars !== undefined;
  }

  /** The series' id, which is below the table's `staging.count`. Ids change when the table is compacted. */
  id(at: number): number {
    return this.order[at]!;
  }

  value(at: number): number {
    return this.values[this.order[at]!]!;
  }

  /** The value one collection earlier; NaN for a new series. */
  previous(at: number): number {
    return this.previousValues[this.order[at]!]!;
  }

  /** The id of the series' label set. Two series of a table have the same id exactly if they have the same labels. */
  labelSet(at: number): number {
    return this.labelSetOf[this.order[at]!]!;
  }

  part(at: number): Part {
    const { details } = this;
    return details ? details.parts[details.partIdOf[this.order[at]!]!]! : "value";
  }

  /** The timestamp that the target gave with the sample. Call it only for series that are known to have one. */
  timeMs(at: number): number {
    return this.details!.times[this.order[at]!]!;
  }

  previousTimeMs(at: number): number {
    return this.details!.previousTimes[this.order[at]!]!;
  }

  exemplar(at: number): Exemplar | undefined {
    return this.details?.exemplars?.get(this.order[at]!);
  }

  /**
   * For a histogram or summary: the position after the last bucket, quantile, sum or count of the data point that
   * contains `at`, but at most `to`.
   */
  pointEnd(at: number, to: number): number {
    let end = at + 1;
    for (const labelSet = this.labelSet(at); end < to && this.labelSet(end) === labelSet;) end++;
    return end;
  }

  /** How many bytes `copyAttributes` writes. */
  attributesSize(labelSet: number): number {
    return this.offsets[labelSet + 1]! - this.offsets[labelSet]!;
  }

  /** Writes a label set as the OTLP attributes of a number point. */
  copyAttributes(labelSet: number, target: DataView, at: number): void {
    const from = this.offsets[labelSet]!;
    copyBytes(this.arena, from, target, at, this.offsets[labelSet + 1]! - from);
  }

  /** Decodes a label set, which costs about a microsecond. */
  labels(labelSet: number): [key: string, value: string][] {
    return readAttributes(bufferOf(this.arena).subarray(this.offsets[labelSet], this.offsets[labelSet + 1])).reverse();
  }
}
