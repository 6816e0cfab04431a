/**
 * Decides when to send a notification for an alert group: the alerts of one check and severity on one broker or
 * cluster, which share their notifications as in Alertmanager. This file has no timers and no I/O.
 */
import { randomBytes } from "node:crypto";
import * as z from "zod";
import { formatElapsed } from "../../model/format.js";
import { FLAP_MS } from "../incidents/firing.js";
import type { Alert, AlertEnd } from "../state/alert.js";
import { digestOf } from "./digest.js";
import { alertEnd, notification, notifiedAlert, type Notification, type NotifiedAlert } from "./notification.js";
import type { SharedGroup } from "./shared-log.js";
import type { AlertSnapshot } from "./snapshot.js";
import { chooseAlertsToList } from "./listing.js";

/**
 * When alerts flap, the resolved notification is held back until none of them has fired for this long. This is also the
 * longest pause between two notifications about alerts that keep changing.
 */
const QUIET_MS = 5 * 60_000;
/**
 * The shortest pause between a notification and an update to it, such as when another queue starts to fire the same
 * check. The pause doubles with each further notification within `RECENT_MS`.
 */
const UPDATE_PAUSE_MS = 15_000;
const RECENT_MS = 15 * 60_000;
/**
 * The most recently ended alerts that an alert group remembers, to tell other gateways that their end has been sent.
 */
const MAX_ENDED_EPISODES = 500;

/**
 * An alert for which a firing notification has been sent or queued. The record is kept until the notification that the
 * alert has ended is queued.
 */
const logEntry = z.object({
  alert: notifiedAlert,
  /**
   * A random id for this firing of the alert, by which gateways tell whether another one has already notified it. A `+`
   * is appended each time a reminder is sent after a silence.
   */
  episode: z.string(),
  /**
   * The gateway's internal alerts that were notified as this one alert. Usually there is one. For a fault of the whole
   * cluster, there is one for each node that reports the fault.
   */
  members: z.array(z.object({ id: z.string(), target: z.string(), end: alertEnd.optional() })),
  /** The alert has been silenced since it was last notified, so a reminder is due when the silence ends. */
  wasSilenced: z.boolean().optional(),
});

export const groupState = z.object({
  key: z.string(),
  isClusterWide: z.boolean(),
  entries: z.array(logEntry),
  /**
   * How many alerts were firing at the last notification, including those that the notification counted but did not
   * list.
   */
  firingCount: z.number(),
  /** The times of the latest few messages, oldest first. */
  sentAtMs: z.array(z.number()),
  isFlapping: z.boolean(),
  /** For each recently ended alert, the random id of the firing that ended. Indexed by a hash of the alert's key. */
  endedEpisodes: z.record(z.string(), z.string()),
  /** The messages that have not been delivered yet, oldest first. */
  waiting: z.array(notification),
});

export type GroupState = z.output<typeof groupState>;
type LogEntry = z.output<typeof logEntry>;

/** What `AlertGroup.review` needs to decide whether a notification is due. */
export interface GroupInput {
  readonly nowMs: number;
  readonly snapshot: AlertSnapshot;
  /**
   * The firing alerts that may be notified: the notifier's `match` selects them, and they are neither silenced nor
   * inhibited.
   */
  readonly candidates: readonly Alert[];
  /** What other gateways that notify the same url have sent about the same check, severity and broker or cluster. */
  readonly peers: readonly SharedGroup[];
  /**
   * How long to hold a notification back, so that gateways earlier in the sending order can send it first. Infinity
   * holds back every notification.
   */
  readonly turnWaitMs: number;
  /**
   * Called when a notification is due, to claim it among the gateways. Returns the time until which it must be held
   * back, which is not in the future if this gateway may send it.
   */
  readonly claim: () => number;
  /**
   * For PagerDuty: the alerts of the other gateways and notifiers that use the same `dedup_key`. The PagerDuty alert
   * must not be resolved while any of them still needs it.
   */
  readonly pageSharers: readonly SharedGroup[];
  /**
   * The receiver groups and deduplicates alerts itself, as Alertmanager does, so every gateway sends it every change at
   * once.
   */
  readonly isImmediate: boolean;
}

