import type { QueueDefinition, Topology } from "../../model/topology.js";

export function deadLetterQueues(_: Topology, { settings }: QueueDefinition): string[] {
  return settings.deadLetterQueue ? [settings.deadLetterQueue] : [];
}
