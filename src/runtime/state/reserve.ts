import { closeSync, constants, ftruncateSync, openSync } from "node:fs";
import { claim } from "./claim.js";

/** A file that holds nothing but room on the disk. Its owner draws on it when the disk has none to spare. */
export class Reserve {
  bytes = 0;

  constructor(private readonly path: string) {}

  /** Grows to `bytes`, or as far as the disk lets it. It never shrinks. */
  growTo(bytes: number): void {
    this.#withFile((descriptor) => claim(descriptor, Math.floor(bytes)));
  }

  release(bytes: number): void {
    const left = Math.max(0, this.bytes - bytes);
    this.#withFile((descriptor) => (ftruncateSync(descriptor, left), left));
  }

  #withFile(resize: (descriptor: number) => number): void {
    let descriptor;
    try {
      descriptor = openSync(this.path, constants.O_RDWR | constants.O_CREAT, 0o600);
      this.bytes = resize(descriptor);
    } catch {
      // The owner's first write reports a disk that cannot be written.
      this.bytes = 0;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