/** Tracks what one notifier has sent about the alerts of one check and severity on one broker or cluster. */
export class AlertGroup {
  /** Set when `state` has changed in a way that must be saved. The caller clears it. */
  isDirty = false;
  /**
   * An alert that was notified as firing is now neither firing nor known to have ended, as happens just after a
   * restart. The caller must keep calling `review` until the gateway has found out which is true.
   */
  hasUnaccountedMembers = false;
  /**
   * The keys of the alerts that the gateway currently sees firing, as opposed to open alerts whose check lacks data.
   */
  #confirmedKeys: string[] = [];
  #unconfirmedKeys: string[] = [];
  #omitted = 0;
  /** Since when the firing alerts have differed from what the last notification said. */
  #differsSinceMs: number | undefined;
  /** Since when none of the alerts has been firing. */
  #quietSinceMs: number | undefined;

  constructor(readonly state: GroupState) {}

  static create(key: string, isClusterWide: boolean): AlertGroup {
    const empty = { entries: [], firingCount: 0, sentAtMs: [], isFlapping: false, endedEpisodes: {}, waiting: [] };
    return new AlertGroup({ key, isClusterWide, ...empty });
  }

  get hasConfirmedAlerts(): boolean {
    return this.#confirmedKeys.length > 0;
  }

