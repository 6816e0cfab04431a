import { randomBytes } from "node:crypto";
import { formatCount } from "../../checks/wording.js";
import { describeCulprit, type Culprit } from "../../model/culprit.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { TEAM } from "../../process/owners.js";
import { alertId, withoutTeam, type Alert, type AlertEnd } from "../state/alert.js";
import { NOT_YET_EVALUATED } from "../state/saved.js";
import { utc } from "./firing.js";
import type { Member, Outline, Step } from "./incident.js";

const MAX_CULPRITS = 10;
const MAX_RELATED = 20;
/**
 * An incident that covers many queues can stay open while their alerts come and go. Once it lists twice this many ended
 * alerts, the oldest half is dropped.
 */
const MAX_ENDED_MEMBERS = 5000;
/**
 * The file of an open incident is rewritten at an interval equal to the incident's age, within these bounds, so old
 * incidents are written less often.
 */
const REWRITE_MS = { min: 30_000, max: 15 * 60_000 };
/**
 * A new alert in an incident that covers many is written after this long for every hundred that the file already lists.
 * Each write reads and rewrites them all, which took a third of a round's CPU with 5,000 alerts that keep changing.
 */
const WRITE_DELAY_MS_PER_HUNDRED = 3000;

/** An incident that has not ended, with the timeline entries that have not yet been written to its file. */
export class OpenIncident {
  /** The id of the alert that this incident records. Meaningless for an incident that covers many alerts. */
  readonly alertId: string;
  readonly unwrittenSteps: Step[] = [];
  /** When the file is to be written next, by the wall clock. */
  writeAtMs = 0;
  /**
   * For an incident that covers many alerts: the alerts that still fire, by alert id. The next field holds the alerts
   * that have ended.
   */
  readonly members = new Map<string, Member>();
  readonly #endedMembers: Member[] = [];
  #isConfirmed = true;
  /** From when a new member has the file written, by the wall clock. */
  #membersWriteAtMs = 0;

