/**
 * Keeps the values of queues or topic endpoints between collections. The numbers are in typed arrays, because V8 lets
 * its heap grow in proportion to what is live in it, and a row is changed in place, because objects that lived for one
 * interval would fill the old generation.
 */
import type { Labels } from "../../../model/metric.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { Table } from "../mapping/fields.js";
import { reportValues, seriesIdCount } from "../mapping/report.js";
import { slotsOf, type Values } from "../mapping/values.js";
import type { Texts } from "../semp/parsed-page.js";
import type { Identity } from "../semp/poll.js";

/** A queue or topic endpoint. Its rows in different listings may share this object. */
export interface Endpoint extends Identity {
  readonly labels: Labels;
  /** Whether the configuration's `vhosts` and `queues` filters let this queue or topic endpoint have series. */
  readonly wanted: boolean;
}

export type Rows = Map<string, EndpointRow>;

const NO_TEXTS: Texts = [];

/** The numbers and the series ids of all rows of one listing. */
export class RowStore {
  values = new Float64Array(0);
  ids = new Int32Array(0);
  readonly valuesPerRow: number;
  readonly idsPerRow: number;
  readonly #freeIndexes: number[] = [];
  #usedIndexes = 0;

  constructor(readonly table: Table) {
    this.valuesPerRow = slotsOf(table).length;
    this.idsPerRow = seriesIdCount(table);
  }

  /** Adds a row whose values are all unknown. */
  add(endpoint: Endpoint): EndpointRow {
    const index = this.#freeIndexes.pop() ?? this.#usedIndexes++;
    if (index * this.idsPerRow === this.ids.length) this.#grow(Math.ceil(1.5 * (index + 1)));
    const row = new EndpointRow(endpoint, this, index);
    row.setAll(NaN);
    this.ids.fill(-1, index * this.idsPerRow, (index + 1) * this.idsPerRow);
    return row;
  }

  /** The row must not be used afterwards. */
  remove({ index }: EndpointRow): void {
    this.#freeIndexes.push(index);
  }

  #grow(rowCount: number): void {
    const { values, ids } = this;
    (this.values = new Float64Array(rowCount * this.valuesPerRow)).set(values);
    (this.ids = new Int32Array(rowCount * this.idsPerRow)).set(ids);
  }
}

/** The values of one queue or topic endpoint from one form of `show queue`: `detail`, `stats` or `rates`. */
export class EndpointRow {
  texts: Readonly<Texts> = NO_TEXTS;
  /** Whether the listing in progress has had this queue or topic endpoint. */
  isListed = false;

  constructor(
    readonly endpoint: Endpoint,
    private readonly store: RowStore,
    readonly index: number,
  ) {}

  /** The number for one of `slotsOf(table)`. NaN is unknown. */
  get(slot: number): number {
    return this.store.values[this.index * this.store.valuesPerRow + slot]!;
  }

  set(slot: number, value: number): void {
    this.store.values[this.index * this.store.valuesPerRow + slot] = value;
  }

  setAll(value: number): void {
    for (let slot = 0; slot < this.store.valuesPerRow; slot++) this.set(slot, value);
  }

  setValues(values: Values): void {
    for (let slot = 0; slot < values.length; slot++) this.set(slot, values[slot]!);
  }

  /** Replaces the first texts. Unchanged texts are kept, so that their new copies are short-lived garbage. */
  setTexts(texts: Readonly<Texts>): void {
    if (texts.some((text, index) => text !== this.texts[index]))
      this.texts = texts.concat(this.texts.slice(texts.length));
  }

  /** A view of all the numbers, which is valid until a row is added. */
  values(): Float64Array {
    const { values, valuesPerRow } = this.store;
    return values.subarray(this.index * valuesPerRow, (this.index + 1) * valuesPerRow);
  }

  /** Reports the numbers, and returns the id of the label set. */
  report(out: Collection): LabelSet {
    const { table, ids, idsPerRow } = this.store;
    const ownIds = ids.subarray(this.index * idsPerRow, (this.index + 1) * idsPerRow);
    return reportValues(out, table, this.values(), this.endpoint.labels, ownIds);
  }
}
