import * as z from "zod";
import { oauth2, sigv4, tls } from "./login.js";
import { deadline, secret, text } from "./values.js";

const headers = z.record(z.string(), secret).superRefine((given, context) => {
  for (const name of Object.keys(given)) {
    const refuse = (message: string): void => context.addIssue({ code: "custom", path: [name], message });
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) refuse("a header's name has no spaces, colons or non-ASCII letters");
    else if (/^(content-length|transfer-encoding|keep-alive|upgrade|expect)$/i.test(name)) {
      refuse("this header belongs to the connection, and cannot be set");
    }
  }
});

/**
 * The configuration keys for connecting to any HTTP server. Brokers, scrapes, exporters, discovery entries and
 * notifiers all take them.
 */
export const remoteKeys = {
  username: text.optional().describe("User for basic authentication."),
  password: secret.optional().describe("Password for basic authentication."),
  bearer_token: secret.optional().describe("Sent as `Authorization: Bearer`."),
  oauth2: oauth2.optional().describe("Log in with an OAuth 2.0 token, which is fetched and renewed automatically."),
  sigv4: sigv4.optional().describe("Sign each request with AWS Signature Version 4."),
  headers: headers.default({}).describe("Further request headers."),
  tls: tls.prefault({}).describe("For an `https` url. The files are read again when they change."),
  timeout: deadline.prefault("10s").describe("The deadline for one request, its body included."),
};

export type RemoteConfig = z.output<z.ZodObject<typeof remoteKeys>>;
