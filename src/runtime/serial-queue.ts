/** Runs asynchronous functions one after another. A function that fails does not block the later ones. */
export class SerialQueue {
  #last: Promise<unknown> = Promise.resolve();

  /** Resolves when every function that has been queued so far has finished. */
  get idle(): Promise<unknown> {
    return this.#last;
  }

  run<Result>(work: () => Promise<Result> | Result): Promise<Result> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => undefined);
    return done;
  }
}
