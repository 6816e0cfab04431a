import * as z from "zod";
import { remoteKeys } from "../../schema/remote.js";
import { secret, url } from "../../schema/values.js";
import { placeOf } from "../incidents/firing.js";
import { digestOf } from "./digest.js";
import { HttpSender } from "./http-sender.js";
import { notifierKeys, type Integration, type SendContext } from "./integration.js";
import type { Notification } from "./notification.js";
import { headlineOf, leadOf, linksOf, paragraphsOf, truncate } from "./wording.js";

const MAX_SUMMARY_LENGTH = 1024;

const schema = z.strictObject({
  type: z.literal("pagerduty").describe("PagerDuty's Events API, version 2."),
  routing_key: secret.describe("The integration key of the service."),
  url: url.default("https://events.pagerduty.com/v2/enqueue").describe("Used as written. The EU region has its own."),
  ...notifierKeys,
  ...remoteKeys,
});

export function pagerdutyEvent(notification: Notification, context: SendContext, routing_key: string): object {
  const { labels, sinceMs } = leadOf(notification);
  return {
    routing_key,
    dedup_key: `brokerscope-${digestOf(notification.group)}`,
    event_action: notification.kind === "ended" ? "resolve" : "trigger",
    client: "Brokerscope",
    client_url: context.externalUrl,
    links: linksOf(notification, context).map(({ title, url }) => ({ href: url, text: title })),
    // PagerDuty needs no payload in a resolve event. It is sent anyway, because only the payload can say that the alert
    // ended because the queue was deleted or is no longer watched.
    payload: {
      summary: truncate(headlineOf(notification), MAX_SUMMARY_LENGTH),
      source: placeOf(labels),
      severity: labels.severity,
      timestamp: new Date(sinceMs).toISOString(),
      class: labels.alertname,
      custom_details: { text: paragraphsOf(notification, context).join("\n\n"), labels },
    },
  };
}

export const pagerduty: Integration<z.output<typeof schema>> = {
  type: "pagerduty",
  schema,
  paceMs: 500,
  // Another gateway may resolve a PagerDuty alert with the same `dedup_key` while this gateway still sees the fault.
  // Resending the trigger event reopens the alert within a minute, and changes nothing while it is open or
  // acknowledged.
  repeatMs: 45_000,
  keepsPages: true,
  notices: "never",
  recipients: ({ routing_key }) => routing_key.reveal(),
  createSender: (config) =>
    new HttpSender(config, {
      body: (notification, context) => pagerdutyEvent(notification, context, config.routing_key.reveal()),
    }),
};
