import { DELIMITED, ProtobufWriter, tag } from "../../bytes/protobuf.js";
import { copyBytes, hashBytes, sameBytes } from "../../bytes/words.js";
import { SYMBOLS } from "./fields.js";

/**
 * The table of symbols of one 2.0 request. Each string is encoded once, in the fields with which the request starts.
 */
export class Symbols {
  readonly fields = new ProtobufWriter();
  /** For each symbol, where its bytes start and end in `fields`. */
  readonly #bounds: number[] = [];
  /**
   * A hash table of symbol numbers, where zero marks an empty slot. Symbol zero is the empty string, which is never
   * looked up.
   */
  #slots = new Int32Array(1024);

  clear(): void {
    if (this.#bounds.length > 2) this.#slots.fill(0);
    this.fields.length = this.#bounds.length = 0;
    this.#add(this.fields.view, 0, 0);
  }

  numberOf(view: DataView, from: number, to: number): number {
    if (from === to) return 0;
    const slot = this.#slotOf(view, from, to);
    if (this.#slots[slot] !== 0) return this.#slots[slot]!;
    const number = (this.#slots[slot] = this.#add(view, from, to));
    if (number * 2 > this.#slots.length) this.#grow();
    return number;
  }

  #slotOf(view: DataView, from: number, to: number): number {
    const slots = this.#slots;
    const bounds = this.#bounds;
    const mask = slots.length - 1;
    for (let slot = hashBytes(view, from, to) & mask; ; slot = (slot + 1) & mask) {
      const index = slots[slot]! * 2;
      if (index === 0) return slot;
      const start = bounds[index]!;
      if (bounds[index + 1]! - start === to - from && sameBytes(this.fields.view, start, view, from, to - from)) {
        return slot;
      }
    }
  }

  #add(view: DataView, from: number, to: number): number {
    const { fields } = this;
    fields.varint(tag(SYMBOLS, DELIMITED));
    fields.varint(to - from);
    fields.reserve(to - from);
    copyBytes(view, from, fields.view, fields.length, to - from);
    return this.#bounds.push(fields.length, (fields.length += to - from)) / 2 - 1;
  }

  #grow(): void {
    const bounds = this.#bounds;
    this.#slots = new Int32Array(this.#slots.length * 4);
    for (let index = 2; index < bounds.length; index += 2) {
      this.#slots[this.#slotOf(this.fields.view, bounds[index]!, bounds[index + 1]!)] = index / 2;
    }
  }
}
