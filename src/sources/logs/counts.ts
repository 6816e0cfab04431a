type Tally = Readonly<Record<string, number>>;

/**
 * Counters by key, exported so that every occurrence shows as an increase exactly once. `increase()` and delta
 * exporters treat a series' first value only as a baseline, so each series starts at 0 and gets its counts in the next
 * collection.
 */
export class Counts {
  /** For each key, the occurrences that have not been exported yet. */
  readonly #pending: Map<string, { count: number }>;
  #committed = new Map<string, number>();
  #staged = new Map<string, number>();
  /** The values at which series start, in place of 0, after a restart. */
  #resumed: ReadonlyMap<string, number>;

  /**
   * @param saved, resumed The `pending` and `resumed` values that `toSave` returned when the gateway's previous run
   * stopped.
   */
  constructor(keys: readonly string[], saved: Tally = {}, resumed: Tally = {}) {
    this.#resumed = new Map(Object.entries(resumed));
    const counts = [...[...keys, ...Object.keys(resumed)].map((key) => [key, 0] as const), ...Object.entries(saved)];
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

  /** The occurrences that have not been exported yet, for the keys that have any. */
  pending(): Record<string, number> {
    return Object.fromEntries([...this.#pending].flatMap(([key, { count }]) => (count > 0 ? [[key, count]] : [])));
  }

  /**
   * The counts to save for the gateway's next run, which starts each series at its `resumed` value so that no total
   * falls on a restart.
   * @param asExported Whether to assume that the values from the last `stage` call have reached the exporters. With that
   * assumption, a backend of cumulative counters sees each occurrence once whether they have or not.
   */
  toSave(asExported = true): { pending: Record<string, number>; resumed: Record<string, number> } {
    const [pending, resumed] = [this.pending(), Object.fromEntries(this.#resumed)];
    for (const [key, value] of asExported ? this.#staged : this.#committed) {
      if (value > 0) resumed[key] = value;
      const rise = this.#riseOf(key, value);
      if (rise > 0 && (pending[key]! -= rise) === 0) delete pending[key];
    }
    return { pending, resumed };
  }

  /** Whether the values from the last `stage` call are higher than the values last exported. */
  get isRising(): boolean {
    return [...this.#staged].some(([key, value]) => this.#riseOf(key, value) > 0);
  }

  /**
   * Computes and remembers the counter values to export in this collection.
   * @param anew The earlier series were marked as stale, as when the broker's role changes, so the counters start at 0
   * again.
   */
  stage(anew: boolean): ReadonlyMap<string, number> {
    if (anew) this.#committed = new Map();
    this.#staged = new Map();
    for (const [key, { count }] of this.#pending) {
      const committed = this.#committed.get(key);
      this.#staged.set(key, committed === undefined ? (this.#resumed.get(key) ?? 0) : committed + count);
    }
    return this.#staged;
  }

  /** Records that the values from the last `stage` call have reached the exporters. */
  commit(): void {
    for (const [key, value] of this.#staged) this.add(key, -this.#riseOf(key, value));
    this.#committed = this.#staged;
    if (this.#resumed.size > 0) this.#resumed = new Map();
  }

  #riseOf(key: string, staged: number): number {
    return staged - (this.#committed.get(key) ?? staged);
  }
}
