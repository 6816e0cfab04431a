/**
 * Records of numbers in typed arrays. A broker may have 200,000 queues, and an object for each would cost several
 * times the memory and slow every garbage collection.
 *
 * Each type of record has one cursor, an object whose properties read and write the record that was selected last. So
 * code reads `backlog.depth`, and is valid only between a `select` and the next `await`.
 */

type Cells = Float64Array | Int32Array;

/** The record that stands for "none". Its fields are all 0, and nothing may write to it. */
const NONE = new Float64Array(64);

interface Selection {
  cells: Cells;
  start: number;
}

function accessor(selected: Selection, offset: number): PropertyDescriptor {
  return {
    get: () => selected.cells[selected.start + offset],
    set: (value: number) => void (selected.cells[selected.start + offset] = value),
  };
}

/**
 * Like `accessor`, but for Int32Array. V8 optimises a function for the array types that it has seen, so sharing one
 * accessor with Float64Array would be slower.
 */
function wholeAccessor(selected: Selection, offset: number): PropertyDescriptor {
  return {
    get: () => selected.cells[selected.start + offset],
    set: (value: number) => void (selected.cells[selected.start + offset] = value | 0),
  };
}

export class RecordType<Field extends string> {
  readonly width: number;
  readonly fields: readonly Field[];
  readonly initialCells: Float64Array;
  readonly cursor: Record<Field, number>;
  readonly #selected: Selection = { cells: NONE, start: 0 };

  /**
   * @param initial Every field, with the value that it has in a new record.
   * @param isWhole The records are kept in an Int32Array.
   */
  constructor(initial: Readonly<Record<Field, number>>, isWhole = false) {
    this.fields = Object.keys(initial) as Field[];
    const accessors = this.fields.map((field, offset): [string, PropertyDescriptor] => [
      field,
      isWhole ? wholeAccessor(this.#selected, offset) : accessor(this.#selected, offset),
    ]);
    this.width = accessors.length;
    this.initialCells = Float64Array.from(Object.values<number>(initial));
    this.cursor = Object.defineProperties({}, Object.fromEntries(accessors)) as Record<Field, number>;
  }

  select(cells: Cells, index: number): void {
    this.#selected.cells = cells;
    this.#selected.start = index * this.width;
  }

  /** Reads a field of the selected record by its position in `fields`. In a loop, this is much faster than by name. */
  get(position: number): number {
    return this.#selected.cells[this.#selected.start + position]!;
  }

  set(position: number, value: number): void {
    this.#selected.cells[this.#selected.start + position] = value;
  }
}

/** The records of one type that belong to one broker. They are numbered from 1, and 0 stands for none. */
export class RecordPool<Field extends string> {
  #cells = NONE;
  #end = 1;
  #free: number[] = [];

  constructor(private readonly type: RecordType<Field>) {}

  select(index: number): void {
    this.type.select(this.#cells, index);
  }

  /** Adds a record with its initial values, and selects it. */
  add(): number {
    const { width } = this.type;
    const index = this.#free.pop() ?? this.#end++;
    if (this.#cells === NONE || this.#cells.length < this.#end * width) {
      const known = this.#cells.subarray(0, index * width);
      (this.#cells = new Float64Array(Math.ceil(this.#end * 1.25) * width)).set(known);
    }
    this.#cells.set(this.type.initialCells, index * width);
    this.select(index);
    return index;
  }

  /** Frees a record, selects none, and returns 0. */
  remove(index: number): 0 {
    if (index !== 0 && this.#free.push(index) === this.#end - 1) [this.#cells, this.#end, this.#free] = [NONE, 1, []];
    this.select(0);
    return 0;
  }
}

/** The fields of the selected record that differ from a new record's, as text. */
export function toSaved<Field extends string>(type: RecordType<Field>): Record<string, string> {
  const saved: Record<string, string> = {};
  for (let at = 0; at < type.width; at++) {
    const value = type.get(at);
    if (!Object.is(value, type.initialCells[at])) saved[type.fields[at]!] = String(Math.round(value * 1000) / 1000);
  }
  return saved;
}

/** Fills the selected record from what `toSaved` gave. */
export function fromSaved<Field extends string>(type: RecordType<Field>, saved: Record<string, string>): void {
  for (const field of type.fields) if (field in saved) type.cursor[field] = Number(saved[field]);
}
