import * as z from "zod";
import type { Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { Secret } from "../../schema/secret.js";
import { text } from "../../schema/values.js";
import type { Notification } from "./notification.js";

/** The configuration keys that every type of notifier takes. */
export const notifierKeys = {
  name: text
    .min(1)
    .optional()
    .describe("Names the notifier in logs and metrics. Default: its type, then `slack-2` and so on."),
  match: z
    .record(z.string(), z.array(text).min(1))
    .default({})
    .describe("Notify only alerts whose labels have one of these values. `*` and `?` are wildcards."),
};

export type NotifierConfig = z.output<z.ZodObject<typeof notifierKeys>> & { type: string; url: string | Secret };

export interface SendContext {
  readonly nowMs: number;
  /** `server.external_url`. Without it, a message has no links. */
  readonly externalUrl?: string;
}

/** The outcome of one attempt to deliver a message. */
export type Attempt =
  | { answer: string; problem?: undefined }
  | {
      problem: Problem;
      /** The service objects to this message, and may still accept others. */
      isRefusal?: boolean;
      retryAfterMs?: number;
    };

export interface Sender {
  /** Never rejects. */
  send(notification: Notification, context: SendContext): Promise<Attempt>;
  /** Aborts a request that is under way. */
  close(): Promise<void> | void;
}

/** One type of notifier, such as Slack or email. It is a row of the table in table.ts. */
export interface Integration<Config extends NotifierConfig = NotifierConfig> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry under `notify`. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  /** The shortest time between two messages. */
  readonly paceMs?: number;
  /**
   * How often the firing alerts are sent again. Set it only for services that deduplicate repeats and page nobody for
   * them.
   */
  readonly repeatMs?: number;
  /**
   * The service groups and deduplicates alerts itself, and resolves those that are not resent, as Alertmanager does.
   * The gateway sends such a service every change at once.
   */
  readonly groupsAlerts?: boolean;
  /**
   * The service keeps one incident open for all the alerts of a check on a broker or cluster, as PagerDuty does. The
   * first resolve event from any gateway closes that incident.
   */
  readonly keepsPages?: boolean;
  /**
   * Whether the service gets alerts of severity `notice`, which must page nobody. `on request` means only if the
   * notifier's `match` has `severity` or `alertname`. By default the service always gets them.
   */
  readonly notices?: "never" | "on request";
  /** The settings besides `url` that say who gets the message. */
  recipients?(config: Config): unknown;
  createSender(config: Config, services: { clock: Clock; log: Logger }): Sender;
}

export function revealUrl(url: string | Secret): string {
  return typeof url === "string" ? url : url.reveal();
}
