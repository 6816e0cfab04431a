import * as z from "zod";
import { deadline, flag, secret, text } from "./values.js";

const tls = z
  .strictObject({
    ca_file: text.optional().describe("PEM file of the authorities to trust, in place of the system's."),
    cert_file: text.optional().describe("PEM file of the client certificate."),
    key_file: text.optional().describe("PEM file of the client certificate's key."),
    server_name: text.optional().describe("The name to verify, where it is not the url's host."),
    insecure_skip_verify: flag.default(false).describe("Accept any certificate."),
  })
  .refine(
    ({ cert_file, key_file }) => !cert_file === !key_file,
    "cert_file and key_file go together: set both or neither",
  );

const headers = z.record(z.string(), secret).superRefine((given, context) => {
  for (const name of Object.keys(given)) {
    const refuse = (message: string): void => context.addIssue({ code: "custom", path: [name], message });
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) refuse("a header's name has no spaces, colons or non-ASCII letters");
    else if (/^(content-length|transfer-encoding|keep-alive|upgrade|expect)$/i.test(name)) {
      refuse("this header belongs to the connection, and cannot be set");
    }
  }
});

/** The keys that every HTTP peer takes, source or exporter. */
export const peerKeys = {
  username: text.optional().describe("User for basic authentication."),
  password: secret.optional().describe("Password for basic authentication."),
  bearer_token: secret.optional().describe("Sent as `Authorization: Bearer`."),
  headers: headers.default({}).describe("Further request headers."),
  tls: tls.prefault({}).describe("For an `https` url. The files are read again when they change."),
  timeout: deadline.prefault("10s").describe("The deadline for one request, its body included."),
};

export type PeerConfig = z.output<z.ZodObject<typeof peerKeys>>;
