import type { Labels } from "../model/metric.js";
import type { TunedCheck } from "./check.js";
import type { Held, Lack, Verdict } from "./conditions.js";
import { finderIn, subjectOf } from "./vector.js";

export interface Moment {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

/** One subject for which a condition holds. */
export interface Episode extends Held {
  readonly since: Moment;
  value: number;
  remark: string | undefined;
  firing: boolean;
  /** It has held for a good part of the check's duration, so it is more than noise. */
  isSettled: boolean;
}

/** What outlives a reload and a restart. */
export interface KeptEpisode {
  readonly alert: string;
  readonly labels: Labels;
  readonly sinceMs: number;
  readonly firing: boolean;
}

const SETTLED_SHARE = 1 / 4;
/** A pending episode that is overdue by more than this at a start was not watched meanwhile, and starts again. */
const MAX_OVERDUE_MS = 5 * 60_000;
const NONE: readonly Episode[] = [];

/** The state of one check on one resource: for whom its condition holds, and since when. */
export class Alert {
  /** While it lacks something, these are as they were when it was last judged. */
  episodes = NONE;
  lacks: Lack | undefined = "input";
  /** False while the check makes no sense for the resource as it is. */
  applies = true;
  hadInput = false;
  omitted = 0;
  /** Its `alert` and `severity`, in the table that the checks write. */
  labelSet = -1;

  constructor(readonly check: TunedCheck) {}

  /** Those that are worth telling of. */
  get shown(): readonly Episode[] {
    const { episodes, lacks, check } = this;
    if (episodes.length === 0) return NONE;
    return episodes.filter(({ firing, isSettled }) => firing || (!lacks && (isSettled || !check.wavers)));
  }

  /** Returns whether anything but the figures has changed. */
  take({ holding, omitted, lacks }: Verdict, now: Moment): boolean {
    const before = this.episodes;
    const wasJudged = !this.lacks;
    this.lacks = lacks;
    this.omitted = omitted;
    this.hadInput ||= lacks !== "input";
    if (before.length + holding.length === 0) return false;
    if (lacks === "input") this.episodes = before.filter(({ firing }) => firing);
    if (lacks) return wasJudged || this.episodes.length < before.length;

    const { forMs } = this.check;
    const earlier = finderIn(before);
    let changed = !wasJudged || holding.length !== before.length;
    this.episodes = holding.map(({ subject, value, remark }, at) => {
      const known = earlier(subject, at);
      const episode = known ?? { subject, since: now, value, remark, firing: false, isSettled: false };
      const heldMs = now.monotonicMs - episode.since.monotonicMs;
      const [firing, isSettled] = [heldMs >= forMs, heldMs >= forMs * SETTLED_SHARE];
      changed ||= !known || firing !== episode.firing || isSettled !== episode.isSettled;
      episode.value = value;
      episode.remark = remark;
      episode.firing = firing;
      episode.isSettled = isSettled;
      return episode;
    });
    return changed;
  }

  /** Ends every episode. Returns whether there was one. */
  clear(): boolean {
    const had = this.episodes.length > 0;
    this.episodes = NONE;
    return had;
  }

  /** @param all Also those that have only just begun, of which a busy broker has new ones in every round. */
  keep(all: boolean): KeptEpisode[] {
    return this.episodes
      .filter(({ isSettled }) => all || isSettled)
      .map(({ subject: { labels }, since, firing }) => ({
        alert: this.check.name,
        labels,
        sinceMs: since.wallMs,
        firing,
      }));
  }

  /** Goes on with those of these episodes that are its own. */
  resume(kept: readonly KeptEpisode[], now: Moment, afterRestart: boolean): void {
    const { name, forMs, scope } = this.check;
    this.episodes = kept.flatMap(({ alert, labels, sinceMs, firing }) => {
      const heldMs = Math.max(now.wallMs - sinceMs, firing ? forMs : 0);
      if (alert !== name || scope?.admits(labels) === false) return [];
      if (afterRestart && !firing && heldMs > forMs + MAX_OVERDUE_MS) return [];
      const since = { wallMs: sinceMs, monotonicMs: now.monotonicMs - heldMs };
      const isSettled = heldMs >= forMs * SETTLED_SHARE;
      return { subject: subjectOf(labels), since, value: NaN, remark: undefined, firing, isSettled };
    });
    if (this.episodes.length > 0) this.lacks = "history";
  }
}
