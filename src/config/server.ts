import * as z from "zod";
import { listenerTls, listenerToken } from "../schema/listener.js";
import { address, deadline, text, url } from "../schema/values.js";

export const server = z.strictObject({
  listen: address
    .prefault("127.0.0.1:9464")
    .describe("Where the gateway serves HTTP. `:9464` is every interface. `BROKERSCOPE_LISTEN` changes the default."),
  token: listenerToken
    .optional()
    .describe(
      "Required for every path except `/healthz` and `/readyz`, as a bearer token or a basic-auth password. Default: `BROKERSCOPE_TOKEN`.",
    ),
  tls: listenerTls.optional().describe("Serve HTTPS. The files are read again when they change."),
  allowed_hosts: z
    .array(text)
    .default([])
    .describe(
      "Host names that a listener without a token accepts besides its own, such as a proxy's. A listener that is not on loopback checks the name only if this list is set.",
    ),
  external_url: url
    .optional()
    .describe("The address at which people open the status page. With it, notifications link to incidents and queues."),
  timeout: deadline.prefault("60s").describe("The deadline for receiving a request, and for reading `/metrics`."),
});

export type ServerConfig = z.output<typeof server>;

/** The url at which a client on the same host reaches the gateway's server. */
export function serverUrl({ listen, tls }: ServerConfig, port = listen.port): string {
  const host = listen.host === "0.0.0.0" ? "127.0.0.1" : listen.host === "::" ? "::1" : listen.host;
  return `${tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`;
}
