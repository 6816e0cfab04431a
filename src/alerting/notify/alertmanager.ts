import * as z from "zod";
import { url } from "../../schema/values.js";
import type { Told } from "./notice.js";
import { notifierKeys, type Service } from "./service.js";

const REPEAT_MS = 60_000;
/** As Prometheus does it: an alert outlives three repeats that fail. */
const VALID_MS = 4 * REPEAT_MS;

const schema = z.strictObject({
  type: z.literal("alertmanager").describe("Prometheus's Alertmanager. List each instance of a cluster."),
  url: url.describe("`/api/v2/alerts` is appended unless it is there."),
  ...notifierKeys,
});

/** An alert as Alertmanager's API and its webhook both have it. */
export function alertOf({ labels, sinceMs, summary, advice, omitted, culprits }: Told, endMs?: number): object {
  return {
    labels,
    annotations: {
      summary,
      description: advice,
      ...(culprits.length > 0 && { culprits: culprits.join("\n") }),
      ...(omitted && { omitted: String(omitted) }),
    },
    startsAt: new Date(sinceMs).toISOString(),
    // An end before the start is refused, and the clock may have stepped back.
    endsAt: endMs === undefined ? "0001-01-01T00:00:00Z" : new Date(Math.max(sinceMs, endMs)).toISOString(),
  };
}

export const alertmanager: Service<z.output<typeof schema>> = {
  type: "alertmanager",
  schema,
  path: "/api/v2/alerts",
  repeatMs: REPEAT_MS,
  body: ({ firing, ended, timeMs }, _, nowMs) => [
    ...firing.map((one) => alertOf(one, nowMs + VALID_MS)),
    ...ended.map((one) => alertOf(one, timeMs)),
  ],
};
