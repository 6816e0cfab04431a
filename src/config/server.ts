import * as z from "zod";
import { toProblem } from "../model/errors.js";
import { readKeyPair } from "../schema/key-pair.js";
import { address, deadline, secret, text } from "../schema/values.js";

const tlsFiles = z.strictObject({
  cert_file: text.describe("PEM file of the certificate, followed by any intermediates."),
  key_file: text.describe("PEM file of its key."),
});

const tls = tlsFiles.superRefine((files, context) => {
  try {
    readKeyPair(files);
  } catch (error) {
    context.addIssue({ code: "custom", message: toProblem(error).message });
  }
});

export const server = z.strictObject({
  listen: address.prefault("127.0.0.1:9464").describe("Where the gateway serves HTTP. `:9464` is every interface."),
  token: secret
    .refine((token) => /^\S+$/.test(token.reveal()), "must not be empty or hold white space")
    .optional()
    .describe("Needed for all but `/healthz` and `/readyz`, as a bearer token or a basic-auth password."),
  tls: tls.optional().describe("Serve HTTPS. The files are read again when they change."),
  allowed_hosts: z
    .array(text)
    .default([])
    .describe("Further names by which a loopback listener without a token may be reached, such as a proxy's."),
  timeout: deadline.prefault("60s").describe("The deadline for receiving a request, and for reading `/metrics`."),
});

export type ServerConfig = z.output<typeof server>;

/** Where a client on this host reaches the server. */
export function serverUrl({ listen, tls }: ServerConfig, port = listen.port): string {
  const host = listen.host === "0.0.0.0" ? "127.0.0.1" : listen.host === "::" ? "::1" : listen.host;
  return `${tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`;
}
