/**
 * What gateways tell each other about the notifications that they have sent, so that a fault which they all see is
 * notified once. No gateway is the leader. They take turns in the order of their ids, and a gateway sends nothing if
 * another has already delivered the same notification. Gateways that cannot reach each other both send.
 */
import * as z from "zod";

/**
 * What one gateway has notified about one check on one broker or cluster. Each alert is identified by a hash of its
 * key. Each time an alert starts to fire it gets a random id, which the code calls its episode.
 */
const sharedGroup = z.object({
  /** The alerts that this gateway sees firing at present. */
  firing: z.array(z.string()),
  /** The alerts that were notified as firing and have not ended, but that this gateway cannot check at present. */
  unconfirmed: z.array(z.string()),
  /** For each alert whose firing notification has been delivered, the random id of that firing. */
  notified: z.record(z.string(), z.string()),
  /** For each alert that was recently notified as ended, the random id of the firing that ended. */
  ended: z.record(z.string(), z.string()),
  /** The gateway is about to send a notification, or is sending one and has met no failure. */
  isSending: z.boolean().optional(),
});

/**
 * What a gateway has notified, with one item for each notifier: a hash of its url and recipients, and its alert groups
 * by key.
 */
export const sharedLogs = z.array(z.object({ destination: z.string(), groups: z.record(z.string(), sharedGroup) }));

export type SharedGroup = z.output<typeof sharedGroup>;
export type SharedLogs = z.output<typeof sharedLogs>;

/** A poll of the other gateways. It is done when they have answered, or after a short timeout. */
export interface PeerPoll {
  readonly isDone: boolean;
}

/** What this gateway knows of the notifications that the other gateways have sent. */
export interface PeerLogs {
  /** The peers that answered their latest poll. */
  readonly answering: readonly { readonly goesFirst: boolean; readonly logs: SharedLogs }[];
  /** The gateway has just started, and some peers have not answered yet. */
  readonly isStarting: boolean;
  /**
   * How long to wait for another gateway to notice a fault, send the notification, and report that in its next poll.
   */
  readonly turnMs: number;
  /** Polls the answering peers outside the schedule. The notifications are reviewed again when the poll is done. */
  readonly pollAgain: () => PeerPoll;
}
