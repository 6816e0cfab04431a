import { GatewayError } from "../../model/errors.js";
import type { Exchange } from "./exchange.js";
import { shownUrl } from "./route.js";

export const MAX_REDIRECTS = 5;
export const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** The url that a redirect leads to. Throws if following it would be unsafe or is not possible. */
export function redirectTarget(
  from: URL,
  reply: Exchange,
  request: { method?: string; publicBody?: boolean },
  where: string,
  redirects: number,
): URL {
  const { location } = reply.headers;
  const to = typeof location === "string" ? URL.parse(location, from.href) : null;
  const refuse = (why: string): never => {
    throw new GatewayError("HTTP_STATUS", {
      message: `${where} answered ${reply.status}, a redirect ${why}`,
      hint: "configure the final url, and check that no login page is in between",
    });
  };
  if (!to || !/^https?:$/.test(to.protocol)) return refuse("without a usable Location");
  if (redirects === MAX_REDIRECTS) refuse(`after ${MAX_REDIRECTS} others`);
  if (from.protocol === "https:" && to.protocol === "http:") refuse(`to ${to.origin}, which has no TLS`);
  if (request.method === "POST") {
    if (reply.status < 307) refuse(`to ${shownUrl(to)} that would turn the POST into a GET`);
    if (to.origin !== from.origin && !request.publicBody) refuse(`to another origin, ${to.origin}`);
  }
  return to;
}
