/** Access control for the gateway's HTTP server and receivers. */
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { isLoopback } from "../../model/address.js";
import { GatewayError } from "../../model/errors.js";
import type { Secret } from "../../schema/secret.js";

export interface Guard {
  readonly token?: Secret;
  /** The configuration key of the token, for error messages. Default: `server.token`. */
  readonly tokenKey?: string;
  readonly listen: { readonly host: string };
  readonly allowed_hosts: readonly string[];
  readonly external_url?: string;
}

/**
 * The error with which to refuse a request, or `undefined` if the request is allowed.
 * @param allowsOwnPage The gateway's own status page may write to this route.
 */
export function refusalOf(
  { method, headers }: { method: string; headers: IncomingHttpHeaders },
  { token, tokenKey = "server.token", listen, allowed_hosts, external_url }: Guard,
  allowsOwnPage = false,
): GatewayError | undefined {
  const writes = method !== "GET" && method !== "HEAD";
  // Refuses writes from other web sites. Browsers send `Origin` with every POST. They also add remembered basic
  // authentication to it, so the request is refused even if it carries a valid token.
  if (writes && headers.origin !== undefined && !(allowsOwnPage && isSameOrigin(headers, external_url)))
    return new GatewayError("FOREIGN_ORIGIN", { message: "web pages of other origins may not write to the gateway" });
  if (token) {
    if (sameText(presentedToken(headers.authorization), token.reveal())) return undefined;
    return new GatewayError("TOKEN_NEEDED", {
      message: "the token is missing or wrong",
      hint: `send ${tokenKey} as \`Authorization: Bearer\`, or as the password of basic authentication`,
    });
  }
  if (writes && !isLoopback(listen.host)) {
    // Validation rejects a configuration that accepts pushes on a non-loopback address without a token. But a reload
    // can add a `push` scrape while the old `server` settings stay in use.
    return new GatewayError("PUSH_UNGUARDED", {
      message: "a listener that is not on loopback takes no pushes or silences without a token",
      hint: "set server.token, and restart the gateway",
    });
  }
  // On a non-loopback address, clients may use any DNS name for the gateway, so the Host header is checked only if
  // `allowed_hosts` lists the names.
  const checksHost = isLoopback(listen.host) || allowed_hosts.length > 0;
  if (
    !checksHost ||
    isOwnName(headers.host, external_url ? [...allowed_hosts, new URL(external_url).host] : allowed_hosts)
  )
    return undefined;
  return new GatewayError("FOREIGN_HOST", {
    message: "the request's Host header is not a name of this listener",
    hint: "use 127.0.0.1 or localhost; behind a proxy, add its name to server.allowed_hosts, or set server.token",
  });
}

/**
 * Whether a request comes from the gateway's own web page. Browsers send `Sec-Fetch-Site` only to https and loopback
 * addresses, so without that header `Origin` is compared with the gateway's address.
 */
function isSameOrigin(
  { origin = "", host, "sec-fetch-site": site }: IncomingHttpHeaders,
  externalUrl?: string,
): boolean {
  if (site !== undefined) return site === "same-origin";
  if (!URL.canParse(origin)) return false;
  return new URL(origin).host === host || (externalUrl !== undefined && new URL(externalUrl).origin === origin);
}

function presentedToken(authorization = ""): string {
  const [, scheme = "", credentials = ""] = /^(bearer|basic) +(.*)$/i.exec(authorization) ?? [];
  if (scheme.toLowerCase() !== "basic") return credentials;
  const login = Buffer.from(credentials, "base64").toString();
  return login.slice(login.indexOf(":") + 1);
}

/**
 * Compares two strings in constant time. Both are hashed first to make their lengths equal, so the timing does not
 * reveal the token's length.
 */
function sameText(a: string, b: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(a), digest(b));
}

/**
 * Guards against DNS rebinding: a web page can point its own domain at this listener, but `Host` then holds that
 * domain.
 */
function isOwnName(host = "localhost", allowed: readonly string[]): boolean {
  const bare = (address: string): string => address.toLowerCase().replace(/:\d+$|^\[|\](?::\d+)?$/g, "");
  const name = bare(host);
  return isIP(name) !== 0 || ["localhost", hostname(), ...allowed].some((own) => bare(own) === name);
}
