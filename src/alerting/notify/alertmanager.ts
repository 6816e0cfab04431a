import * as z from "zod";
import { formatElapsed } from "../../model/format.js";
import type { Labels } from "../../model/metric.js";
import { remoteKeys } from "../../schema/remote.js";
import { url } from "../../schema/values.js";
import { HttpSender } from "./http-sender.js";
import { notifierKeys, type Integration, type SendContext } from "./integration.js";
import type { EndedAlert, Notification, NotifiedAlert } from "./notification.js";
import { addressesOf, endSentence, unconfirmedSentence } from "./wording.js";

const REPEAT_MS = 60_000;
/**
 * Alertmanager resolves an alert at its `endsAt`. Like Prometheus, the gateway sets `endsAt` far enough ahead that the
 * alert stays active if three attempts to resend it fail.
 */
const VALID_MS = 4 * REPEAT_MS;
/**
 * The smallest difference between the gateway's clock and Alertmanager's that counts as skew. A smaller one proves
 * nothing, because the `Date` header has whole seconds and takes time to arrive.
 */
const MAX_SKEW_MS = 20_000;

const schema = z.strictObject({
  type: z.literal("alertmanager").describe("Prometheus's Alertmanager. List each instance of a cluster."),
  url: url.describe("`/api/v2/alerts` is appended unless it is there."),
  ...notifierKeys,
  ...remoteKeys,
});

/** The annotations of an alert, for both Alertmanager's API and its webhook format. Undefined values are not sent. */
function annotationsOf(alert: NotifiedAlert | EndedAlert, context: SendContext): Record<string, string | undefined> {
  const { summary, advice, culprits, changes, related, unconfirmed } = alert;
  const ended = "end" in alert ? alert : undefined;
  // Alertmanager's format calls every ended alert "resolved". If the alert ended because its queue was deleted or is no
  // longer watched, the summary says so, since notification templates print the summary.
  const prefix = { resolved: "", unwatched: "No longer watched: ", deleted: "Deleted: " }[
    ended?.end.reason ?? "resolved"
  ];
  return {
    summary: prefix + summary,
    description: advice,
    culprits: culprits.join("\n") || undefined,
    changes: changes?.join("\n") || undefined,
    related: related?.join("\n") || undefined,
    unconfirmed: unconfirmed && !ended ? unconfirmedSentence(unconfirmed) : undefined,
    end_reason: ended?.end.reason,
    end: ended && endSentence(ended),
    queue_url: addressesOf(alert, context).queue,
  };
}

/** An alert as Alertmanager's API takes it. Alertmanager's webhook format adds `status` and `fingerprint`. */
interface PostableAlert {
  labels: Labels;
  annotations: Record<string, string | undefined>;
  startsAt: string;
  endsAt: string;
  generatorURL: string | undefined;
}

/** @param skewMs How far the receiver's clock is ahead of the gateway's. It is added to `startsAt` and `endsAt`. */
export function postableAlert(
  alert: NotifiedAlert,
  endsMs: number | undefined,
  context: SendContext,
  skewMs = 0,
): PostableAlert {
  const { labels, sinceMs } = alert;
  const iso = (timeMs: number): string => new Date(timeMs + skewMs).toISOString();
  return {
    labels,
    annotations: annotationsOf(alert, context),
    startsAt: iso(sinceMs),
    // Alertmanager refuses an `endsAt` before `startsAt`, which could happen after the clock was set back.
    endsAt: endsMs === undefined ? "0001-01-01T00:00:00Z" : iso(Math.max(sinceMs, endsMs)),
    generatorURL: addressesOf(alert, context).incident ?? context.externalUrl,
  };
}

function bodyOf({ firing, ended, omitted }: Notification, context: SendContext, skewMs: number): object[] {
  const alerts = [
    ...firing.map((alert) => postableAlert(alert, context.nowMs + VALID_MS, context, skewMs)),
    ...ended.map((alert) => postableAlert(alert, alert.end.timeMs, context, skewMs)),
  ];
  if (omitted) alerts[0]!.annotations.omitted = String(omitted);
  return alerts;
}

export const alertmanager: Integration<z.output<typeof schema>> = {
  type: "alertmanager",
  schema,
  repeatMs: REPEAT_MS,
  groupsAlerts: true,
  notices: "on request",
  createSender(config, { clock, log }) {
    /** How far Alertmanager's clock is ahead of the gateway's. */
    let skewMs = 0;
    const http = new HttpSender(config, {
      path: "/api/v2/alerts",
      body: (notification, context) => bodyOf(notification, context, skewMs),
    });
    return {
      close: () => http.close(),
      async send(notification, context) {
        const attempt = await http.send(notification, context);
        if (attempt.problem || http.lastReply?.dateMs === undefined) return attempt;
        const measuredMs = http.lastReply.dateMs - clock.now();
        if (Math.abs(measuredMs - skewMs) <= MAX_SKEW_MS) return attempt;

        // The clocks differ, so Alertmanager may have read `endsAt` as past and resolved a firing alert. The alerts are
        // therefore sent again with corrected times.
        skewMs = Math.abs(measuredMs) > MAX_SKEW_MS ? measuredMs : 0;
        if (skewMs !== 0) {
          const difference = `${formatElapsed(Math.abs(skewMs))} ${skewMs > 0 ? "behind" : "ahead of"}`;
          log.warn(
            { code: "CLOCK_SKEW", hint: "synchronize the clocks of both hosts, for example with NTP" },
            `the gateway's clock is ${difference} Alertmanager's, so the times of alerts are shifted to match`,
          );
        }
        return http.send(notification, context);
      },
    };
  },
};
