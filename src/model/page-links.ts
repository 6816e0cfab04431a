/**
 * The addresses of the status page's views. Notifications link to them, and the page uses them for its own links.
 * `base` is `server.external_url`, or the empty string for a link within the page.
 */
import type { Labels } from "./metric.js";

/** Identifies a queue on the status page. */
export interface QueueAddress {
  readonly vhost: string;
  readonly name: string;
  /** `topic_endpoint` for a Solace topic endpoint, which may have the same name as a queue. */
  readonly type?: string;
  /** Tells apart queues of the same name in different clusters. The link stays valid after a failover. */
  readonly cluster?: string;
  /** The key of a broker in `/api/status`, for a broker that is in no cluster. */
  readonly broker?: string;
}

/** The address of a view, such as `#queues?sort=wait`. Parameters that are undefined or empty are left out. */
export function pageLink(base: string, view: string, parameters: Record<string, string | undefined> = {}): string {
  const given = Object.entries(parameters).filter((entry): entry is [string, string] => Boolean(entry[1]));
  const query = given.length > 0 ? `?${String(new URLSearchParams(given))}` : "";
  return `${base && base.replace(/\/*$/, "/")}#${view}${query}`;
}

export function queueLink(base: string, { vhost, name, type, cluster, broker }: QueueAddress): string {
  return pageLink(base, "queue", { vhost, name, type, ...(cluster ? { cluster } : { broker }) });
}

export function incidentLink(base: string, id: string): string {
  return pageLink(base, "incident", { id });
}

/** Opens the form that silences the alerts which have all of these labels. */
export function silenceLink(base: string, labels: Labels): string {
  return pageLink(base, "silence", { filter: JSON.stringify(labels) });
}