  constructor(
    public outline: Outline,
    members: readonly Member[] = [],
  ) {
    this.alertId = withoutTeam(this.#idOf(outline));
    for (const member of members) {
      if (member.endedMs === null) this.members.set(this.#idOf(member), member);
      else this.#endedMembers.push(member);
    }
  }

  /** Creates an incident that records only this alert. */
  static of(alert: Alert): OpenIncident {
    const { check, labels, target: source, subject, startsAtMs: startedMs, summary, advice } = alert;
    const severity = alert.severity === "critical" ? "critical" : "warning";
    const time = utc(startedMs).slice(0, 16).replace(/[-:]/g, "").replace(" ", "-");
    const id = `${time}-${randomBytes(3).toString("hex")}`;
    const common = { id, alert: check, severity, labels, source, subject, startedMs, summary, advice } as const;
    return new OpenIncident({ ...common, endedMs: null, culprits: [] });
  }

  /** Creates an incident that records this alert together with further alerts of the same check, target and team. */
  static sharedBy(alert: Alert): OpenIncident {
    const incident = OpenIncident.of(alert);
    const ofSubject = Object.keys(alert.subject).map(prometheusLabelName);
    const labels = Object.fromEntries(Object.entries(alert.labels).filter(([key]) => !ofSubject.includes(key)));
    incident.outline = { ...incident.outline, labels, subject: {}, subjectCount: 0 };
    return incident;
  }

  get isShared(): boolean {
    return this.outline.subjectCount !== undefined;
  }

  /** A key that is equal for all incidents of one check, target and team. */
  get group(): string {
    const { alert, source, labels } = this.outline;
    return groupOf({ check: alert, target: source, labels });
  }

  get allMembers(): Member[] | undefined {
    return this.isShared ? [...this.members.values(), ...this.#endedMembers] : undefined;
  }

  /** Schedules the next write of the file. Call this when the file is written. */
  noteWrite(nowMs: number): void {
    const ageMs = nowMs - this.outline.startedMs;
    this.writeAtMs = nowMs + Math.min(REWRITE_MS.max, Math.max(REWRITE_MS.min, ageMs));
    const hundreds = Math.floor((this.members.size + this.#endedMembers.length) / 100);
    this.#membersWriteAtMs = nowMs + hundreds * WRITE_DELAY_MS_PER_HUNDRED;
  }

  addStep(timeMs: number, kind: Step["kind"], text: string): void {
    this.unwrittenSteps.push({ timeMs, kind, text });
    this.writeAtMs = 0;
  }

  addFiring({ check, summary, startsAtMs }: Alert, nowMs: number): void {
    if (startsAtMs < nowMs - 1000) this.addStep(startsAtMs, "began", "The fault began");
    this.addStep(nowMs, "fired", `${check} fired: ${summary}`);
  }

  /**
   * Copies changes in the alert, such as newly named clients, into the incident. Used only for an incident that records
   * a single alert.
   */
  follow({ unconfirmed, summary, culprits, related, labels }: Alert, nowMs: number): void {
    // After a restart, no alert can be confirmed until the first collection. That short gap gets no entry in the
    // timeline.
    if (unconfirmed !== NOT_YET_EVALUATED.summary && this.#isConfirmed !== !unconfirmed) {
      this.#isConfirmed = !unconfirmed;
      if (unconfirmed) this.addStep(nowMs, "unjudged", `The alert cannot be confirmed: the check ${unconfirmed}`);
      else this.addStep(nowMs, "fired", `The alert is confirmed again: ${summary}`);
    }
    const known = this.outline.related ?? [];
    const fresh = related.filter((sentence) => !known.some((other) => isSameAlert(other, sentence)));
    if (fresh.length > 0 && known.length < MAX_RELATED) {
      this.outline = { ...this.outline, related: [...known, ...fresh] };
      this.writeAtMs = 0;
    }
    this.outline = { ...this.outline, labels, culprits: this.#withCulprits(culprits, nowMs) };
  }

  addMember({ id, subject, startsAtMs: startedMs, summary }: Alert): void {
    this.members.set(id, { subject, startedMs, endedMs: null, summary });
    const subjectCount = this.outline.subjectCount! + 1;
    const [first] = this.members.values();
    const more = subjectCount > 1 ? `, and ${formatCount(subjectCount - 1)} more like it` : "";
    const earliestMs = Math.min(this.outline.startedMs, startedMs);
    this.outline = { ...this.outline, subjectCount, startedMs: earliestMs, summary: first!.summary + more };
    this.writeAtMs = Math.min(this.writeAtMs, this.#membersWriteAtMs);
  }

  endMember(id: string, { timeMs, ...end }: AlertEnd): void {
    this.#endedMembers.push({ ...this.members.get(id)!, endedMs: timeMs, end });
    if (this.#endedMembers.length > 2 * MAX_ENDED_MEMBERS) this.#endedMembers.splice(0, MAX_ENDED_MEMBERS);
    this.members.delete(id);
  }

  end({ timeMs, ...end }: AlertEnd): void {
    const endedMs = Math.max(timeMs, this.outline.startedMs);
    this.outline = { ...this.outline, endedMs, end };
    this.addStep(endedMs, "ended", endInWords(end));
  }

  #idOf({ subject }: Pick<Outline, "subject">): string {
    return alertId({ check: this.outline.alert, target: this.outline.source, subject });
  }

  /**
   * Merges the clients that the broker now names as the cause with the clients that it named earlier. The current ones
   * come first, in the broker's order.
   */
  #withCulprits(named: readonly Culprit[], nowMs: number): Outline["culprits"] {
    const earlier = new Map(this.outline.culprits.map((culprit) => [connectionOf(culprit), culprit]));
    for (const culprit of named) {
      if (!earlier.delete(connectionOf(culprit))) this.addStep(nowMs, "culprit", describeCulprit(culprit));
    }
    return [...named.map((culprit) => ({ ...culprit })), ...earlier.values()].slice(0, MAX_CULPRITS);
  }
}

export function groupOf({ check, target, labels }: Pick<Alert, "check" | "target" | "labels">): string {
  return `${check} ${target} ${labels[TEAM] ?? ""}`;
}

/** Replicas of a service share a name, so a client is identified by its connection. */
function connectionOf({ name, user, address, connection }: Culprit): string {
  return connection ?? JSON.stringify([name, user, address]);
}

/** Whether two sentences about related alerts differ only in their numbers, and so describe the same alert. */
function isSameAlert(a: string, b: string): boolean {
  return a.replace(/ [\d.,]+/g, "") === b.replace(/ [\d.,]+/g, "");
}

export function endInWords({ reason, lastSeenMs, detail = "" }: NonNullable<Outline["end"]>): string {
  if (reason === "unwatched") return `No longer watched. ${detail} The fault was not seen to end`.replace("  ", " ");
  const what = reason === "deleted" ? "Its subject was deleted" : "The fault ended";
  return lastSeenMs === undefined ? what : `${what} at an unknown time after ${utc(lastSeenMs)}`;
}
