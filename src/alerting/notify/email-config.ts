import * as z from "zod";
import { remoteKeys } from "../../schema/remote.js";
import { secret, text } from "../../schema/values.js";
import { notifierKeys } from "./integration.js";

const mailbox = text
  .trim()
  .regex(
    /^(?:[^\s<>@,;]+@[^\s<>@,;]+|(?:"[^"\p{Cc}]*"\s*|[^<>@,;"\p{Cc}]*)<[^\s<>@,;]+@[^\s<>@,;]+>)$/u,
    "expected one address, such as ops@example.com or Operations <ops@example.com>",
  );

const smtpUrl = text.trim().superRefine((value, context) => {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  const refuse = (message: string): void => context.addIssue({ code: "custom", message });
  if (!url?.hostname || !/^smtps?:$/.test(url.protocol))
    refuse("expected smtp://HOST:PORT for STARTTLS, or smtps://HOST:PORT for TLS from the start");
  else if (url.username || url.password) refuse("holds a login: move it to the keys username and password");
  else if (url.search || url.pathname.length > 1) refuse("takes only a host and a port");
});

export const emailConfig = z
  .strictObject({
    type: z.literal("email").describe("Email, sent through an SMTP server."),
    url: smtpUrl.describe(
      "`smtp://HOST` upgrades with STARTTLS (port 587 by default). `smtps://HOST` is TLS (port 465).",
    ),
    from: mailbox.describe("The sender's address."),
    to: z.array(mailbox).min(1).describe("The recipients' addresses."),
    ...notifierKeys,
    username: text.optional().describe("The SMTP login. It is sent without TLS only to a loopback address."),
    password: secret.optional().describe("The password of the SMTP login."),
    tls: remoteKeys.tls.describe(
      "How to verify the server, and a client certificate. The files are read for each message.",
    ),
    timeout: remoteKeys.timeout.describe("The longest wait for the connection, and for each answer of the server."),
  })
  .refine(
    ({ username, password }) => !username === !password,
    "username and password go together: set both or neither",
  );

export type EmailConfig = z.output<typeof emailConfig>;
