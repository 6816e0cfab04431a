import * as z from "zod";
import { printable } from "../../model/peer-text.js";
import { utc } from "../incidents/firing.js";

/** A peer whose part of a cluster-wide answer is missing. */
export const missingPeer = z.object({
  url: z.string(),
  /** The brokers that it watched when it last answered. */
  nodes: z.array(z.string()),
  /** Absent if the peer answers its polls, and only this request failed. */
  silentSinceMs: z.number().optional(),
});

export type MissingPeer = z.output<typeof missingPeer>;

/** @param what The plural of what is missing, such as "changes". */
export function describeMissingPeer({ url, nodes, silentSinceMs }: MissingPeer, what: string): string {
  const why = silentSinceMs === undefined ? "did not answer" : `has not answered since ${utc(silentSinceMs)}`;
  return printable(`The ${what} of ${nodes.join(", ") || "one peer"} are missing: the gateway at ${url} ${why}.`);
}
