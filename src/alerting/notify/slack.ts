import * as z from "zod";
import { notifierKeys, secretUrl, type Service } from "./service.js";
import { cut, headlineOf, paragraphsOf, titleOf } from "./wording.js";

const LONGEST = { header: 150, section: 3000 };
const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

const schema = z.strictObject({
  type: z.literal("slack").describe("A Slack channel."),
  url: secretUrl.describe("The channel's incoming webhook."),
  ...notifierKeys,
});

/** Without this, a queue named `<!channel>` would wake everybody. */
function escaped(text: string, most: number): string {
  const whole = text.replace(/[&<>]/g, (sign) => ENTITIES[sign]!);
  return cut(whole, most).replace(/&[a-z]{0,3}…$/, "…");
}

function block(type: keyof typeof LONGEST, text: string): object {
  return { type, text: { type: "plain_text", text: escaped(text, LONGEST[type]), emoji: false } };
}

export const slack: Service<z.output<typeof schema>> = {
  type: "slack",
  schema,
  paceMs: 1000,
  body: (notice) => ({
    text: escaped(headlineOf(notice), LONGEST.section),
    mrkdwn: false,
    unfurl_links: false,
    blocks: [block("header", titleOf(notice)), ...paragraphsOf(notice).map((text) => block("section", text))],
  }),
};
