import * as z from "zod";
import { anyKindOf } from "../../schema/kinds.js";
import { remoteKeys } from "../../schema/remote.js";
import { interval } from "../../schema/values.js";
import type { NotifierConfig } from "./integration.js";
import { secretUrl } from "./secret-url-client.js";
import { integrations } from "./table.js";

/** The name of each notifier in logs and metrics. */
export function namesOf(notifiers: readonly NotifierConfig[]): string[] {
  return notifiers.map(({ name, type }, index) => {
    const earlier = notifiers.slice(0, index).filter((other) => other.type === type).length;
    return name ?? (earlier === 0 ? type : `${type}-${earlier + 1}`);
  });
}

export const notify = z.array(anyKindOf(integrations)).superRefine((notifiers, context) => {
  namesOf(notifiers).forEach((name, index, names) => {
    const message = `notify[${names.indexOf(name)}] has the same name`;
    if (names.indexOf(name) < index) context.addIssue({ code: "custom", path: [index, "name"], message });
  });
});

export const heartbeat = z.strictObject({
  url: secretUrl.describe("Requested with GET, as written."),
  interval: interval.prefault("1m").describe("The time between two requests."),
  ...remoteKeys,
});

export type HeartbeatConfig = z.output<typeof heartbeat>;
