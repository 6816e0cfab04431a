import type { Reply } from "../prometheus/reply.js";

/**
 * Removes a metric's lines from the reply: all of them, or those whose value `isVoid` says is not a real measurement.
 */
export function withhold(reply: Reply, name: string, isVoid: (value: number) => boolean = () => true): void {
  for (const line of reply.lines(name)) if (isVoid(reply.valueAt(line))) reply.remove(line);
}
