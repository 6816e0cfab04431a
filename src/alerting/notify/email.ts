import { emailConfig, type EmailConfig } from "./email-config.js";
import type { Integration, Sender } from "./integration.js";

export const email: Integration<EmailConfig> = {
  type: "email",
  schema: emailConfig,
  recipients: ({ to }) => to.toSorted(),
  createSender(config, { log }) {
    // The mail library is loaded only by a gateway that sends mail.
    let sender: Promise<Sender> | undefined;
    const load = async (): Promise<Sender> => new (await import("./smtp-sender.js")).SmtpSender(config, log);
    return {
      send: async (notification, context) => (await (sender ??= load())).send(notification, context),
      close: async () => (await sender)?.close(),
    };
  },
};
