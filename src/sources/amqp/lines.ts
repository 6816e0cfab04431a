import type { Reply } from "../prometheus/reply.js";

/** Takes the lines under a name out of the reply if their value is no measurement. */
export function withhold(reply: Reply, name: string, isVoid: (value: number) => boolean = () => true): void {
  for (const line of reply.lines(name)) if (isVoid(reply.valueAt(line))) reply.remove(line);
}