  /**
   * Whether this alert group can be forgotten: no alert is open, no notification is queued, and the last one is so old
   * that a new alert would not count as flapping.
   */
  isFinished(nowMs: number): boolean {
    const { entries, waiting } = this.state;
    return entries.length + waiting.length === 0 && Math.abs(nowMs - this.#lastSentMs) > FLAP_MS;
  }

  shared(): SharedGroup {
    const { entries, endedEpisodes, waiting } = this.state;
    const open = { firing: this.#confirmedKeys.map(digestOf), unconfirmed: this.#unconfirmedKeys.map(digestOf) };
    // While a notification is still queued, the receiver does not have it, so other gateways must not be told that it
    // was sent.
    if (waiting.length > 0) return { ...open, notified: {}, ended: {} };
    const notified = Object.fromEntries(entries.map(({ alert, episode }) => [digestOf(alert.key), episode]));
    return { ...open, notified, ended: endedEpisodes };
  }

  /**
   * Builds a notification of all open alerts with up-to-date summaries, for Alertmanager and PagerDuty, to which firing
   * alerts are resent periodically.
   */
  repetition(snapshot: AlertSnapshot, nowMs: number): Notification {
    const firing = this.state.entries.map((entry) => refreshed(entry, snapshot));
    return { group: this.state.key, kind: "changed", timeMs: nowMs, firing, ended: [], omitted: this.#omitted };
  }

  /**
   * Compares the firing alerts with those that have been notified. If a notification is due, records it in
   * `state.entries` and returns it. Otherwise returns the time at which one will be due if nothing changes.
   */
  review(input: GroupInput): Notification | number {
    const { nowMs, snapshot, peers, isImmediate } = input;
    const { state } = this;
    // If the system clock was set back, send times in the future would lengthen the pause before the next notification.
    state.sentAtMs = state.sentAtMs.map((timeMs) => Math.min(timeMs, nowMs));
    this.#trackMembers(input);
    this.#dropEndedByPeers(input);
    this.#alignEpisodes(input);

    const { unlogged, reportsOf } = this.#unlogged(input);
    const staying = state.entries.filter((entry) => !endOf(entry, snapshot));
    let additions = chooseAlertsToList(
      unlogged,
      staying.map(({ alert }) => alert.labels.team),
    ).map(reportsOf);
    this.#omitted = unlogged.length - additions.length;
    this.#confirmedKeys = [
      ...staying.filter((entry) => isConfirmed(entry, snapshot)).map(({ alert }) => alert.key),
      ...additions.map((alerts) => snapshot.keyOf(alerts[0]!)),
    ];
    this.#unconfirmedKeys = staying.filter((entry) => !isConfirmed(entry, snapshot)).map(({ alert }) => alert.key);
    if (!isImmediate) additions = additions.filter((alerts) => !this.#adoptFromPeer(alerts, input));
    const reminders = staying.filter((entry) => this.#needsReminder(entry, input));

    const firesOnPeer = ({ alert }: LogEntry): boolean =>
      peers.some(({ firing }) => firing.includes(digestOf(alert.key)));
    let ending = state.entries.filter((entry) => endOf(entry, snapshot) && !firesOnPeer(entry));
    if (additions.length === 0 && ending.length === state.entries.length && this.#isPageNeeded(input)) ending = [];
    const listedCount = state.entries.length - ending.length + additions.length;
    const hasDoubled = this.#omitted > 0 && listedCount + this.#omitted >= 2 * state.firingCount;

    this.#quietSinceMs = listedCount > 0 ? undefined : Math.min(nowMs, this.#quietSinceMs ?? nowMs);
    if (additions.length + ending.length + reminders.length === 0 && !hasDoubled) {
      this.#differsSinceMs = undefined;
      return Infinity;
    }
    this.#differsSinceMs = Math.min(nowMs, this.#differsSinceMs ?? nowMs);
    const dueMs = this.#dueMs(this.#differsSinceMs, nowMs, isImmediate) + input.turnWaitMs;
    if (nowMs < dueMs) return dueMs;
    // The gateway is still asking the broker which clients cause the fault. The notification waits so that it can name
    // them, and `review` is called again when the answer arrives.
    if (additions.some((alerts) => alerts.some(({ awaitsCulprits }) => awaitsCulprits))) return Infinity;
    const heldUntilMs = input.claim();
    return nowMs < heldUntilMs ? heldUntilMs : this.#record(additions, ending, reminders, input);
  }

  get #lastSentMs(): number {
    return this.state.sentAtMs.at(-1) ?? 0;
  }

  /**
   * Updates each notified alert from the current alerts: notes where it has ended or fires again, and adds any further
   * nodes that now report the same cluster-wide fault.
   */
  #trackMembers({ snapshot, candidates }: GroupInput): void {
    const { entries, isClusterWide } = this.state;
    if (isClusterWide && entries.length > 0) {
      const byKey = new Map(entries.map((entry) => [entry.alert.key, entry]));
      for (const alert of candidates) {
        const members = byKey.get(snapshot.keyOf(alert))?.members;
        if (!members || members.some(({ id }) => id === alert.id)) continue;
        members.push({ id: alert.id, target: alert.target });
        this.isDirty = true;
      }
    }
    this.hasUnaccountedMembers = false;
    for (const entry of entries) {
      for (const member of entry.members) {
        const fires = snapshot.find(member.id) !== undefined;
        const end = fires ? undefined : (member.end ?? snapshot.endOf(member.id, member.target));
        this.hasUnaccountedMembers ||= !fires && !end;
        this.isDirty ||= end !== member.end;
        member.end = end;
      }
      // While some node still sees the fault, forget the nodes that have recovered, so that their earlier recovery
      // cannot resolve the alert later.
      if (isConfirmed(entry, snapshot)) entry.members = entry.members.filter(({ end }) => !end);
    }
  }

  /**
   * Forgets the alerts that another gateway has already notified as ended. If this gateway still sees such an alert
   * firing, it then notifies it as a new alert.
   */
  #dropEndedByPeers({ peers }: GroupInput): void {
    if (peers.length === 0) return;
    const isEnded = ({ alert, episode }: LogEntry): boolean =>
      peers.some(({ ended }) => ended[digestOf(alert.key)] === episode);
    this.#remove(this.state.entries.filter(isEnded));
  }

  /**
   * If several gateways each notified the same fault, each gave it a random id (`episode`). They all adopt the lowest
   * id, so that one resolved notification from any of them counts for all.
   */
  #alignEpisodes(input: GroupInput): void {
    if (input.peers.length === 0) return;
    for (const entry of this.state.entries) {
      const theirs = this.#openEpisodeOfPeer(entry.alert.key, input);
      if (theirs === undefined || theirs >= entry.episode || entry.episode.startsWith(theirs)) continue;
      entry.episode = theirs;
      this.isDirty = true;
    }
  }

  /**
   * The lowest of the random ids under which other gateways have notified this alert as firing, leaving out the ids
   * that any gateway has since notified as ended.
   */
  #openEpisodeOfPeer(key: string, { peers }: GroupInput): string | undefined {
    const digest = digestOf(key);
    const ended = [this.state.endedEpisodes[digest], ...peers.map((peer) => peer.ended[digest])];
    return peers
      .flatMap(({ notified }) => notified[digest] ?? [])
      .sort()
      .find((episode) => !ended.includes(episode));
  }

