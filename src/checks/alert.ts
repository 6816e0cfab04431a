import type { Labels } from "../model/metric.js";
import type { TunedCheck } from "./check.js";
import type { Held, Verdict } from "./conditions.js";
import type { CheckResult } from "./result.js";
import { keyOf } from "./view.js";
import { fillSummary, formatValue } from "./wording.js";

interface Subject extends Held {
  readonly value: number;
  /** When the condition began to hold, on the monotonic clock and on the wall clock. */
  readonly since: Moment;
}

export interface Moment {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

/** The state of one check on one resource: for whom its condition holds, and since when. */
export class Alert {
  subjects: readonly Subject[] = [];
  lacks: "input" | "history" | undefined = "input";
  /** False while the check makes no sense for the resource as it is. */
  applies = true;
  #omitted = 0;

  constructor(public check: TunedCheck) {}

  get firing(): Labels[] {
    return this.subjects.filter((subject) => subject.firing).map(({ labels }) => labels);
  }

  take(verdict: Verdict, now: Moment): void {
    const before = new Map(this.subjects.map((subject) => [keyOf(subject.labels), subject.since]));
    const { holding = [], omitted = 0 } = "holding" in verdict ? verdict : {};
    this.lacks = "lacks" in verdict ? verdict.lacks : undefined;
    this.#omitted = omitted;
    this.subjects = holding.map(({ labels, value }) => {
      const since = before.get(keyOf(labels)) ?? now;
      return { labels, value, since, firing: now.monotonicMs - since.monotonicMs >= this.check.forMs };
    });
  }

  /**
   * One result for each subject, or a single one for a check that passes or is unjudged.
   * @param remark Added to the summary of each subject.
   */
  results(remark = ""): CheckResult[] {
    const { name: alert, severity, summary, advice, needs, unit } = this.check;
    if (!this.applies) return [];
    if (this.subjects.length === 0) {
      const missing = this.lacks === "history" ? "needs more history" : `needs ${needs}`;
      const state = this.lacks ? "unjudged" : "passing";
      return [{ alert, severity, state, labels: {}, summary: this.lacks ? missing : "", advice }];
    }
    return this.subjects.map(({ labels, value, since, firing }, index) => ({
      alert,
      severity,
      state: firing ? "firing" : "pending",
      labels,
      sinceMs: since.wallMs,
      omitted: index === 0 && this.#omitted > 0 ? this.#omitted : undefined,
      summary: fillSummary(summary, labels, formatValue(value, unit)) + remark,
      advice,
    }));
  }
}
