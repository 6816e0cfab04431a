/** Who may ask what of the gateway's listeners. */
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { isLoopback } from "../../model/address.js";
import { GatewayError } from "../../model/errors.js";
import type { Secret } from "../../schema/secret.js";

export interface Guard {
  readonly token?: Secret;
  /** Where the token stands in the configuration. Default: `server.token`. */
  readonly tokenKey?: string;
  readonly listen: { readonly host: string };
  readonly allowed_hosts: readonly string[];
}

/** Why a request is refused, if it is. */
export function refusalOf(
  { method, headers }: { method: string; headers: IncomingHttpHeaders },
  { token, tokenKey = "server.token", listen, allowed_hosts }: Guard,
): GatewayError | undefined {
  const writes = method !== "GET" && method !== "HEAD";
  // A browser names the page behind every POST. It would also add a token that it remembers, so that is no excuse.
  if (writes && headers.origin !== undefined)
    return new GatewayError("FOREIGN_ORIGIN", { message: "web pages may not post to the gateway" });
  if (token) {
    if (sameText(presentedToken(headers.authorization), token.reveal())) return undefined;
    return new GatewayError("TOKEN_NEEDED", {
      message: "the token is missing or wrong",
      hint: `send ${tokenKey} as \`Authorization: Bearer\`, or as the password of basic authentication`,
    });
  }
  if (!isLoopback(listen.host)) {
    // A reload can add a push to a listener that was opened without a token.
    if (!writes) return undefined;
    return new GatewayError("PUSH_UNGUARDED", {
      message: "a listener that is not on loopback takes no pushes without a token",
      hint: "set server.token, and restart the gateway",
    });
  }
  if (isOwnName(headers.host, allowed_hosts)) return undefined;
  return new GatewayError("FOREIGN_HOST", {
    message: "this loopback listener was reached under a name that is not its own",
    hint: "use 127.0.0.1 or localhost; behind a proxy, add its name to server.allowed_hosts, or set server.token",
  });
}

function presentedToken(authorization = ""): string {
  const [, scheme = "", credentials = ""] = /^(bearer|basic) +(.*)$/i.exec(authorization) ?? [];
  if (scheme.toLowerCase() !== "basic") return credentials;
  const login = Buffer.from(credentials, "base64").toString();
  return login.slice(login.indexOf(":") + 1);
}

/** Digests are of one length, so the time taken tells nothing of the token or of its length. */
function sameText(a: string, b: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(a), digest(b));
}

/** A web page can point its own name at 127.0.0.1 and then read the replies, but it cannot hide that name. */
function isOwnName(host = "localhost", allowed: readonly string[]): boolean {
  const bare = (address: string): string => address.toLowerCase().replace(/:\d+$|^\[|\](?::\d+)?$/g, "");
  const name = bare(host);
  return isIP(name) !== 0 || ["localhost", hostname(), ...allowed].some((own) => bare(own) === name);
}
