/** The timestamp that marks a row as unused, after its series has left the sum. */
const VACANT = -Infinity;

/**
 * Adds up the series that relabel rules have made identical, whether they were collected or received. Each of those
 * series is a member, and the sum keeps the time and the numbers of each member's latest point. The numbers of a point
 * are its value, or for a histogram its count followed by its sum and its buckets.
 */
export class Sum {
  /**
   * For a counter: all the increases of the summed series so far. The total does not fall when one of those series
   * resets or disappears.
   */
  totals: number[];
  /**
   * One row for each summed series: the time of its latest point, and then `width` numbers. A series is identified by
   * the index at which its row starts.
   */
  readonly #rows: number[] = [];
  readonly #vacant: number[] = [];

  constructor(
    readonly isCounter: boolean,
    readonly width = 1,
  ) {
    this.totals = new Array<number>(width).fill(0);
  }

  /**
   * Adds a series to the sum, and returns its index. For a counter, only what exceeds `baseline` (zero by default)
   * counts as an increase.
   */
  join(timeMs = 0, baseline?: readonly number[]): number {
    const member = this.#vacant.pop() ?? this.#rows.length;
    this.#rows[member] = timeMs;
    for (let at = 0; at < this.width; at++) this.#rows[member + 1 + at] = baseline?.[at] ?? 0;
    return member;
  }

  leave(member: number): void {
    this.#rows[member] = VACANT;
    this.#vacant.push(member);
  }

  timeOf(member: number): number {
    return this.#rows[member]!;
  }

  numbersOf(member: number): number[] {
    return this.#rows.slice(member + 1, member + 1 + this.width);
  }

  /**
   * Records a new point of one of the summed series. Returns false, and changes nothing, if the point is not newer than
   * the last or cannot be added.
   */
  record(member: number, timeMs: number, numbers: readonly number[]): boolean {
    const rows = this.#rows;
    if (timeMs <= rows[member]!) return false;
    if (this.isCounter ? !numbers.every(Number.isFinite) : numbers.some(Number.isNaN)) return false;
    // A reset shows in the first number, which is a counter's value or a histogram's count. A histogram's sum may fall
    // without a reset.
    const wasReset = numbers[0]! < rows[member + 1]!;
    rows[member] = timeMs;
    for (let at = 0; at < this.width; at++) {
      if (this.isCounter) this.totals[at]! += numbers[at]! - (wasReset ? 0 : rows[member + 1 + at]!);
      rows[member + 1 + at] = numbers[at]!;
    }
    return true;
  }

  /** Adds up the latest point of each series, leaving out the points from before `sinceMs`. */
  latest(sinceMs: number): number[] {
    const { width } = this;
    const rows = this.#rows;
    const sum = new Array<number>(width).fill(0);
    for (let member = 0; member < rows.length; member += width + 1) {
      for (let at = 0; at < width && rows[member]! >= sinceMs; at++) sum[at]! += rows[member + 1 + at]!;
    }
    return sum;
  }
}
