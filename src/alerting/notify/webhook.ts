import * as z from "zod";
import { remoteKeys } from "../../schema/remote.js";
import { postableAlert } from "./alertmanager.js";
import { digestOf } from "./digest.js";
import { HttpSender } from "./http-sender.js";
import { notifierKeys, type Integration, type SendContext } from "./integration.js";
import type { Notification, NotifiedAlert } from "./notification.js";
import { secretUrl } from "./secret-url-client.js";
import { commonLabelsOf, headlineOf, leadOf } from "./wording.js";

const GROUP_LABELS = ["alertname", "broker_cluster", "broker_node", "instance"];

const schema = z.strictObject({
  type: z.literal("webhook").describe("Any receiver of Alertmanager's webhook, version 4."),
  url: secretUrl.describe("Used as written."),
  ...notifierKeys,
  ...remoteKeys,
});

function bodyOf(notification: Notification, context: SendContext, receiver: string): object {
  const { group, firing, ended, omitted = 0 } = notification;
  const lead = leadOf(notification);
  const entry = (alert: NotifiedAlert, endsMs?: number): object => {
    const { generatorURL = "", ...rest } = postableAlert(alert, endsMs, context);
    const status = endsMs === undefined ? "firing" : "resolved";
    return { status, ...rest, generatorURL, fingerprint: digestOf([group, alert.key]) };
  };
  return {
    version: "4",
    groupKey: group,
    truncatedAlerts: omitted,
    status: firing.length > 0 ? "firing" : "resolved",
    receiver,
    groupLabels: Object.fromEntries(Object.entries(lead.labels).filter(([name]) => GROUP_LABELS.includes(name))),
    commonLabels: commonLabelsOf(notification),
    commonAnnotations: { summary: headlineOf(notification), description: lead.advice, remark: notification.remark },
    externalURL: context.externalUrl ?? "",
    alerts: [...firing.map((alert) => entry(alert)), ...ended.map((alert) => entry(alert, alert.end.timeMs))],
  };
}

export const webhook: Integration<z.output<typeof schema>> = {
  type: "webhook",
  schema,
  notices: "on request",
  createSender: (config) =>
    new HttpSender(config, {
      mayAnswerHtml: true,
      body: (notification, context) => bodyOf(notification, context, config.name ?? "brokerscope"),
    }),
};
