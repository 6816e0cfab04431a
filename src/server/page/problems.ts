/** Groups the alerts and the gateway's own failures into the cards at the top of the page, most urgent first. */
import type { CheckResult } from "../../checks/result.js";
import type { Problem } from "../../model/errors.js";
import { isInformational } from "../../model/informational.js";
import type { PageStatus } from "../page-api/status.js";
import { counted } from "./format.js";
import { clusterOf, isBroker, nameOf, type Resource } from "./resources.js";

/**
 * The levels of a problem on the status page, the most urgent first. `watching` is a pending alert whose condition also
 * comes and goes on healthy brokers. `inhibited` is an alert that another alert has caused.
 */
export const LEVELS = ["critical", "warning", "pending", "notice", "silenced", "watching", "inhibited"] as const;
export type Level = (typeof LEVELS)[number];

/** A pending or firing alert, with the broker, host or scrape target on which it was raised. */
export type Alert = CheckResult & { readonly resource: Resource; readonly level: Level };

/**
 * One card in the page's list of problems. It holds the alerts of one check on one node or cluster, or one failure of
 * the gateway, such as a failing export.
 */
export interface ProblemCard {
  /** The card's id, which stays the same while the problem lasts, even when a pending alert starts to fire. */
  readonly id: string;
  /** The most urgent level among `alerts`. */
  level: Level;
  readonly title: string;
  /** The names of the broker nodes, exporters, notifiers or other gateways that have the problem. */
  readonly where: string[];
  /** The `key` in `/api/status` of each broker, host or scrape target that has the problem. */
  readonly resourceKeys: string[];
  readonly alerts: Alert[];
  /** The alerts and failures that this problem causes. The page lists them inside this card. */
  readonly effects: ProblemCard[];
  readonly failure?: Problem;
}

export function byUrgency(a: { level: Level }, b: { level: Level }): number {
  return LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level);
}

export function alertsOf(resource: Resource): Alert[] {
  const levelOf = (check: CheckResult): Level => {
    if (check.inhibitedBy !== undefined) return "inhibited";
    if (check.silencedBy?.length) return "silenced";
    if (check.state === "pending") return check.fluctuates ? "watching" : "pending";
    return check.severity;
  };
  const open = resource.checks.filter(({ sinceMs }) => sinceMs !== undefined);
  return open.map((check) => ({ ...check, resource, level: levelOf(check) }));
}

/**
 * Builds the page's list of problems. A failing scrape, export or notification gets a card at once, without waiting for
 * an alert about it to fire.
 */
export function problemsOf(status: PageStatus, resources: readonly Resource[]): ProblemCard[] {
  const failing = (title: string, where: string, failure: Problem | undefined): ProblemCard[] =>
    failure ? [failureCard(title, where, [], failure)] : [];
  const cards = alertCards(resources.flatMap(alertsOf), status.clusterWide);
  const isEffect = ({ level }: ProblemCard): boolean => level === "inhibited";
  const shown = cards.filter((card) => !isEffect(card));
  const listUnder = (cause: ProblemCard | undefined, effect: ProblemCard): void =>
    void (cause?.effects ?? shown).push(effect);

  for (const effect of cards.filter(isEffect)) {
    const causes = shown.filter(({ title }) => title === effect.alerts[0]!.inhibitedBy);
    listUnder(causes.find(({ resourceKeys }) => resourceKeys.includes(effect.resourceKeys[0]!)) ?? causes[0], effect);
  }
  for (const resource of resources.filter(({ peer }) => peer?.ok !== false)) {
    const isDown = ({ title, resourceKeys }: ProblemCard): boolean =>
      title === "BrokerDown" && resourceKeys.includes(resource.key);
    for (const effect of collectionCards(resource)) listUnder(shown.find(isDown), effect);
  }
  return [
    ...shown.filter(({ failure }) => !failure),
    ...status.exporters.flatMap(({ name, error }) => failing("Cannot export", name, error)),
    ...status.notifiers.flatMap(({ name, error }) => failing("Cannot notify", name, error)),
    ...status.peers.flatMap(({ url, error }) => failing("Cannot reach a peer", url, error)),
    ...shown.filter(({ failure }) => failure),
  ].sort(byUrgency);
}

/** Puts the alerts of one check on one node, or on one cluster for a cluster-wide check, on one card. */
export function alertCards(alerts: readonly Alert[], clusterWide: readonly string[]): ProblemCard[] {
  const cards = new Map<string, ProblemCard>();
  const listed = new Set<string>();
  for (const alert of alerts) {
    const { alert: title, resource, level, labels } = alert;
    const isShared = clusterWide.includes(title);
    const scope = !isShared ? resource.key : isBroker(resource) ? (clusterOf(resource) ?? resource.key) : "";
    const id = JSON.stringify([title, scope, alert.inhibitedBy]);
    const card = cards.get(id) ?? { id, level, title, where: [], resourceKeys: [], alerts: [], effects: [] };
    cards.set(id, card);
    if (byUrgency(alert, card) < 0) card.level = level;
    if (!card.resourceKeys.includes(resource.key)) {
      card.resourceKeys.push(resource.key);
      card.where.push(nameOf(resource));
    }
    const subject = id + JSON.stringify(Object.entries(labels).sort());
    if (!listed.has(subject)) card.alerts.push(alert);
    listed.add(subject);
  }
  for (const card of cards.values()) card.alerts.sort(byUrgency);
  return [...cards.values()].sort(byUrgency);
}

function failureCard(title: string, where: string, resourceKeys: string[], failure: Problem): ProblemCard {
  const id = JSON.stringify([title, resourceKeys[0] ?? where, failure.code]);
  return { id, level: "warning", title, where: [where], resourceKeys, alerts: [], effects: [], failure };
}

/**
 * Builds the cards for one target's scrape errors and warnings. Endpoints that fail with the same error code, as all do
 * when their broker is down, share one card.
 */
function collectionCards(resource: Resource): ProblemCard[] {
  const card = (title: string, failure: Problem): ProblemCard =>
    failureCard(title, nameOf(resource), [resource.key], failure);
  const failing = resource.endpoints.flatMap(({ name, error }) => (error ? { name, error } : []));
  const failures = [...new Set(failing.map(({ error }) => error.code))].map((code) => {
    const alike = failing.filter(({ error }) => error.code === code);
    return card(`Cannot collect ${alike.map(({ name }) => name).join(", ")}`, alike[0]!.error);
  });
  const warnings = resource.endpoints
    .filter(({ error }) => !error)
    .flatMap(({ name, warnings }) =>
      warnings.filter((warning) => !isInformational(warning)).map((warning) => card(`Collecting ${name}`, warning)),
    );
  return [...failures, ...warnings];
}

/**
 * Counts the problems by level, as in "1 critical, 2 warnings", and gives the most urgent level. Pending alerts that
 * also come and go on healthy brokers are not counted. Returns `undefined` if the count is zero.
 */
export function tallyOf(cards: readonly ProblemCard[]): { level: Level; text: string } | undefined {
  const counts = LEVELS.filter((level) => level !== "watching")
    .map((level) => ({ level, count: cards.filter((card) => card.level === level).length }))
    .filter(({ count }) => count > 0);
  const texts = counts.map(({ level, count }) =>
    level === "warning" || level === "notice" ? counted(count, level) : `${count} ${level}`,
  );
  return counts[0] && { level: counts[0].level, text: texts.join(", ") };
}
