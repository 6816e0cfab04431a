import { FLAP_MS } from "./firing.js";
import type { Outline } from "./incident.js";
import type { OpenIncident } from "./open-incident.js";

const isRecent = ({ endedMs }: Outline, nowMs: number): boolean => nowMs - endedMs! < FLAP_MS;

/** Remembers the single-alert incidents that ended within the last `FLAP_MS`, so that a flapping alert is recognized. */
export class RecentEnds {
  /** The last two incidents of each alert, by its id. The alert that ended longest ago comes first. */
  readonly #byAlert = new Map<string, Outline[]>();

  add({ alertId, outline }: OpenIncident): void {
    const earlier = this.#byAlert.get(alertId) ?? [];
    this.#byAlert.delete(alertId);
    this.#byAlert.set(alertId, [...earlier.slice(-1), outline]);
  }

  /** The alert's last two recent incidents at most, oldest first. */
  of(alertId: string, nowMs: number): Outline[] {
    return this.#byAlert.get(alertId)?.filter((outline) => isRecent(outline, nowMs)) ?? [];
  }

  forgetOld(nowMs: number): void {
    for (const [alertId, outlines] of this.#byAlert) {
      if (isRecent(outlines.at(-1)!, nowMs)) return;
      this.#byAlert.delete(alertId);
    }
  }
}
