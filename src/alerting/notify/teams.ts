import * as z from "zod";
import { remoteKeys } from "../../schema/remote.js";
import { HttpSender } from "./http-sender.js";
import { notifierKeys, type Integration, type SendContext } from "./integration.js";
import type { Notification } from "./notification.js";
import { secretUrl } from "./secret-url-client.js";
import { leadOf, linksOf, MAX_DESCRIBED, paragraphsOf, titleOf } from "./wording.js";

const MAX_BYTES = 28_000;

const schema = z.strictObject({
  type: z.literal("teams").describe("A Microsoft Teams channel."),
  url: secretUrl.describe("The address of a workflow that posts webhook alerts to the channel."),
  ...notifierKeys,
  ...remoteKeys,
});

/** Uses a TextRun, because a TextBlock would render names as Markdown. */
function line(text: string, spacing: string, style = {}): object {
  return { type: "RichTextBlock", spacing, inlines: [{ type: "TextRun", text, ...style }] };
}

function colorOf(notification: Notification): string {
  if (notification.kind === "ended")
    return notification.ended.every(({ end }) => end.reason === "resolved") ? "good" : "default";
  return { critical: "attention", warning: "warning" }[leadOf(notification).labels.severity!] ?? "default";
}

/** @param described How many alerts to describe. It is lowered until the card fits Teams's size limit. */
export function teamsMessage(notification: Notification, context: SendContext, described = MAX_DESCRIBED): object {
  const lines = paragraphsOf(notification, context, described).flatMap((paragraph) =>
    paragraph.split("\n").map((text, index) => line(text, index === 0 ? "default" : "none")),
  );
  const title = line(titleOf(notification), "default", {
    weight: "bolder",
    size: "medium",
    color: colorOf(notification),
  });
  const content = {
    type: "AdaptiveCard",
    version: "1.2",
    body: [title, ...lines],
    actions: linksOf(notification, context).map((link) => ({ type: "Action.OpenUrl", ...link })),
    msteams: { width: "Full" },
  };
  const whole = { type: "message", attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", content }] };
  const fits = Buffer.byteLength(JSON.stringify(whole)) <= MAX_BYTES;
  return fits || described === 0 ? whole : teamsMessage(notification, context, described - 1);
}

/** Teams's older webhooks answer 200 even when they fail, with a text such as "… endpoint returned HTTP error 429". */
function statusInText(text: string): number | undefined {
  const status = /HTTP error (\d{3})/i.exec(text)?.[1];
  return status ? Number(status) : /delivery failed/i.test(text) ? 502 : undefined;
}

export const teams: Integration<z.output<typeof schema>> = {
  type: "teams",
  schema,
  paceMs: 250,
  createSender: (config) => new HttpSender(config, { body: teamsMessage, statusInText }),
};
