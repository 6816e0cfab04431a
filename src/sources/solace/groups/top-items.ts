/** Keeps the `max` items with the highest scores, and never holds more than twice that many. */
export class TopItems<Item> {
  readonly #entries: { item: Item; scores: readonly number[] }[] = [];

  constructor(private readonly max: number) {}

  /** @param scores The first score ranks the items, and each later one breaks ties in those before it. */
  offer(item: Item, ...scores: number[]): void {
    if (this.#entries.push({ item, scores }) > 2 * this.max) this.#cut();
  }

  get best(): Item[] {
    this.#cut();
    return this.#entries.map(({ item }) => item);
  }

  #cut(): void {
    this.#entries.sort((a, b) => a.scores.reduce((order, score, at) => order || b.scores[at]! - score, 0));
    this.#entries.splice(this.max);
  }
}
