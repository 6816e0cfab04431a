import { move, transferableSymbol, valueSymbol } from "piscina";
import type { Payload } from "./payload.js";

/**
 * Wraps an encoder for a worker, so that its bodies are transferred to the main thread. Copies would stay in the worker
 * until its next full garbage collection.
 */
export function movingBodies<Task>(encode: (task: Task) => Payload[]): (task: Task) => object {
  return (task) => {
    const payloads = encode(task);
    return move({ [transferableSymbol]: payloads.map(({ body }) => body.buffer), [valueSymbol]: payloads });
  };
}
