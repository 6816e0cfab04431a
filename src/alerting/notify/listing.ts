import type { Alert } from "../state/alert.js";

/** A group names this many alerts of each team. The others are counted, and take the places of those that end. */
export const MAX_LISTED_PER_TEAM = 50;

/**
 * Chooses the alerts that get the free places in a group's messages. The result has each team's worst alert first,
 * then each team's second worst and so on, so that the first lines of a message show every team.
 *
 * @param alerts One alert for each subject that has no place yet.
 * @param listedTeams The team of each alert that already has a place.
 */
export function chooseAlertsToList(alerts: readonly Alert[], listedTeams: readonly (string | undefined)[]): Alert[] {
  const teams = new Map<string | undefined, { places: number; worst: Alert[] }>();
  for (const alert of alerts) {
    const { labels } = alert;
    let team = teams.get(labels.team);
    if (!team) {
      const places = MAX_LISTED_PER_TEAM - listedTeams.filter((name) => name === labels.team).length;
      teams.set(labels.team, (team = { places, worst: [] }));
    }
    // An insertion into a short list, since sorting thousands of alerts at every review would cost far more.
    const { places, worst } = team;
    let at = worst.length;
    while (at > 0 && worst[at - 1]!.rank < alert.rank) at--;
    if (at >= places) continue;
    worst.splice(at, 0, alert);
    if (worst.length > places) worst.pop();
  }
  const lists = [...teams.values()].map(({ worst }) => worst);
  return Array.from({ length: MAX_LISTED_PER_TEAM }).flatMap((_, at) =>
    lists.flatMap((list) => list.slice(at, at + 1)),
  );
}
