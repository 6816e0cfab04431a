/** Decides when the alerts of one group are worth a message. It has no timers and no I/O. */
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

/** The end of a flapping group is sent once the group has been quiet for this long. No update waits longer either. */
const QUIET_MS = 5 * 60_000;
/** An update waits this long after the last message. Each further message within `RECENT_MS` doubles the wait. */
const UPDATE_PAUSE_MS = 15_000;
const RECENT_MS = 15 * 60_000;
/** How many ended episodes a group shows to its peers. */
const MAX_ENDED_EPISODES = 500;

/** An alert whose start has been sent, or waits to be sent. It leaves the log only when its end does the same. */
const logEntry = z.object({
  alert: notifiedAlert,
  /** See shared-log.ts. Each reminder after a silence appends a `+`. */
  episode: z.string(),
  /** The gateway's own alerts behind the entry: one, or one for each node that reports a fault of the whole cluster. */
  members: z.array(z.object({ id: z.string(), target: z.string(), end: alertEnd.optional() })),
  /** A silence has covered the alert since its last message. */
  wasSilenced: z.boolean().optional(),
});

export const groupState = z.object({
  key: z.string(),
  isClusterWide: z.boolean(),
  entries: z.array(logEntry),
  /** How many alerts fired at the last message, those that were only counted included. */
  firingCount: z.number(),
  /** The times of the latest few messages, oldest first. */
  sentAtMs: z.array(z.number()),
  isFlapping: z.boolean(),
  /** The episode of each recently ended alert, by the digest of its key. */
  endedEpisodes: z.record(z.string(), z.string()),
  /** The messages that have not been delivered yet, oldest first. */
  waiting: z.array(notification),
});

export type GroupState = z.output<typeof groupState>;
type LogEntry = z.output<typeof logEntry>;

/** What a group needs to know of the world in order to decide. */
export interface GroupInput {
  readonly nowMs: number;
  readonly snapshot: AlertSnapshot;
  /** The firing alerts of this group that the notifier may start: matched, not silenced and not inhibited. */
  readonly candidates: readonly Alert[];
  /** The same group in the logs of peers that notify the same destination. */
  readonly peers: readonly SharedGroup[];
  /** How long to leave a message to the peers whose turn comes first. Infinity holds every message back. */
  readonly turnWaitMs: number;
  /** If the destination keeps one page for the group: the same group of the peers and notifiers that share the page. */
  readonly pageSharers: readonly SharedGroup[];
  /** The destination groups alerts itself, so it gets every change at once and from every gateway. */
  readonly isImmediate: boolean;
}

/** One check at one severity, on one broker or cluster, in the notification log of one notifier. */
export class AlertGroup {
  /** Set when `state` has changed in a way that must be saved. The caller clears it. */
  isDirty = false;
  /** Some logged alert neither fires nor has an end, as after a restart. The feed gives it an end once it can tell. */
  hasUnaccountedMembers = false;
  /** The keys of the alerts that are confirmed to fire. */
  #confirmedKeys: string[] = [];
  #unconfirmedKeys: string[] = [];
  #omitted = 0;
  /** Since when there has been something new to say. */
  #differsSinceMs: number | undefined;
  /** Since when every alert of the group has been ended. */
  #quietSinceMs: number | undefined;

  constructor(readonly state: GroupState) {}

  static create(key: string, isClusterWide: boolean): AlertGroup {
    const empty = { entries: [], firingCount: 0, sentAtMs: [], isFlapping: false, endedEpisodes: {}, waiting: [] };
    return new AlertGroup({ key, isClusterWide, ...empty });
  }

  get hasConfirmedAlerts(): boolean {
    return this.#confirmedKeys.length > 0;
  }

  /** Nothing is open or waiting, and a new start would no longer count as flapping. */
  isFinished(nowMs: number): boolean {
    const { entries, waiting } = this.state;
    return entries.length + waiting.length === 0 && Math.abs(nowMs - this.#lastSentMs) > FLAP_MS;
  }

  shared(): SharedGroup {
    const { entries, endedEpisodes, waiting } = this.state;
    const open = { firing: this.#confirmedKeys.map(digestOf), unconfirmed: this.#unconfirmedKeys.map(digestOf) };
    // While a message waits, the log is ahead of what the destination knows, so peers must not rely on it.
    if (waiting.length > 0) return { ...open, notified: {}, ended: {} };
    const notified = Object.fromEntries(entries.map(({ alert, episode }) => [digestOf(alert.key), episode]));
    return { ...open, notified, ended: endedEpisodes };
  }

  /** What fires, with current figures, for a destination that wants it repeated. */
  repetition(snapshot: AlertSnapshot, nowMs: number): Notification {
    const firing = this.state.entries.map((entry) => refreshed(entry, snapshot));
    return { group: this.state.key, kind: "changed", timeMs: nowMs, firing, ended: [], omitted: this.#omitted };
  }

  /**
   * Compares the log with the alerts. Returns the message that is due, having recorded it in `entries`, or else the
   * time at which one will be due if nothing changes.
   */
  review(input: GroupInput): Notification | number {
    const { nowMs, snapshot, peers, isImmediate } = input;
    const { state } = this;
    // A clock that was set back must not stretch a pause.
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
    // The feed changes when the culprits arrive, which causes another review.
    if (additions.some((alerts) => alerts.some(({ awaitsCulprits }) => awaitsCulprits))) return Infinity;
    return this.#record(additions, ending, reminders, input);
  }

  get #lastSentMs(): number {
    return this.state.sentAtMs.at(-1) ?? 0;
  }

  /** Notes which members have ended or fire again, and adds the alerts of further nodes to their entries. */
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
      // One node's recovery says nothing about a fault that another node confirms afterwards.
      if (isConfirmed(entry, snapshot)) entry.members = entry.members.filter(({ end }) => !end);
    }
  }

