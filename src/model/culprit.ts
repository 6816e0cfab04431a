import type { Labels } from "./metric.js";

/** What a check suspects clients of: holding messages, opening or leaking connections, flooding, or falling behind. */
export type Suspicion = "unacked" | "connections" | "publishing" | "lag";

/** What a check that is pending or firing wants to know of one of its subjects. */
export interface Inquiry {
  readonly suspicion: Suspicion;
  /** Such as `vhost` and `queue`. Empty for the whole node. */
  readonly labels: Labels;
}

/** A client behind a check, with the figures that accuse it. Its texts are the client's choice, and never labels. */
export interface Culprit {
  /** What the client calls itself, else what the broker calls it. */
  name: string;
  user?: string;
  address?: string;
  unacked?: number;
  /** How many it has open. */
  connections?: number;
  /** How many of those it opened in the last minute. */
  opened?: number;
  /** Messages a second. */
  publishRate?: number;
  /** Messages published over the connection. */
  published?: number;
  /** Messages that it is behind. */
  lag?: number;
}

const FIGURES: [Exclude<keyof Culprit, "name" | "user" | "address">, string][] = [
  ["unacked", "holds # unacknowledged"],
  ["connections", "has # connections open"],
  ["opened", "opened # in the last minute"],
  ["publishRate", "publishes # a second"],
  ["published", "has published #"],
  ["lag", "is # behind"],
];

/** What accuses a client, such as "holds 685 unacknowledged". */
export function accusationOf(culprit: Culprit): string {
  const written = (value: number): string =>
    value < 10 ? String(Number(value.toFixed(1))) : String(Math.round(value)).replace(/\B(?=(?:\d{3})+$)/g, ",");
  return FIGURES.flatMap(([figure, words]) =>
    culprit[figure] === undefined ? [] : words.replace("#", written(culprit[figure])),
  ).join(", ");
}

/** Such as "billing-7 (user app, 10.0.0.7:51234) holds 685 unacknowledged". */
export function describeCulprit(culprit: Culprit): string {
  const { name, user, address } = culprit;
  const known = [user && `user ${user}`, address !== name && address].filter(Boolean).join(", ");
  return [name, known && `(${known})`, accusationOf(culprit)].filter(Boolean).join(" ");
}
