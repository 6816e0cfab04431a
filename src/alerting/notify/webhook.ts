import * as z from "zod";
import type { Labels } from "../../model/metric.js";
import { alertOf } from "./alertmanager.js";
import { digestOf } from "./digest.js";
import type { Told } from "./notice.js";
import { notifierKeys, secretUrl, type Service } from "./service.js";
import { headlineOf, leadOf } from "./wording.js";

const GROUPED_BY = ["alertname", "broker_cluster", "broker_node", "instance"];

const schema = z.strictObject({
  type: z.literal("webhook").describe("Any receiver of Alertmanager's webhook, version 4."),
  url: secretUrl.describe("Used as written."),
  ...notifierKeys,
});

export const webhook: Service<z.output<typeof schema>> = {
  type: "webhook",
  schema,
  answersFreely: true,
  body(notice, { name = "brokerscope" }) {
    const { group, firing, ended, timeMs, remark } = notice;
    const all = [...firing, ...ended];
    const labelsWhere = (holds: (key: string, value: string) => boolean): Labels =>
      Object.fromEntries(Object.entries(leadOf(notice).labels).filter(([key, value]) => holds(key, value)));
    const entry = (one: Told, endMs?: number): object => ({
      status: endMs === undefined ? "firing" : "resolved",
      ...alertOf(one, endMs),
      generatorURL: "",
      fingerprint: digestOf([group, one.key]),
    });
    return {
      version: "4",
      groupKey: group,
      truncatedAlerts: firing.reduce((sum, { omitted = 0 }) => sum + omitted, 0),
      status: firing.length > 0 ? "firing" : "resolved",
      receiver: name,
      groupLabels: labelsWhere((key) => GROUPED_BY.includes(key)),
      commonLabels: labelsWhere((key, value) => all.every(({ labels }) => labels[key] === value)),
      commonAnnotations: { summary: headlineOf(notice), description: leadOf(notice).advice, remark },
      externalURL: "",
      alerts: [...firing.map((one) => entry(one)), ...ended.map((one) => entry(one, timeMs))],
    };
  },
};
