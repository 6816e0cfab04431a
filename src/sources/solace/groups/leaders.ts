/** The first few of many, holding no more than twice as many at a time. */
export class Leaders<Item> {
  readonly #entries: { item: Item; scores: readonly number[] }[] = [];

  constructor(private readonly most: number) {}

  /** @param scores The higher the better. A later one decides a tie in the earlier ones. */
  offer(item: Item, ...scores: number[]): void {
    if (this.#entries.push({ item, scores }) > 2 * this.most) this.#cut();
  }

  get best(): Item[] {
    this.#cut();
    return this.#entries.map(({ item }) => item);
  }

  #cut(): void {
    this.#entries.sort((a, b) => a.scores.reduce((order, score, at) => order || b.scores[at]! - score, 0));
    this.#entries.splice(this.most);
  }
}
