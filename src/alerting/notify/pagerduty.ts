import * as z from "zod";
import { placeOf } from "../incidents/firing.js";
import { secret, url } from "../../schema/values.js";
import { digestOf } from "./digest.js";
import { notifierKeys, type Service } from "./service.js";
import { cut, headlineOf, leadOf, paragraphsOf } from "./wording.js";

const LONGEST_SUMMARY = 1024;

const schema = z.strictObject({
  type: z.literal("pagerduty").describe("PagerDuty's Events API, version 2."),
  routing_key: secret.describe("The integration key of the service."),
  url: url.default("https://events.pagerduty.com/v2/enqueue").describe("Used as written. The EU region has its own."),
  ...notifierKeys,
});

export const pagerduty: Service<z.output<typeof schema>> = {
  type: "pagerduty",
  schema,
  paceMs: 500,
  keepsOpen: true,
  body(notice, { routing_key }) {
    const { labels, sinceMs } = leadOf(notice);
    const keys = { routing_key: routing_key.reveal(), dedup_key: `brokerscope-${digestOf(notice.group)}` };
    if (notice.kind === "ended") return { ...keys, event_action: "resolve" };
    const payload = {
      summary: cut(headlineOf(notice), LONGEST_SUMMARY),
      source: placeOf(labels),
      severity: labels.severity,
      timestamp: new Date(sinceMs).toISOString(),
      class: labels.alertname,
      custom_details: { text: paragraphsOf(notice).join("\n\n"), labels },
    };
    return { ...keys, event_action: "trigger", client: "Brokerscope", payload };
  },
};
