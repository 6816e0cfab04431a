import * as z from "zod";
import { peerKeys } from "../../schema/peer.js";
import type { Secret } from "../../schema/secret.js";
import { secret, text, url } from "../../schema/values.js";
import type { Notice } from "./notice.js";

/** A url that lets whoever knows it post, and so is never shown. */
export const secretUrl = secret.refine(
  (value) => /^https?:\/\//i.test(value.reveal()) && url.safeParse(value.reveal()).success,
  "expected a url that starts with http:// or https:// and holds no login",
);

/** The keys that every notifier takes. */
export const notifierKeys = {
  name: text.min(1).optional().describe("Names it in logs and metrics. Default: its type, then `slack-2` and so on."),
  match: z
    .record(z.string(), z.array(text).min(1))
    .default({})
    .describe("Tell only of alerts whose labels have one of these values. `*` and `?` are wildcards."),
  ...peerKeys,
};

export type NotifierConfig = z.output<z.ZodObject<typeof notifierKeys>> & { type: string; url: string | Secret };

/** One row of the table of services: all that the rest of the gateway knows of a way to tell people. */
export interface Service<Config extends NotifierConfig = NotifierConfig> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry under `notify`. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  /** Appended to the url unless it is there. */
  readonly path?: string;
  /** The least time between two requests. */
  readonly paceMs?: number;
  /** It forgets what is not repeated this often. It groups alerts itself, so it is told of every change at once. */
  readonly repeatMs?: number;
  /** What it is told stays open until it is told of the end. */
  readonly keepsOpen?: boolean;
  /** It may answer with a web page. From the others, that is a proxy's or a login's, and nothing was delivered. */
  readonly answersFreely?: boolean;
  /** The JSON to post. */
  body(notice: Notice, config: Config, nowMs: number): unknown;
}
