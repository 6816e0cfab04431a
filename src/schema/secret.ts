import { noteSecret } from "../model/peer-text.js";

/** A value that must not be shown. Call `reveal` for each use, since the file behind it may be rotated. */
export class Secret {
  readonly #read: () => string;
  readonly #files: readonly string[];

  constructor(read: () => string, files: readonly string[] = []) {
    this.#read = read;
    this.#files = files;
  }

  /** The files that it is read from. */
  get files(): readonly string[] {
    return this.#files;
  }

  reveal(): string {
    return noteSecret(this.#read());
  }
}
