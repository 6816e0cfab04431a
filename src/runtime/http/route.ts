import { BlockList, isIP } from "node:net";
import { isLocal } from "../../model/address.js";
import { GatewayError } from "../../model/errors.js";
import { shownPath } from "../../model/url-path.js";

/** Matches the name of a query parameter that probably holds a credential. */
export const SECRET_NAME = /key|token|secret|pass|auth|sig/i;

/** A url that is safe to show: without its credentials, its query, or path segments that could be a token. */
export function shownUrl(url: string | URL): string {
  const { origin, pathname } = typeof url === "string" ? new URL(url) : url;
  return origin + (pathname === "/" ? "" : shownPath(pathname));
}

/** The values of a url's query parameters that could be secrets. */
export function secretParameters({ searchParams }: URL): string[] {
  return [...searchParams].flatMap(([name, value]) => (value.length >= 8 || SECRET_NAME.test(name) ? value : []));
}

/** The proxy that the environment names for a url, if any. */
export function proxyFor(url: URL, environment = process.env): URL | undefined {
  const read = (name: string): string | undefined => environment[name.toLowerCase()] || environment[name];
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const value = read(variable);
  const exempt =
    read("NO_PROXY")
      ?.toLowerCase()
      .match(/[^\s,]+/g) ?? [];
  if (!value || isLocal(url) || exempt.some((entry) => covers(entry, url))) return undefined;
  const proxy = URL.parse(value.includes("://") ? value : `http://${value}`);
  if (proxy && /^https?:$/.test(proxy.protocol)) return proxy;
  throw new GatewayError("CONNECTION_FAILED", {
    message: `${shownUrl(url)}: ${variable} is not the url of an http or https proxy`,
    hint: "write it as http://HOST:PORT, or list this host in NO_PROXY",
  });
}

/**
 * Whether an entry of NO_PROXY matches a url. An entry is `*`, a CIDR range, or a host or domain with an optional port.
 */
function covers(entry: string, url: URL): boolean {
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const [, network = "", bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  const version = isIP(network);
  if (version !== 0 && version === isIP(host) && Number(bits) <= (version === 4 ? 32 : 128)) {
    const range = new BlockList();
    const family = version === 4 ? "ipv4" : "ipv6";
    range.addSubnet(network, Number(bits), family);
    return range.check(host, family);
  }
  const name = entry.replace(/^\*?\./, "");
  const port = url.port || (url.protocol === "https:" ? "443" : "80");
  return entry === "*" || [host, url.hostname, `${url.hostname}:${port}`].some((it) => `.${it}`.endsWith(`.${name}`));
}
