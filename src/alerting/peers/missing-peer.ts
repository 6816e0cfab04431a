import * as z from "zod";
import { printable } from "../../model/remote-text.js";
import { utc } from "../incidents/firing.js";

/**
 * Another gateway that did not answer, so that its brokers are missing from a cluster-wide report such as the audit.
 */
export const missingPeer = z.object({
  url: z.string(),
  /** The broker nodes that the other gateway was watching when it last answered. */
  nodes: z.array(z.string()),
  /**
   * Since when the other gateway has not answered the regular status polls. Absent if it answers them and only this
   * request failed.
   */
  silentSinceMs: z.number().optional(),
});

export type MissingPeer = z.output<typeof missingPeer>;

/** @param what The plural of what is missing, such as "changes". */
export function describeMissingPeer({ url, nodes, silentSinceMs }: MissingPeer, what: string): string {
  const why = silentSinceMs === undefined ? "did not answer" : `has not answered since ${utc(silentSinceMs)}`;
  return printable(`The ${what} of ${nodes.join(", ") || "one peer"} are missing: the gateway at ${url} ${why}.`);
}