  /**
   * Whether the PagerDuty alert must stay open for another gateway or notifier that uses the same `dedup_key`. It must
   * if the other sees an alert firing, or has an open alert that it cannot check and that this gateway has not seen
   * end.
   */
  #isPageNeeded({ pageSharers }: GroupInput): boolean {
    const isOwn = (digest: string): boolean => this.state.entries.some(({ alert }) => digestOf(alert.key) === digest);
    return pageSharers.some(({ firing, unconfirmed }) => firing.length > 0 || !unconfirmed.every(isOwn));
  }

  /**
   * Returns the firing alerts that have not been notified yet, with one alert for a fault that several nodes report.
   * `reportsOf` gives the alerts of all the nodes that report that fault.
   */
  #unlogged({ candidates, snapshot }: GroupInput): { unlogged: Alert[]; reportsOf: (alert: Alert) => Alert[] } {
    const { entries, isClusterWide } = this.state;
    if (!isClusterWide) {
      const logged = new Set(entries.flatMap((entry) => liveMembers(entry, snapshot)));
      return { unlogged: candidates.filter((alert) => !logged.has(alert)), reportsOf: (alert) => [alert] };
    }
    const byKey = new Map<string, Alert[]>();
    // A node that cannot be checked must not reopen a fault that the other nodes have seen end.
    for (const alert of candidates.filter(({ unconfirmed }) => unconfirmed === undefined)) {
      const key = snapshot.keyOf(alert);
      byKey.set(key, [...(byKey.get(key) ?? []), alert]);
    }
    for (const { alert } of entries) byKey.delete(alert.key);
    const unlogged = [...byKey.values()].map((reports) => reports[0]!);
    return { unlogged, reportsOf: (alert) => byKey.get(snapshot.keyOf(alert))! };
  }

  /**
   * If another gateway has already notified this alert as firing, records it as notified without sending anything, and
   * returns true.
   */
  #adoptFromPeer(alerts: Alert[], input: GroupInput): boolean {
    const { peers, snapshot, nowMs } = input;
    const { state } = this;
    const episode = peers.length > 0 ? this.#openEpisodeOfPeer(snapshot.keyOf(alerts[0]!), input) : undefined;
    if (episode === undefined) return false;
    if (state.entries.length === 0) this.#noteMessage(true, nowMs);
    state.entries.push({ ...entryOf(alerts, snapshot), episode });
    state.firingCount = state.entries.length + this.#omitted;
    return (this.isDirty = true);
  }

  /**
   * Whether to send a reminder: the alert was notified, then silenced, and still fires after the silence, and no other
   * gateway has sent the reminder.
   */
  #needsReminder(entry: LogEntry, { snapshot, peers, isImmediate }: GroupInput): boolean {
    const live = liveMembers(entry, snapshot);
    if (live.length === 0 || isImmediate) return false;
    if (live.every((alert) => snapshot.isSilenced(alert))) {
      this.isDirty ||= !entry.wasSilenced;
      entry.wasSilenced = true;
      return false;
    }
    if (!entry.wasSilenced) return false;
    if (!peers.some(({ notified }) => notified[digestOf(entry.alert.key)] === `${entry.episode}+`)) return true;
    this.#noteReminder(entry);
    return false;
  }

  #noteReminder(entry: LogEntry): void {
    entry.wasSilenced = false;
    entry.episode += "+";
    this.isDirty = true;
  }

  /**
   * When the next notification is due. The first firing notification is due at once, and updates are spaced out. The
   * resolved notification is due at once, unless the alerts are flapping.
   */
  #dueMs(differsSinceMs: number, nowMs: number, isImmediate: boolean): number {
    const { entries, isFlapping, sentAtMs } = this.state;
    if (this.#quietSinceMs !== undefined) return this.#quietSinceMs + (isFlapping ? QUIET_MS : 0);
    if (entries.length === 0 || isImmediate) return differsSinceMs;
    const recent = sentAtMs.filter((timeMs) => nowMs - timeMs < RECENT_MS).length;
    return Math.max(differsSinceMs, this.#lastSentMs + Math.min(QUIET_MS, UPDATE_PAUSE_MS * 2 ** (recent - 1)));
  }

  /** Records which alerts are now notified as firing and as ended, and returns the notification that says so. */
  #record(additions: Alert[][], ending: LogEntry[], reminders: LogEntry[], input: GroupInput): Notification {
    const { snapshot, nowMs, peers } = input;
    const { state } = this;
    const isStart = state.entries.length === 0;
    const ended = ending.map((entry) => ({ ...entry.alert, end: endOf(entry, snapshot)! }));
    this.#remove(ending);
    for (const entry of reminders) this.#noteReminder(entry);
    const added = additions.map((alerts) => entryOf(alerts, snapshot));
    const kept = state.entries.toSorted((a, b) => Number(!!a.wasSilenced) - Number(!!b.wasSilenced));
    const firing = [
      ...added.map(({ alert }) => ({ ...alert, isNew: true })),
      ...kept.map((entry) => refreshed(entry, snapshot)),
    ];
    state.entries = [...added, ...kept];
    state.firingCount = firing.length + this.#omitted;
    this.#noteMessage(isStart, nowMs);
    this.#differsSinceMs = undefined;
    this.isDirty = true;

    const remarks = [
      isStart &&
        state.isFlapping &&
        `This alert comes and goes. Its end is sent once it has been quiet for ${formatElapsed(QUIET_MS)}.`,
      reminders.length > 0 && "The silence has ended, and the alert is still open.",
      ended.some(({ end }) => end.reason === "unwatched") &&
        "An alert that the gateway no longer watches was not seen to end.",
      firing.length === 0 && peers.some((peer) => peer.firing.length > 0) && "The check still fires on other nodes.",
    ];
    const kind = firing.length === 0 ? "ended" : isStart ? "started" : "changed";
    const remark = remarks.filter(Boolean).join(" ") || undefined;
    return { group: state.key, kind, timeMs: nowMs, firing, ended, omitted: this.#omitted, remark };
  }

  #noteMessage(isStart: boolean, nowMs: number): void {
    const { state } = this;
    if (isStart) state.isFlapping = nowMs - this.#lastSentMs < FLAP_MS;
    state.sentAtMs = [...state.sentAtMs.slice(-7), nowMs];
  }

  #remove(entries: readonly LogEntry[]): void {
    if (entries.length === 0) return;
    const { state } = this;
    state.entries = state.entries.filter((entry) => !entries.includes(entry));
    const episodes = entries.map(({ alert, episode }) => [digestOf(alert.key), episode] as const);
    state.endedEpisodes = Object.fromEntries(
      [...Object.entries(state.endedEpisodes), ...episodes].slice(-MAX_ENDED_EPISODES),
    );
    this.isDirty = true;
  }
}

