/** A message before an integration puts it into its own format. Messages wait on disk, so they have a schema. */
import * as z from "zod";

export const alertEnd = z.object({
  reason: z.enum(["resolved", "unwatched", "deleted"]),
  timeMs: z.number(),
  lastSeenMs: z.number().optional(),
  detail: z.string().optional(),
});

export const notifiedAlert = z.object({
  /** Identifies the subject within its group. Every node gives a fault of the whole cluster the same key. */
  key: z.string(),
  labels: z.record(z.string(), z.string()),
  sinceMs: z.number(),
  summary: z.string(),
  advice: z.string(),
  /** A sentence for each client behind the fault. */
  culprits: z.array(z.string()),
  /** Sentences on the alerts that this one inhibits. */
  related: z.array(z.string()).optional(),
  /** Sentences on what changed shortly before the fault. */
  changes: z.array(z.string()).optional(),
  /** The nodes that report a fault of the whole cluster. */
  nodes: z.array(z.string()).optional(),
  /** The cluster has no configured name, so `broker_cluster` holds an id that means nothing to a reader. */
  isClusterUnnamed: z.boolean().optional(),
  /** Why the gateway cannot tell at present whether the fault goes on. */
  unconfirmed: z.string().optional(),
  incidentId: z.string().optional(),
  /** No earlier message has named this alert. */
  isNew: z.boolean().optional(),
});

export const notification = z.object({
  /** The key of the group: one check at one severity, on one broker or cluster. */
  group: z.string(),
  /** `changed` means that alerts have joined or left the group, and that some still fire. */
  kind: z.enum(["started", "changed", "ended", "test"]),
  timeMs: z.number(),
  /** New alerts come first. */
  firing: z.array(notifiedAlert),
  ended: z.array(notifiedAlert.extend({ end: alertEnd })),
  /** How many more alerts of the group fire than `firing` lists. */
  omitted: z.number().optional(),
  remark: z.string().optional(),
});

export type NotifiedAlert = z.output<typeof notifiedAlert>;
export type Notification = z.output<typeof notification>;
export type EndedAlert = Notification["ended"][number];

/** A merged message with more ends than this leaves out the alerts whose start was never sent. */
const MAX_ENDED = 200;

/** One message that says what two consecutive unsent messages of a group would have said. It keeps every end that is owed. */
export function mergeNotifications(earlier: Notification, later: Notification): Notification {
  const newKeys = new Set(earlier.firing.flatMap(({ key, isNew }) => (isNew ? key : [])));
  const endedKeys = new Set(earlier.ended.map(({ key }) => key));
  const laterKeys = new Set([...later.firing, ...later.ended].map(({ key }) => key));
  const isUnsent = ({ key, isNew }: NotifiedAlert): boolean => !endedKeys.has(key) && (newKeys.has(key) || !!isNew);
  const marked = <One extends NotifiedAlert>(one: One): One => ({ ...one, isNew: isUnsent(one) });
  const ended = [...earlier.ended.filter(({ key }) => !laterKeys.has(key)), ...later.ended.map(marked)];
  return {
    ...later,
    kind: later.kind === "ended" ? "ended" : earlier.kind === "started" ? "started" : "changed",
    firing: later.firing.map(marked),
    ended: ended.filter(({ isNew }, index) => !isNew || index < MAX_ENDED),
  };
}
