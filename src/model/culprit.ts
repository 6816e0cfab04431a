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
