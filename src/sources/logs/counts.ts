type Tally = Readonly<Record<string, number>>;

/**
 * Counts by key, such that every occurrence shows as an increase exactly once. To `increase()` and to a delta exporter
 * a series' first value is only its baseline, so each series starts at 0 and gets its counts in the next collection.
 */
export class Counts {
  /** Counted, and not yet in a committed collection. */
  readonly #pending: Map<string, { count: number }>;
  #committed = new Map<string, number>();
  #offered = new Map<string, number>();
  /** The values to start at in place of 0. */
  #resumed: ReadonlyMap<string, number>;

  /** @param saved, resumed What `pending` or `ahead` gave when an earlier run stopped. */
  constructor(keys: readonly string[], saved: Tally = {}, resumed: Tally = {}) {
    this.#resumed = new Map(Object.entries(resumed));
    const counts = [...keys.map((key) => [key, 0] as const), ...Object.entries(saved)];
    this.#pending = new Map(counts.map(([key, count]) => [key, { count }]));
  }

  get size(): number {
    return this.#pending.size;
  }

  has(key: string): boolean {
    return this.#pending.has(key);
  }

  add(key: string, count = 1): void {
    const pending = this.#pending.get(key);
    if (pending) pending.count += count;
    else this.#pending.set(key, { count });
  }

  /** The counts that are not 0. */
  pending(): Record<string, number> {
    return Object.fromEntries([...this.#pending].flatMap(([key, { count }]) => (count > 0 ? [[key, count]] : [])));
  }

  /**
   * What to save while an offer may or may not have been committed. A next run starts those series at the values that
   * were offered, so a backend of cumulative counters sees each occurrence once either way.
   */
  ahead(): { pending: Record<string, number>; resumed: Record<string, number> } {
    const [pending, resumed] = [this.pending(), Object.fromEntries(this.#resumed)];
    for (const [key, value] of this.#offered) {
      const rise = this.#riseOf(key, value);
      if (rise === 0) continue;
      resumed[key] = value;
      if ((pending[key]! -= rise) === 0) delete pending[key];
    }
    return { pending, resumed };
  }

  /** The latest offer has occurrences in it, and has not been committed. */
  get isRising(): boolean {
    return [...this.#offered].some(([key, value]) => this.#riseOf(key, value) > 0);
  }

  /** The values for a collection. @param anew The series have ended, as they do when the role changes. */
  offer(anew: boolean): ReadonlyMap<string, number> {
    if (anew) this.#committed = new Map();
    this.#offered = new Map();
    for (const [key, { count }] of this.#pending) {
      const committed = this.#committed.get(key);
      this.#offered.set(key, committed === undefined ? (this.#resumed.get(key) ?? 0) : committed + count);
    }
    return this.#offered;
  }

  /** The latest offer was committed. */
  settle(): void {
    for (const [key, value] of this.#offered) this.add(key, -this.#riseOf(key, value));
    this.#committed = this.#offered;
    if (this.#resumed.size > 0) this.#resumed = new Map();
  }

  #riseOf(key: string, offered: number): number {
    return offered - (this.#committed.get(key) ?? offered);
  }
}
