/** A queue, a node or an incident opens under an address of its own, which can be sent to a colleague. */
import type { Labels } from "../../model/metric.js";

export function queueAddress(source: string, { vhost = "", queue = "", queue_type }: Partial<Labels>): string {
  return `#${String(new URLSearchParams({ source, vhost, queue, ...(queue_type && { queue_type }) }))}`;
}

export function nodeAddress(source: string): string {
  return `#${String(new URLSearchParams({ source }))}`;
}

export function incidentAddress(incident: string): string {
  return `#${String(new URLSearchParams({ incident }))}`;
}

/** What the address asks to be opened. The address of a section asks for nothing. */
export function opened(): Labels | undefined {
  const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return (asked.source ?? asked.incident) ? asked : undefined;
}
