/**
 * A notification before it is formatted for Slack, PagerDuty or another service. Unsent notifications are saved on
 * disk, so the type has a schema to read them back with.
 */
import * as z from "zod";

export const alertEnd = z.object({
  reason: z.enum(["resolved", "unwatched", "deleted"]),
  timeMs: z.number(),
  lastSeenMs: z.number().optional(),
  detail: z.string().optional(),
});

export const notifiedAlert = z.object({
  /**
   * Identifies the queue, node or other object that the alert is about, among the alerts of the same check. For a fault
   * of the whole cluster, the key is the same on every node.
   */
  key: z.string(),
  labels: z.record(z.string(), z.string()),
  sinceMs: z.number(),
  summary: z.string(),
  advice: z.string(),
  /** One sentence for each broker client that causes the fault, such as a consumer that does not acknowledge. */
  culprits: z.array(z.string()),
  /** One sentence for each alert that this alert inhibits. */
  related: z.array(z.string()).optional(),
  /** Sentences on what changed on the broker shortly before the fault, such as a removed binding. */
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
  /**
   * The key of the alert group that the notification is about: the alerts of one check and severity on one broker or
   * cluster.
   */
  group: z.string(),
  /**
   * `changed` is an update to an earlier notification: some alerts have started or ended, and at least one still fires.
   */
  kind: z.enum(["started", "changed", "ended", "test"]),
  timeMs: z.number(),
  /** New alerts come first. */
  firing: z.array(notifiedAlert),
  ended: z.array(notifiedAlert.extend({ end: alertEnd })),
  /** How many more alerts are firing than `firing` lists. */
  omitted: z.number().optional(),
  remark: z.string().optional(),
});

export type NotifiedAlert = z.output<typeof notifiedAlert>;
export type Notification = z.output<typeof notification>;
export type EndedAlert = Notification["ended"][number];

/**
 * When merging leaves a notification with more ended alerts than this, it drops the further ones that were never
 * notified as firing.
 */
const MAX_ENDED = 200;

/**
 * Merges two consecutive unsent notifications of an alert group into one. An ended alert is never dropped if the
 * receiver has been told that it fires.
 */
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