  /** Forgets the alerts whose end a peer has delivered. One that is confirmed to fire here is then notified anew. */
  #dropEndedByPeers({ peers }: GroupInput): void {
    if (peers.length === 0) return;
    const isEnded = ({ alert, episode }: LogEntry): boolean =>
      peers.some(({ ended }) => ended[digestOf(alert.key)] === episode);
    this.#remove(this.state.entries.filter(isEnded));
  }

  /** Gateways that each sent the start of one fault agree on one episode, so that the end from either counts for both. */
  #alignEpisodes(input: GroupInput): void {
    if (input.peers.length === 0) return;
    for (const entry of this.state.entries) {
      const theirs = this.#openEpisodeOfPeer(entry.alert.key, input);
      if (theirs === undefined || theirs >= entry.episode || entry.episode.startsWith(theirs)) continue;
      entry.episode = theirs;
      this.isDirty = true;
    }
  }

  /** The lowest episode under which a peer has delivered the start of an alert, and that nobody has ended since. */
  #openEpisodeOfPeer(key: string, { peers }: GroupInput): string | undefined {
    const digest = digestOf(key);
    const ended = [this.state.endedEpisodes[digest], ...peers.map((peer) => peer.ended[digest])];
    return peers
      .flatMap(({ notified }) => notified[digest] ?? [])
      .sort()
      .find((episode) => !ended.includes(episode));
  }

  /** Whether a sharer of the page sees an alert firing, or cannot confirm one that this gateway has not seen end. */
  #isPageNeeded({ pageSharers }: GroupInput): boolean {
    const isOwn = (digest: string): boolean => this.state.entries.some(({ alert }) => digestOf(alert.key) === digest);
    return pageSharers.some(({ firing, unconfirmed }) => firing.length > 0 || !unconfirmed.every(isOwn));
  }

  /** One candidate for each subject that has no entry yet, and a way to get the alerts of all nodes that report it. */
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

  /** Logs an alert without a message if a peer has delivered its start. Returns whether it did. */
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

  /** Whether a notified alert has outlasted a silence, and no peer has said so yet. */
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

  /** A start is due at once. Updates are spaced out, and so is the end of a flapping group. */
  #dueMs(differsSinceMs: number, nowMs: number, isImmediate: boolean): number {
    const { entries, isFlapping, sentAtMs } = this.state;
    if (this.#quietSinceMs !== undefined) return this.#quietSinceMs + (isFlapping ? QUIET_MS : 0);
    if (entries.length === 0 || isImmediate) return differsSinceMs;
    const recent = sentAtMs.filter((timeMs) => nowMs - timeMs < RECENT_MS).length;
    return Math.max(differsSinceMs, this.#lastSentMs + Math.min(QUIET_MS, UPDATE_PAUSE_MS * 2 ** (recent - 1)));
  }

  /** Brings the log up to date, and returns the message that says what has changed. */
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
 * An entry ends when all its members have ended. A fault of the whole cluster also ends when one node has seen it
 * end and no node confirms it, so that a dead node does not hold it open.
 */
function endOf(entry: LogEntry, snapshot: AlertSnapshot): AlertEnd | undefined {
  if (isConfirmed(entry, snapshot)) return undefined;
  const ends = entry.members.flatMap(({ end }) => end ?? []);
  const observed = ends.find(({ reason }) => reason !== "unwatched");
  return observed ?? (ends.length === entry.members.length ? ends[0] : undefined);
}

/** Updates an entry's texts. Its labels and start stay as first sent, because receivers identify the alert by them. */
function refreshed(entry: LogEntry, snapshot: AlertSnapshot): NotifiedAlert {
  const live = liveMembers(entry, snapshot);
  const { key, labels, sinceMs } = entry.alert;
  if (live.length > 0) entry.alert = { ...snapshot.describe(live), key, labels, sinceMs };
  return entry.alert;
}
