import type { Problem } from "../../model/errors.js";
import { quoted } from "../../model/remote-text.js";

export type RejectionReason = "invalid" | "collided" | "over_limit";

const NAMES_SHOWN = 5;
const PROBLEMS: Record<RejectionReason, (subject: string) => Problem> = {
  invalid: (fault) => ({ code: "POINTS_INVALID", message: fault, hint: "fix the sender" }),
  collided: (names) => ({
    code: "RELABEL_COLLISION",
    message: `rules leave series of ${names} without a name, or make several identical whose values do not add up`,
    hint: "keep __name__ and a label that tells them apart, or drop the metric",
  }),
  over_limit: (names) => ({
    code: "TOO_MANY_SERIES",
    message: `new series of ${names} need a running total, and the receiver's max_state_size is used up`,
    hint: "send fewer series, or raise max_state_size",
  }),
};

/**
 * Counts the points of one request that are not exported. The client is told about all of them, except for the points
 * that relabel rules drop on purpose.
 */
export class Rejections {
  filtered = 0;
  readonly byReason = new Map<RejectionReason, { points: number; subjects: Set<string> }>();

  get points(): number {
    return [...this.byReason.values()].reduce((sum, { points }) => sum + points, 0);
  }

  /** @param subject The metric's name, or for an invalid point what is wrong with it. */
  add(reason: RejectionReason, subject: string, points = 1): void {
    const known = this.byReason.get(reason) ?? { points: 0, subjects: new Set() };
    this.byReason.set(reason, known);
    known.points += points;
    if (known.subjects.size < NAMES_SHOWN) known.subjects.add(subject);
  }

  problems(): Problem[] {
    return Array.from(this.byReason, ([reason, { subjects }]) => PROBLEMS[reason](quoted([...subjects].join(", "))));
  }
}
