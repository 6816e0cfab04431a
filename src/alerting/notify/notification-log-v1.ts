/**
 * Migrates the record of sent notifications from Brokerscope 0.1, which saved one file for each configured notifier.
 */
import * as z from "zod";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { subjectKey } from "../state/alert.js";
import { digestOf } from "./digest.js";
import type { GroupState } from "./group.js";
import type { NotifierConfig } from "./integration.js";
import { notification, notifiedAlert, type Notification } from "./notification.js";

const oldAlert = notifiedAlert.extend({ omitted: z.number().optional() });
const oldNotification = notification.extend({ firing: z.array(oldAlert), ended: z.array(oldAlert) });
const oldGroup = z.object({
  key: z.string(),
  told: z.array(oldAlert),
  /** For each alert id, the key of the broker or other target that the alert is about. */
  members: z.record(z.string(), z.string()),
  toldAtMs: z.array(z.number()),
  isFlapping: z.boolean(),
  isClusterWide: z.boolean(),
});
const oldState = z.object({ groups: z.array(oldGroup), waiting: z.array(oldNotification) });

/**
 * If version 0.1 saved open alerts or unsent messages for the notifier `configs[index]`, converts them, passes them to
 * `adopt`, and empties the old file.
 */
export function takeVersion1Groups(
  state: SavedState,
  configs: readonly NotifierConfig[],
  index: number,
  adopt: (groups: GroupState[]) => void,
): void {
  const traits = configs.map(({ type, name, match }) => digestOf([type, name ?? match]));
  const twins = traits.slice(0, index).filter((other) => other === traits[index]).length;
  const document = `${configs[index]!.type}-${traits[index]}-${twins}`;
  const { groups = [], waiting = [] } = state.load(document, oldState) ?? {};
  if (groups.length + waiting.length === 0) return;

  // Version 0.1 could delete an alert group while its last message was still unsent. Such alert groups are recreated
  // empty.
  const forgotten = [...new Set(waiting.map(({ group }) => group))]
    .filter((key) => !groups.some((group) => group.key === key))
    .map((key) => ({ key, told: [], members: {}, toldAtMs: [], isFlapping: false, isClusterWide: false }));
  adopt([...groups, ...forgotten].map((group) => convertGroup(group, waiting)));
  state.save(document, { groups: [], waiting: [] });
}

function convertGroup(group: z.output<typeof oldGroup>, waiting: z.output<typeof oldNotification>[]): GroupState {
  const { key, told, members, toldAtMs, isFlapping, isClusterWide } = group;
  const check = key.split(" ")[0]!;
  const entries = told.map((alert) => {
    // Version 0.1 included the `team` label in an alert's id, and current ids do not.
    const labels = (JSON.parse(alert.key) as [string, string][]).filter(([name]) => name !== "team");
    const subject = subjectKey(Object.fromEntries(labels));
    const targets = Object.entries(members).flatMap(([id, target]) => (id.endsWith(alert.key) ? target : []));
    // Version 0.1 saved no target for an alert that had ended but was not yet notified as ended. The target is then
    // taken from the key of the alert group.
    const fallback = isClusterWide ? "" : key.split(" ").slice(2).join(" ");
    const converted = (targets.length > 0 ? targets : [fallback]).map((target) => ({
      id: `${check} ${target} ${subject}`,
      target,
    }));
    return { alert: notifiedAlert.parse(alert), episode: digestOf([key, subject, alert.sinceMs]), members: converted };
  });
  return {
    key,
    isClusterWide,
    entries,
    firingCount: told.reduce((sum, { omitted = 0 }) => sum + 1 + omitted, 0),
    sentAtMs: toldAtMs,
    isFlapping,
    endedEpisodes: {},
    waiting: waiting.filter((one) => one.group === key).map(convertNotification),
  };
}

function convertNotification(old: z.output<typeof oldNotification>): Notification {
  const end = {
    reason: old.remark?.includes("no longer watches") ? "unwatched" : "resolved",
    timeMs: old.timeMs,
  } as const;
  const omitted = old.firing.reduce((sum, alert) => sum + (alert.omitted ?? 0), 0);
  return { ...old, omitted, ended: old.ended.map((alert) => ({ ...alert, end })) };
}
