import { noteSecret } from "../../model/remote-text.js";
import type { RemoteConfig } from "../../schema/remote.js";

/** A request as it will be sent. */
export interface OutgoingRequest {
  readonly method: string;
  /** The host and port, as in the `Host` header. */
  readonly host: string;
  /** The path and query. */
  readonly path: string;
  /** Header names are in lower case. */
  readonly headers: Record<string, string>;
  readonly body?: Uint8Array | string;
}

/** A login whose headers are computed for each request: `oauth2` or `sigv4`. */
export interface Login {
  /** Returns the request's headers with the login added. Rejects with `OAUTH_FAILED` or `SIGNING_FAILED`. */
  authorize(request: OutgoingRequest): Promise<Record<string, string>>;
  /** Reports that the server answered these headers with 401. Returns whether a second attempt may succeed. */
  refused?(headers: Record<string, string>): boolean;
  close?(): Promise<void>;
}

/** Overrides every key that identifies the gateway, for a request to a server that must not see its credentials. */
export const NO_CREDENTIALS = {
  username: undefined,
  password: undefined,
  bearer_token: undefined,
  oauth2: undefined,
  sigv4: undefined,
  headers: {},
} as const satisfies Partial<RemoteConfig>;

/** The configured `headers`, and the header for a password or `bearer_token`. Secrets are read anew on each call. */
export function credentialHeaders(remote: RemoteConfig): Record<string, string> {
  const headers: Record<string, string> = {};
  const [username, password] = [remote.username ?? "", remote.password?.reveal() ?? ""];
  if (remote.bearer_token) headers.authorization = `Bearer ${remote.bearer_token.reveal()}`;
  else if (username || password) {
    headers.authorization = `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  }
  for (const [name, value] of Object.entries(remote.headers)) headers[name.toLowerCase()] = value.reveal();
  // A server may repeat the credential without the "Basic" or "Bearer" in front of it.
  noteSecret(headers.authorization?.replace(/^[A-Za-z-]+ /, "") ?? "");
  return headers;
}
