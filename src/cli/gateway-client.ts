import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { serverUrl, type ServerConfig } from "../config/server.js";
import { HttpClient } from "../runtime/http/client.js";

const TIMEOUT_MS = 10_000;
const MAX_BODY_BYTES = 64 << 20;

/** A client for the API of the gateway that runs on this host with these `server` settings. The caller closes it. */
export function gatewayClient(server: ServerConfig): HttpClient {
  const { token, tls } = server;
  // The client connects to an IP address, so it trusts the gateway's own certificate and verifies a name from it.
  const names = tls && new X509Certificate(readFileSync(tls.cert_file)).subjectAltName;
  const serverName = /(?:^|, )DNS:([^,]+)/.exec(names ?? "")?.[1]?.replace("*", "any");
  const settings = {
    bearer_token: token,
    headers: {},
    timeout: TIMEOUT_MS,
    tls: { ca_file: tls?.cert_file, server_name: serverName, insecure_skip_verify: false },
  };
  return new HttpClient(serverUrl(server), settings, { maxBodyBytes: MAX_BODY_BYTES });
}
