import { TopScores } from "../../model/top-scores.js";
import type { OpenAlert } from "./open-alert.js";

const MAX_SUBJECTS = 50;
/**
 * An alert that is among the 50 shown is displaced only by an alert this many times worse, so that alerts with similar
 * values do not keep swapping.
 */
const STEADINESS = 2;

/** The alerts of one team that are shown for a check, worst first, and the number that are not. */
export interface TeamListing {
  readonly listed: readonly OpenAlert[];
  readonly omitted: number;
}

/**
 * Chooses the alerts of one check that the status and the metrics show: for each team the worst 50, with firing ones
 * before pending ones. Notifiers and incidents get every alert.
 */
export function listAlerts(alerts: Iterable<OpenAlert>): TeamListing[] {
  const teams = new Map<string, { count: number; firing: TopScores<OpenAlert>; pending: TopScores<OpenAlert> }>();
  for (const alert of alerts) {
    const { rank, isListed, state, cause } = alert;
    alert.isListed = false;
    // A pending alert whose condition cannot be evaluated is not shown. It exists only to keep its `for` timer.
    if (state === "pending" && cause) continue;
    let team = teams.get(alert.team);
    if (!team)
      teams.set(
        alert.team,
        (team = { count: 0, firing: new TopScores(MAX_SUBJECTS), pending: new TopScores(MAX_SUBJECTS) }),
      );
    team.count++;
    team[state].offer(!isListed ? rank : rank > 0 ? rank * STEADINESS : rank / STEADINESS, alert);
  }
  return [...teams.values()].map(({ count, firing, pending }) => {
    const worstFirst = (some: TopScores<OpenAlert>): OpenAlert[] => some.best.sort((a, b) => b.rank - a.rank);
    const listed = [...worstFirst(firing), ...worstFirst(pending)].slice(0, MAX_SUBJECTS);
    for (const alert of listed) alert.isListed = true;
    return { listed, omitted: count - listed.length };
  });
}
