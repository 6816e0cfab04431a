/**
 * Builds a discovered target's URLs from its address and from the template, which is the `broker` or `scrape` section
 * of its discovery entry.
 */
import { unescape } from "node:querystring";
import { isLocal, isLoopback } from "../model/address.js";
import { isMap } from "../schema/key-spec.js";

const ADDRESS = /^(\[[\da-f:.]+\]|[\w.-]{1,253})(?::(\d{1,5}))?$/i;
export const PARAM_PREFIX = "__param_";

export function hostAndPort(host: string, port: number | string | undefined): string {
  return `${host.includes(":") ? `[${host}]` : host}${port === undefined ? "" : `:${port}`}`;
}

/**
 * Builds a discovered target's URL by applying its labels `__address__`, `__scheme__`, `__metrics_path__` and
 * `__param_*` to the URL configured in the discovery entry. Returns `undefined` if the address or the scheme is
 * invalid.
 */
export function urlOf(template: URL, labels: ReadonlyMap<string, string>): URL | undefined {
  const [, host, port = template.port] = ADDRESS.exec(labels.get("__address__") ?? "") ?? [];
  const scheme = labels.get("__scheme__") ?? template.protocol.slice(0, -1);
  const origin = `${scheme}://${host}:${port}`;
  if (host === undefined || !/^https?$/.test(scheme) || !URL.canParse(origin)) return undefined;
  const url = new URL(origin);
  // Relabel rules see `__metrics_path__` percent-decoded. If they leave it unchanged, the path keeps the encoding of
  // the configured URL.
  const path = labels.get("__metrics_path__");
  url.pathname = path === undefined || path === unescape(template.pathname) ? template.pathname : path;
  url.search = template.search;
  for (const [label, value] of labels) {
    if (label.startsWith(PARAM_PREFIX)) setFirstParameter(url, label.slice(PARAM_PREFIX.length), value);
  }
  return url;
}

/** As in Prometheus, a label replaces only the first value of a repeated parameter such as `match[]`. */
function setFirstParameter({ searchParams }: URL, name: string, value: string): void {
  const [first, ...others] = searchParams.getAll(name);
  if (first === value) return;
  searchParams.set(name, value);
  for (const other of others) searchParams.append(name, other);
}

/**
 * Returns a copy of a discovery entry's `broker` or `scrape` section with `url` set to a discovered target. Users write
 * that section as if the target ran on the same host, so its other loopback addresses, such as `management.url`, are
 * changed to the target's host too.
 */
export function withUrl<Template extends { url: string }>(template: Template, url: URL): Template {
  const templateUrl = new URL(template.url);
  const moved = (section: unknown): unknown => {
    if (!isMap(section)) return section;
    if (typeof section.host === "string" && isLoopback(section.host)) {
      return { ...section, host: url.hostname.replace(/^\[|\]$/g, "") };
    }
    if (typeof section.url !== "string" || !URL.canParse(section.url)) return section;
    const other = new URL(section.url);
    if (other.origin === templateUrl.origin) return { ...section, url: textOf(new URL(url.origin + other.pathname)) };
    if (!isLocal(other) && other.hostname !== templateUrl.hostname) return section;
    other.hostname = url.hostname;
    return { ...section, url: textOf(other) };
  };
  const entries = Object.entries(template).map(([key, value]) => [key, isFreeForm(key) ? value : moved(value)]);
  return { ...(Object.fromEntries(entries) as Template), url: textOf(url) };
}

/** In these sections the user chooses the keys, so a `host` or `url` there is not an address. */
function isFreeForm(key: string): boolean {
  return key === "labels" || key === "headers";
}

function textOf(url: URL): string {
  return url.pathname === "/" && url.search === "" ? url.origin : url.href;
}
