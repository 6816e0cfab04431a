/** Runs pieces of work one after another. One that fails holds up no other. */
export class SerialQueue {
  #last: Promise<unknown> = Promise.resolve();

  /** Resolves when all that has been given so far is done. */
  get idle(): Promise<unknown> {
    return this.#last;
  }

  run<Result>(work: () => Promise<Result> | Result): Promise<Result> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => undefined);
    return done;
  }
}
