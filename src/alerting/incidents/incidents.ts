import { toProblem } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { SerialQueue } from "../../runtime/serial-queue.js";
import type { Alert, AlertEnd, AlertFeed } from "../state/alert.js";
import { NO_CHART, withAdditions, type Additions } from "./additions.js";
import type { Archive } from "./archive.js";
import { FLAP_MS } from "./firing.js";
import type { Incident, Outline } from "./incident.js";
import { groupOf, OpenIncident } from "./open-incident.js";
import { RecentEnds } from "./recent-ends.js";

/**
 * For each check, target and team, at most this many alerts get an open incident each. All further alerts share one
 * incident, since a thousand queues that fire at once would otherwise push every other incident out of the archive.
 */
const MAX_OWN_INCIDENTS = 10;
/** The same limit for all targets together. An alert about a whole target gets its own incident even past it. */
const MAX_OWN_INCIDENTS_IN_ALL = 200;
const STOP_TIMEOUT_MS = 2000;
const RETRY_MS = 30_000;

export interface IncidentsOptions {
  readonly archive: Archive;
  /** Returns the chart samples and events that the gateway has recorded for a target in the last half hour. */
  readonly recall: (target: string, subject: Labels) => Additions;
  readonly clock: Clock;
  readonly log: Logger;
}

/** An alert with a writable `incidentId`, so that the alert can be linked to the incident that records it. */
type RecordedAlert = Alert & { incidentId: string | undefined };

interface Feed extends AlertFeed {
  firing(): readonly RecordedAlert[];
}

/**
 * Opens an incident when an alert fires, records its timeline and charts, and ends the incident when the alert ends.
 */
export class Incidents {
  /** The open incidents that record a single alert, by the id of that alert. */
  readonly #own = new Map<string, OpenIncident>();
  /** The open incidents that record many alerts at once, by check, target and team (see `groupOf`). */
  readonly #shared = new Map<string, OpenIncident>();
  readonly #ended = new RecentEnds();
  readonly #writes = new SerialQueue();
  #revision = -1;
  /**
   * True while the alert of some open incident is neither firing nor known to have ended, as just after a restart. The
   * alerts are then compared with the incidents in every cycle.
   */
  #awaitsEnds = false;
  #retryMs = 0;

  private constructor(private readonly options: IncidentsOptions) {}

  /** Continues the incidents that were open when the gateway stopped. */
  static async open(options: IncidentsOptions): Promise<Incidents> {
    const { archive, clock } = options;
    const incidents = new Incidents(options);
    for (const outline of archive.outlines().reverse()) {
      if (outline.endedMs === null) {
        const file = outline.subjectCount ? await archive.read(outline.id).catch(() => undefined) : undefined;
        const incident = incidents.#add(new OpenIncident(outline, file?.others));
        incident.addStep(clock.now(), "restart", "The gateway was started again");
      } else if (clock.now() - outline.endedMs < FLAP_MS) incidents.#ended.add(new OpenIncident(outline));
    }
    return incidents;
  }

