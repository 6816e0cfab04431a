/**
 * The part of the notification log that peers exchange, so that several gateways send one message about a fault that
 * they all see. There is no leader. Gateways take turns in the order of their ids, and a gateway whose turn comes
 * sends nothing if a peer has delivered the same. Gateways that cannot reach each other both send.
 */
import * as z from "zod";

/** Alerts are named by the digest of their key. An episode is a random id for one notified start of an alert. */
const sharedGroup = z.object({
  /** The alerts that this gateway sees firing at present. */
  firing: z.array(z.string()),
  /** The notified alerts that have not ended, and that this gateway cannot confirm at present. */
  unconfirmed: z.array(z.string()),
  /** The episode of each alert whose start has been delivered. */
  notified: z.record(z.string(), z.string()),
  /** The episode of each alert whose end has been delivered recently. */
  ended: z.record(z.string(), z.string()),
});

/** One entry for each notifier: the digest of its destination, and its groups by key. */
export const sharedLogs = z.array(z.object({ destination: z.string(), groups: z.record(z.string(), sharedGroup) }));

export type SharedGroup = z.output<typeof sharedGroup>;
export type SharedLogs = z.output<typeof sharedLogs>;

/** The other gateways, as the dispatcher sees them. */
export interface PeerLogs {
  /** The peers that answered their latest poll. */
  readonly answering: readonly { readonly goesFirst: boolean; readonly logs: SharedLogs }[];
  /** The gateway has just started, and some peers have not answered yet. */
  readonly isStarting: boolean;
  /** How long a peer needs to notice a fault, notify it, and be polled again. */
  readonly turnMs: number;
}
