export type { Plan as EncodeTask } from "../plan.js";

/** @deprecated Only `Pool.encode` uses it, which has no caller. */
export function seriesIn(plans: readonly { series: number }[]): number {
  return plans.reduce((sum, { series }) => sum + series, 0);
}
