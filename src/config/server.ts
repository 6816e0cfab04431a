import * as z from "zod";
import { listenerTls, listenerToken } from "../schema/listener.js";
import { address, deadline, text } from "../schema/values.js";

export const server = z.strictObject({
  listen: address.prefault("127.0.0.1:9464").describe("Where the gateway serves HTTP. `:9464` is every interface."),
  token: listenerToken
    .optional()
    .describe("Needed for all but `/healthz` and `/readyz`, as a bearer token or a basic-auth password."),
  tls: listenerTls.optional().describe("Serve HTTPS. The files are read again when they change."),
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