  /** Opens and ends incidents to match the firing alerts, and writes the incident files that are due. */
  take(feed: Feed): void {
    const { archive, clock } = this.options;
    const nowMs = clock.now();
    if (feed.revision !== this.#revision || this.#awaitsEnds) {
      this.#revision = feed.revision;
      this.#compare(feed, nowMs);
    }
    for (const incident of this.#everyOpen()) if (nowMs >= incident.writeAtMs) this.#write(incident);
    if (archive.isRefused && Math.abs(nowMs - this.#retryMs) >= RETRY_MS) {
      this.#retryMs = nowMs;
      this.#inBackground(() => archive.retry());
    }
  }

  /** The summaries of all stored incidents, newest first. */
  list(): Promise<Outline[]> {
    return this.#writes.run(() => {
      const shared = new Map([...this.#shared.values()].map(({ outline }) => [outline.id, outline]));
      return this.options.archive.outlines().map((kept) => shared.get(kept.id) ?? kept);
    });
  }

  /** Reads one incident. If it is still open, the chart samples and alerts that are not yet in its file are added. */
  async read(id: string): Promise<Incident | undefined> {
    const kept = await this.#writes.run(() => this.options.archive.read(id));
    const open = this.#everyOpen().find(({ outline }) => outline.id === id);
    if (!kept || !open) return kept;
    return withAdditions(
      { ...kept, ...open.outline, others: open.allMembers },
      this.options.recall(kept.source, kept.subject),
    );
  }

  /**
   * Writes the open incidents at shutdown, for two seconds at most. The file of an incident that is skipped lacks only
   * the latest chart samples.
   */
  async close(): Promise<void> {
    const { archive, clock } = this.options;
    await this.#writes.run(() => archive.retry());
    const deadline = clock.monotonic() + STOP_TIMEOUT_MS;
    for (const incident of this.#everyOpen()) {
      if (clock.monotonic() > deadline) return;
      this.#write(incident);
      await this.#writes.idle;
    }
  }

  #everyOpen(): OpenIncident[] {
    return [...this.#own.values(), ...this.#shared.values()];
  }

  #add(incident: OpenIncident): OpenIncident {
    if (incident.isShared) this.#shared.set(incident.group, incident);
    else this.#own.set(incident.alertId, incident);
    return incident;
  }

  #compare(feed: Feed, nowMs: number): void {
    const firing = new Map(feed.firing().map((alert) => [alert.id, alert]));
    this.#awaitsEnds = false;
    const endOf = (id: string, { outline }: OpenIncident): AlertEnd | undefined => {
      const end = feed.endOf(id, outline.source);
      this.#awaitsEnds ||= !end;
      return end;
    };
    for (const [id, incident] of this.#own) {
      const alert = firing.get(id);
      const end = alert ? undefined : endOf(id, incident);
      if (end) this.#end(incident, end);
      if (!alert) continue;
      alert.incidentId = incident.outline.id;
      incident.follow(alert, nowMs);
      firing.delete(id);
    }
    for (const incident of this.#shared.values()) {
      let end: AlertEnd | undefined;
      for (const id of incident.members.keys()) {
        const alert = firing.get(id);
        if (alert) alert.incidentId = incident.outline.id;
        else if ((end = endOf(id, incident))) incident.endMember(id, end);
        firing.delete(id);
      }
      if (incident.members.size === 0) this.#end(incident, end ?? { reason: "unwatched", timeMs: nowMs });
    }
    // An inhibited alert gets no incident of its own. It is mentioned in the incident of the alert that inhibits it.
    const fresh = [...firing.values()].filter(({ inhibitedBy, severity }) => !inhibitedBy && severity !== "notice");
    if (fresh.length > 0) this.#start(fresh, nowMs);
  }

  #start(alerts: RecordedAlert[], nowMs: number): void {
    this.#ended.forgetOld(nowMs);
    const ownCounts = new Map<string, number>();
    for (const { group } of this.#own.values()) ownCounts.set(group, (ownCounts.get(group) ?? 0) + 1);
    for (const alert of alerts.sort((a, b) => b.rank - a.rank)) {
      const group = groupOf(alert);
      const count = ownCounts.get(group) ?? 0;
      ownCounts.set(group, count + 1);
      const hasRoom = count < MAX_OWN_INCIDENTS && this.#own.size < MAX_OWN_INCIDENTS_IN_ALL;
      const isAboutTarget = Object.keys(alert.subject).length === 0;
      const incident = hasRoom || isAboutTarget ? this.#startOwn(alert, nowMs) : this.#share(alert, group, nowMs);
      alert.incidentId = incident.outline.id;
    }
  }

  /** An alert that fires for the third time within `FLAP_MS` reopens its last incident instead of getting a new one. */
  #startOwn(alert: Alert, nowMs: number): OpenIncident {
    const earlier = this.#ended.of(alert.id, nowMs);
    const reopened = earlier.length >= 2 && new OpenIncident({ ...earlier.at(-1)!, endedMs: null, end: undefined });
    const incident = this.#add(reopened || OpenIncident.of(alert));
    incident.addFiring(alert, nowMs);
    incident.follow(alert, nowMs);
    return incident;
  }

  #share(alert: Alert, group: string, nowMs: number): OpenIncident {
    let incident = this.#shared.get(group);
    if (!incident) (incident = this.#add(OpenIncident.sharedBy(alert))).addFiring(alert, nowMs);
    incident.addMember(alert);
    return incident;
  }

  #end(incident: OpenIncident, end: AlertEnd): void {
    incident.end(end);
    if (incident.isShared) this.#shared.delete(incident.group);
    else {
      this.#own.delete(incident.alertId);
      this.#ended.add(incident);
    }
    this.#write(incident);
  }

  #write(open: OpenIncident): void {
    const { archive, recall, clock } = this.options;
    const { outline, allMembers: others } = open;
    const steps = open.unwrittenSteps.splice(0);
    open.noteWrite(clock.now());
    this.#inBackground(async () => {
      const recalled = recall(outline.source, outline.subject);
      // If the incident's file was damaged or deleted meanwhile, a new file is written with an empty timeline and empty
      // charts as its base.
      const kept = await archive.read(outline.id).catch(() => undefined);
      const incident = {
        ...outline,
        others,
        course: kept?.course ?? [],
        node: kept?.node ?? NO_CHART,
        queue: kept?.queue,
      };
      await archive.keep(withAdditions(incident, { ...recalled, steps: [...recalled.steps, ...steps] }));
    });
  }

  #inBackground(work: () => Promise<void>): void {
    this.#writes.run(work).catch((error) => this.options.log.error(toProblem(error), "an incident could not be saved"));
  }
}
