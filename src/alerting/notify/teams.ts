import * as z from "zod";
import type { Notice } from "./notice.js";
import { notifierKeys, secretUrl, type Service } from "./service.js";
import { leadOf, MAX_SPELLED, paragraphsOf, titleOf } from "./wording.js";

const MAX_BYTES = 28_000;

const schema = z.strictObject({
  type: z.literal("teams").describe("A Microsoft Teams channel."),
  url: secretUrl.describe("The address of a workflow that posts webhook alerts to the channel."),
  ...notifierKeys,
});

/** A TextBlock would read names as Markdown, and a TextRun does not. */
function line(text: string, spacing: string, style = {}): object {
  return { type: "RichTextBlock", spacing, inlines: [{ type: "TextRun", text, ...style }] };
}

function message(notice: Notice, spelled: number): object {
  const isCritical = leadOf(notice).labels.severity === "critical";
  const color = notice.kind === "ended" ? "good" : isCritical ? "attention" : "warning";
  const lines = paragraphsOf(notice, spelled).flatMap((paragraph) =>
    paragraph.split("\n").map((text, index) => line(text, index === 0 ? "default" : "none")),
  );
  const content = {
    type: "AdaptiveCard",
    version: "1.2",
    body: [line(titleOf(notice), "default", { weight: "bolder", size: "medium", color }), ...lines],
    msteams: { width: "Full" },
  };
  const whole = { type: "message", attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", content }] };
  return spelled > 0 && Buffer.byteLength(JSON.stringify(whole)) > MAX_BYTES ? message(notice, spelled - 1) : whole;
}

export const teams: Service<z.output<typeof schema>> = {
  type: "teams",
  schema,
  paceMs: 250,
  body: (notice) => message(notice, MAX_SPELLED),
};
