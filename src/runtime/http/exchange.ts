import type { Dispatcher } from "undici";

export type Headers = Record<string, string | string[] | undefined>;

/**
 * The socket is paused while this many bytes are unread, so that a slow consumer slows the server and memory stays
 * flat.
 */
const HIGH_WATER_BYTES = 1 << 20;

/**
 * One request and its reply, as a handler for undici's `dispatch`. undici's `request` would put a stream between the
 * socket and the consumer, and that stream copies every large reply once more when it joins waiting chunks.
 */
export class Exchange implements Dispatcher.DispatchHandler, AsyncIterableIterator<Uint8Array> {
  status = 0;
  headers: Headers = {};
  #controller: Dispatcher.DispatchController | undefined;
  readonly #chunks: Uint8Array[] = [];
  #waitingBytes = 0;
  #ended = false;
  #error: Error | undefined;
  #wake: (() => void) | undefined;

  constructor(private readonly hooks: { onStart(): void; onEnd(): void }) {}

  /** Resolves once `status` and `headers` have arrived. */
  async head(): Promise<void> {
    while (this.status === 0 && !this.#ended) await this.#change();
    if (this.status === 0) throw this.#error!;
  }

  abort(error: Error): void {
    if (this.#ended) return;
    const controller = this.#controller;
    this.#end(error);
    controller?.abort(error);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<Uint8Array>> {
    if (this.#chunks.length === 0 && !this.#ended) this.#controller?.resume();
    while (this.#chunks.length === 0 && !this.#ended) await this.#change();
    if (this.#error) throw this.#error;
    const value = this.#chunks.shift();
    if (!value) return { done: true, value };
    this.#waitingBytes -= value.length;
    return { done: false, value };
  }

  /** Discards the rest of the body. The connection is reused only if the whole body had already arrived. */
  return(): Promise<IteratorResult<Uint8Array>> {
    if (!this.#ended) this.abort(new Error("the body was not read to its end"));
    return Promise.resolve({ done: true, value: undefined });
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#error) controller.abort(this.#error);
    else this.hooks.onStart();
  }

  onResponseStart(_: unknown, status: number, headers: Headers): void {
    if (status < 200) return;
    this.status = status;
    this.headers = headers;
    this.#wake?.();
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.#chunks.push(chunk);
    if ((this.#waitingBytes += chunk.length) >= HIGH_WATER_BYTES) controller.pause();
    this.#wake?.();
  }

  onResponseEnd(): void {
    this.#end(undefined);
  }

  onResponseError(_: unknown, error: Error): void {
    this.#end(error);
  }

  #end(error: Error | undefined): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#error = error;
    // The controller references the request's body, which would otherwise stay in memory until a full garbage
    // collection.
    this.#controller = undefined;
    this.hooks.onEnd();
    this.#wake?.();
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = () => {
        this.#wake = undefined;
        resolve();
      };
    });
  }
}
