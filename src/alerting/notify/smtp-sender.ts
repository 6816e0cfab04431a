import { readFileSync } from "node:fs";
import { Socket } from "node:net";
import { createTransport } from "nodemailer";
import { encodeWord } from "nodemailer/lib/mime-funcs";
import { isLoopback } from "../../model/address.js";
import { printable, quoted } from "../../model/remote-text.js";
import type { Logger } from "../../runtime/log.js";
import { digestOf } from "./digest.js";
import type { Attempt, SendContext, Sender } from "./integration.js";
import type { Notification } from "./notification.js";
import type { EmailConfig } from "./email-config.js";
import { headlineOf, linksOf, paragraphsOf, titleOf, truncate } from "./wording.js";

const MAX_SUBJECT_LENGTH = 200;
const ENCODED_WORD_LENGTH = 52;

/** What nodemailer adds to its errors. */
interface SmtpError extends Error {
  code?: string;
  responseCode?: number;
}

/** Sends each message as a plain-text mail, over a connection of its own. */
export class SmtpSender implements Sender {
  #socket: Socket | undefined;

  constructor(
    private readonly config: EmailConfig,
    private readonly log: Logger,
  ) {}

  async send(notification: Notification, context: SendContext): Promise<Attempt> {
    const { from, to, url } = this.config;
    const links = linksOf(notification, context).map((link) => `${link.title}: ${link.url}`);
    try {
      const { response, rejected } = await this.#createTransport().sendMail({
        from,
        to,
        subject: subjectOf(notification),
        // A phone previews the start of the body below the subject, so the title goes to the end.
        text: [
          ...paragraphsOf(notification, context),
          ...links,
          `${titleOf(notification)}, sent by Brokerscope.\n`,
        ].join("\n\n"),
        // `references` makes mail programs show all mails about the same alerts as one thread. `Auto-Submitted`
        // prevents out-of-office replies.
        references: `<${digestOf(notification.group)}@brokerscope.invalid>`,
        headers: { "Auto-Submitted": "auto-generated" },
      });
      if (rejected.length === 0) return { answer: `answered ${quoted(response)}` };
      // Sending again would repeat the mail to the recipients that have it.
      const refused = `refused the recipients ${quoted(rejected.join(", "))}`;
      this.log.error({ code: "NOTIFY_REFUSED", hint: "check the addresses under `to`" }, `${url} ${refused}`);
      return { answer: `answered ${quoted(response)}, but ${refused}` };
    } catch (error) {
      return failureOf(error as SmtpError, url);
    } finally {
      this.close();
    }
  }

  close(): void {
    this.#socket?.destroy(new Error("the notifier was stopped"));
  }

  #createTransport() {
    const { url, username, password, tls, timeout } = this.config;
    const { protocol, hostname, port } = new URL(url);
    const host = hostname.replace(/^\[|\]$/g, "");
    const secure = protocol === "smtps:";
    const read = (path: string | undefined): Buffer | undefined => (path ? readFileSync(path) : undefined);
    // The socket is created here, not by nodemailer, so that `close` can abort a connection that hangs.
    this.#socket = new Socket().on("error", () => {});
    return createTransport({
      socket: this.#socket,
      host,
      port: Number(port) || (secure ? 465 : 587),
      secure,
      requireTLS: username !== undefined && !isLoopback(host),
      auth: username === undefined ? undefined : { user: username, pass: password?.reveal() },
      tls: {
        ca: read(tls.ca_file),
        cert: read(tls.cert_file),
        key: read(tls.key_file),
        rejectUnauthorized: !tls.insecure_skip_verify,
        ...(tls.server_name && { servername: tls.server_name }),
      },
      dnsTimeout: timeout,
      connectionTimeout: timeout,
      greetingTimeout: timeout,
      socketTimeout: timeout,
    });
  }
}

/**
 * Builds the subject, and MIME-encodes it if it contains `=?`. nodemailer leaves an ASCII subject as it is, so a mail
 * program would otherwise decode a queue name such as `=?utf-8?q?x?=`.
 */
function subjectOf(notification: Notification): string {
  const subject = truncate(printable(headlineOf(notification)), MAX_SUBJECT_LENGTH);
  return subject.includes("=?") ? encodeWord(subject, "B", ENCODED_WORD_LENGTH) : subject;
}

function failureOf({ code, responseCode, message: cause }: SmtpError, url: string): Attempt {
  const message = `${url}: ${quoted(cause)}`;
  if (code === "EAUTH")
    return { problem: { code: "LOGIN_REFUSED", message, hint: "check the notifier's username and password" } };
  if (code === "ETLS" || /certificate|SSL|TLS/.test(cause)) {
    const hint = "use smtps:// for port 465 and smtp:// for STARTTLS, and set tls.ca_file for a private authority";
    return { problem: { code: "TLS_FAILED", message, hint } };
  }
  if (responseCode === undefined)
    return {
      problem: {
        code: code === "ETIMEDOUT" ? "TIMEOUT" : "CONNECTION_FAILED",
        message,
        hint: "check the notifier's url",
      },
    };
  const hint = responseCode < 500 ? "see the mail server's log" : "check the notifier's from, to and login";
  return { problem: { code: "NOTIFY_REFUSED", message, hint }, isRefusal: code === "EMESSAGE" && responseCode >= 500 };
}
