/** A window keeps about this many points, however short the collection interval is. */
export const POINTS = 60;

/** The recent values of one series. Each method returns NaN until there are enough values for it. */
export class History {
  /** Oldest first. The first point may be from before the window, and the last point is always the newest value. */
  readonly #times: number[] = [];
  readonly #values: number[] = [];

  constructor(readonly windowMs: number) {}

  get length(): number {
    return this.#times.length;
  }

  get latestMs(): number {
    return this.#times[this.length - 1] ?? NaN;
  }

  get latest(): number {
    return this.#values[this.length - 1] ?? NaN;
  }

  add(timeMs: number, value: number): void {
    const times = this.#times;
    const last = times.length - 1;
    const at = last >= 1 && times[last]! - times[last - 1]! < this.windowMs / POINTS ? last : last + 1;
    times[at] = timeMs;
    this.#values[at] = value;
    while (times.length > 2 && times[1]! <= timeMs - this.windowMs) {
      times.shift();
      this.#values.shift();
    }
  }

  /** The change per second since the oldest value in the window, or since the previous value if that is older. */
  rate(): number {
    const first = this.length > 2 ? this.#firstInside() : 0;
    return ((this.latest - this.#values[first]!) * 1000) / (this.latestMs - this.#times[first]!);
  }

  /** The latest value minus the value one whole window ago. */
  change(): number {
    return this.#firstInside() > 0 ? this.rise(0) : NaN;
  }

  /** The latest value minus the oldest value in the window. */
  rise(first = this.#firstInside()): number {
    return this.latest - this.#values[first]!;
  }

  /** The least-squares slope per second, once the values span `minSpanMs`. */
  slope(minSpanMs: number): number {
    const [times, values, first] = [this.#times, this.#values, this.#firstInside()];
    if (!(this.latestMs - times[first]! >= minSpanMs)) return NaN;
    let sumX = 0;
    let sumY = 0;
    let sumXY = 0;
    let sumXX = 0;
    for (let at = first; at < times.length; at++) {
      // Times and values are taken relative to the first point, so that a flat line has a slope of exactly zero.
      const x = (times[at]! - times[first]!) / 1000;
      const y = values[at]! - values[first]!;
      sumX += x;
      sumY += y;
      sumXY += x * y;
      sumXX += x * x;
    }
    const count = times.length - first;
    return (count * sumXY - sumX * sumY) / (count * sumXX - sumX * sumX);
  }

  mean(): number {
    const first = this.#firstInside();
    let sum = 0;
    for (let at = first; at < this.length; at++) sum += this.#values[at]!;
    return sum / (this.length - first);
  }

  #firstInside(): number {
    return this.#times[0]! <= this.latestMs - this.windowMs ? 1 : 0;
  }
}
