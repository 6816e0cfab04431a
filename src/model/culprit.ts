import { formatBytes } from "./format.js";
import type { Labels } from "./metric.js";

/**
 * The kind of evidence that ties a client to a check's subject. A broker that has no such evidence names nobody.
 *
 * - `unacked`: the client holds unacknowledged messages of the queue, or of any queue if the subject is the node.
 * - `redelivering`: the queue delivers messages to the client again, or the client rejects them.
 * - `lag`: the client reads the stream and is behind.
 * - `publishing`: the client published to the subject's `queue` or `exchange`.
 * - `unroutable`: the client published messages that matched no queue.
 * - `bytes`: the client sends the most bytes, which is what fills memory and disk.
 * - `connections`, `channels`, `queues`: the client has many of them open, within the subject's `vhost` or `user`.
 */
export type Suspicion =
  "unacked" | "redelivering" | "lag" | "publishing" | "unroutable" | "bytes" | "connections" | "channels" | "queues";

/** A request to find the clients that cause a pending or firing alert on one node, queue, exchange or user. */
export interface Inquiry {
  readonly suspicion: Suspicion;
  /** The labels of the object that the alert is about, such as `vhost` and `queue`. Empty for the whole node. */
  readonly labels: Labels;
}

/**
 * A client that the broker's statistics show to be a cause of an alert, with those statistics. Clients choose their own
 * names, so these strings are never used as metric labels.
 */
export interface Culprit {
  /** The name that the client gave its connection, or else the broker's name for the connection. */
  name: string;
  user?: string;
  address?: string;
  /**
   * The broker's unique name for the connection, which tells apart instances of an application that use the same client
   * name.
   */
  connection?: string;
  unacked?: number;
  /** The number of connections that the client has open. */
  connections?: number;
  /** How many of the client's open connections were opened in the last minute. */
  opened?: number;
  /** The number of channels that the client has open. */
  channels?: number;
  /** The number of exclusive queues that the client owns. */
  queues?: number;
  /** Messages that the client publishes per second. */
  publishRate?: number;
  /** Messages published over the connection. */
  published?: number;
  /** Messages published over the connection that matched no queue. */
  unroutable?: number;
  /** Deliveries to the connection of messages that had been delivered before. */
  redelivered?: number;
  /** Bytes a second that the client sends. */
  byteRate?: number;
  /** Bytes that the client has sent over the connection. */
  bytes?: number;
  /** The number of messages that the client is behind the end of a stream. */
  lag?: number;
}

const FIGURES: [Exclude<keyof Culprit, "name" | "user" | "address" | "connection">, string][] = [
  ["unacked", "holds # unacknowledged"],
  ["connections", "has # connections open"],
  ["opened", "opened # in the last minute"],
  ["channels", "has # channels open"],
  ["queues", "owns # queues"],
  ["byteRate", "sends # a second"],
  ["bytes", "has sent #"],
  ["publishRate", "publishes # a second"],
  ["published", "has published #"],
  ["unroutable", "has published # that matched no queue"],
  ["redelivered", "has been sent # again"],
  ["lag", "is # behind"],
];

/** The evidence against a client in words, such as "holds 685 unacknowledged". */
export function accusationOf(culprit: Culprit): string {
  const written = (value: number): string =>
    value < 10 ? String(Number(value.toFixed(1))) : String(Math.round(value)).replace(/\B(?=(?:\d{3})+$)/g, ",");
  return FIGURES.flatMap(([figure, words]) => {
    const value = culprit[figure];
    const format = figure === "bytes" || figure === "byteRate" ? formatBytes : written;
    return value === undefined ? [] : words.replace("#", format(value));
  }).join(", ");
}

/** Describes a client that causes an alert, such as "billing-7 (user app, 10.0.0.7:51234) holds 685 unacknowledged". */
export function describeCulprit(culprit: Culprit): string {
  const { name, user, address } = culprit;
  const known = [user && `user ${user}`, address !== name && address].filter(Boolean).join(", ");
  return [name, known && `(${known})`, accusationOf(culprit)].filter(Boolean).join(" ");
}