function entryOf(alerts: readonly Alert[], snapshot: AlertSnapshot): LogEntry {
  const members = alerts.map(({ id, target }) => ({ id, target }));
  return { alert: snapshot.describe(alerts), episode: randomBytes(6).toString("hex"), members };
}

function liveMembers({ members }: LogEntry, snapshot: AlertSnapshot): Alert[] {
  return members.flatMap(({ id }) => snapshot.find(id) ?? []);
}

function isConfirmed(entry: LogEntry, snapshot: AlertSnapshot): boolean {
  return liveMembers(entry, snapshot).some(({ unconfirmed }) => unconfirmed === undefined);
}

/**
 * Returns how a notified alert ended, or `undefined` if it is still open. It has ended when it has ended on every node
 * that reported it. A fault of the whole cluster has also ended when one node has seen it end and no node sees it
 * firing, so that a dead node does not hold the alert open.
 */
function endOf(entry: LogEntry, snapshot: AlertSnapshot): AlertEnd | undefined {
  if (isConfirmed(entry, snapshot)) return undefined;
  const ends = entry.members.flatMap(({ end }) => end ?? []);
  const observed = ends.find(({ reason }) => reason !== "unwatched");
  return observed ?? (ends.length === entry.members.length ? ends[0] : undefined);
}

/**
 * Updates the summary and other texts of a notified alert. Its labels and start time stay as first sent, because
 * receivers identify the alert by them.
 */
function refreshed(entry: LogEntry, snapshot: AlertSnapshot): NotifiedAlert {
  const live = liveMembers(entry, snapshot);
  const { key, labels, sinceMs } = entry.alert;
  if (live.length > 0) entry.alert = { ...snapshot.describe(live), key, labels, sinceMs };
  return entry.alert;
}
