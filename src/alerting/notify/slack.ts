import * as z from "zod";
import { remoteKeys } from "../../schema/remote.js";
import { HttpSender } from "./http-sender.js";
import { notifierKeys, type Integration, type SendContext } from "./integration.js";
import type { Notification } from "./notification.js";
import { secretUrl } from "./secret-url-client.js";
import { headlineOf, linksOf, paragraphsOf, titleOf, truncate } from "./wording.js";

const MAX_LENGTH = { header: 150, section: 3000 };
const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

const schema = z.strictObject({
  type: z.literal("slack").describe("A Slack channel."),
  url: secretUrl.describe("The channel's incoming webhook."),
  ...notifierKeys,
  ...remoteKeys,
});

/** Escapes Slack's control characters. Otherwise a queue named `<!channel>` would notify everybody. */
function escaped(text: string, max = Infinity): string {
  const whole = text.replace(/[&<>]/g, (sign) => ENTITIES[sign]!);
  return truncate(whole, max).replace(/&[a-z]{0,3}…$/, "…");
}

function textBlock(type: keyof typeof MAX_LENGTH, text: string): object {
  return { type, text: { type: "plain_text", text: escaped(text, MAX_LENGTH[type]), emoji: false } };
}

export function slackMessage(notification: Notification, context: SendContext): object {
  // Only the links use Slack's Markdown. Queue names in the urls are percent-encoded, so a name cannot break out of a
  // link.
  const links = linksOf(notification, context)
    .map(({ title, url }) => ({ type: "mrkdwn", text: `<${escaped(url)}|${title}>`, verbatim: true }))
    .filter(({ text }) => text.length <= MAX_LENGTH.section);
  return {
    text: escaped(headlineOf(notification), MAX_LENGTH.section),
    mrkdwn: false,
    unfurl_links: false,
    blocks: [
      textBlock("header", titleOf(notification)),
      ...paragraphsOf(notification, context).map((text) => textBlock("section", text)),
      ...(links.length > 0 ? [{ type: "context", elements: links }] : []),
    ],
  };
}

export const slack: Integration<z.output<typeof schema>> = {
  type: "slack",
  schema,
  paceMs: 1000,
  createSender: (config) => new HttpSender(config, { body: slackMessage }),
};
