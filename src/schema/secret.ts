import { noteSecret } from "../model/remote-text.js";

/**
 * A value that must never be printed. Call `reveal` at each use, because the file that holds it may have been replaced.
 */
export class Secret {
  readonly #read: () => string;
  readonly #files: readonly string[];

  constructor(read: () => string, files: readonly string[] = []) {
    this.#read = read;
    this.#files = files;
  }

  /** The files that the secret is read from. */
  get files(): readonly string[] {
    return this.#files;
  }

  reveal(): string {
    return noteSecret(this.#read());
  }
}
