import { move, transferableSymbol, valueSymbol } from "piscina";
import type { Payload } from "./payload.js";

/** An encoder as a worker runs it. Copies of the bodies would stay there until its next full garbage collection. */
export function movingBodies<Task>(encode: (task: Task) => Payload[]): (task: Task) => object {
  return (task) => {
    const payloads = encode(task);
    return move({ [transferableSymbol]: payloads.map(({ body }) => body.buffer), [valueSymbol]: payloads });
  };
}
