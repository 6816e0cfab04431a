/**
 * Decides when it is this gateway's turn to send a notification that other gateways may send too. A waiting time puts
 * the gateways in order. It is not enough alone, because they see a fault start or end at different times, so that two
 * waits can run out together. A gateway therefore also claims a notification, and polls the others, before it sends.
 */
import type { GroupState } from "./group.js";
import type { PeerLogs, PeerPoll } from "./shared-log.js";

/** The answering gateways that notify the same url, each with only its logs for that url. */
export type Senders = PeerLogs["answering"];

/**
 * How long this gateway holds a notification back, so that the gateways earlier in the sending order can send it first.
 */
export function turnWaitMs({ key, isClusterWide }: GroupState, peers: Senders, peerLogs: PeerLogs): number {
  // Just after a start, wait for the other gateways to answer: one may have sent the notification or have a silence for
  // it.
  if (peerLogs.isStarting) return Infinity;
  const ahead = peers.filter(({ goesFirst }) => goesFirst);
  const aware = ahead.filter(({ logs }) => logs.some(({ groups }) => groups[key]));
  // Wait one turn for each earlier gateway that knows of the alerts. For a cluster-wide fault, wait one more turn if an
  // earlier gateway does not know of them, since it may be about to notice the fault.
  const mayNotice = isClusterWide && aware.length < ahead.length;
  return (aware.length + (mayNotice ? 1 : 0)) * peerLogs.turnMs;
}

/**
 * This gateway's claim to send the notification that is due for one alert group. A claim is shown to the other gateways
 * before they are polled, so of two gateways that claim at once, at least one sees the other. The later one in the
 * sending order withdraws its claim, and the earlier one waits until it has (Burns's one-bit mutual exclusion).
 */
export class Claim {
  /** The poll that began after the claim was shown. `undefined` while the claim is withdrawn. */
  #poll: PeerPoll | undefined;
  #sinceMs = Infinity;

  constructor(private readonly groupKey: string) {}

  get isShown(): boolean {
    return this.#poll !== undefined;
  }

  /**
   * Until when the notification must be held back, unless a poll brings news first. Another gateway's claim holds it
   * back for one turn at most, since a duplicate is better than a notification that nobody sends.
   */
  heldUntilMs(peers: Senders, peerLogs: PeerLogs, nowMs: number): number {
    if (peers.length === 0) return nowMs;
    this.#sinceMs = Math.min(this.#sinceMs, nowMs);
    const deadlineMs = this.#sinceMs + peerLogs.turnMs;
    const sending = peers.filter(({ logs }) => logs.some(({ groups }) => groups[this.groupKey]?.isSending));
    if (nowMs < deadlineMs && sending.some(({ goesFirst }) => goesFirst)) {
      this.#poll = undefined;
      return deadlineMs;
    }
    this.#poll ??= peerLogs.pollAgain();
    if (!this.#poll.isDone) return Infinity;
    return sending.length > 0 ? deadlineMs : nowMs;
  }
}
