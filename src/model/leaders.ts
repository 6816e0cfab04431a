/** The few with the highest scores among very many. Compare with `floor` first: nearly all fail there. */
export class Leaders<Entry> {
  #entries: { score: number; entry: Entry }[] = [];

  /** @param floor What a score must exceed to be taken. */
  constructor(
    private readonly most: number,
    public floor = -Infinity,
  ) {}

  offer(score: number, entry: Entry): void {
    if (score > this.floor && this.#entries.push({ score, entry }) > 2 * this.most) this.#prune();
  }

  /** Highest first. Of equals, the one that was offered first. */
  get best(): Entry[] {
    this.#prune();
    return this.#entries.map(({ entry }) => entry);
  }

  #prune(): void {
    this.#entries = this.#entries.sort((a, b) => b.score - a.score).slice(0, this.most);
    if (this.#entries.length === this.most) this.floor = this.#entries.at(-1)?.score ?? Infinity;
  }
}
