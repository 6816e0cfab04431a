/**
 * Keeps the entries with the highest scores out of very many. A caller can compare a score with `floor` first, to avoid
 * building an entry that would be refused.
 */
export class TopScores<Entry> {
  #entries: { score: number; entry: Entry }[] = [];

  /** @param floor The score that an entry must exceed to be kept. */
  constructor(
    private readonly max: number,
    public floor = -Infinity,
  ) {}

  offer(score: number, entry: Entry): void {
    if (score > this.floor && this.#entries.push({ score, entry }) > 2 * this.max) this.#prune();
  }

  /**
   * The kept entries, with the highest score first. Entries with equal scores are in the order in which they were
   * offered.
   */
  get best(): Entry[] {
    this.#prune();
    return this.#entries.map(({ entry }) => entry);
  }

  #prune(): void {
    this.#entries = this.#entries.sort((a, b) => b.score - a.score).slice(0, this.max);
    if (this.#entries.length === this.max) this.floor = this.#entries.at(-1)?.score ?? Infinity;
  }
}
