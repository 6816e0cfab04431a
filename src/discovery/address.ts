/** A target's address, and the template's urls pointed at it. */
import { isLocal, isLoopback } from "../model/address.js";
import { isMap } from "../schema/key-spec.js";

const ADDRESS = /^(\[[\da-f:.]+\]|[\w.-]{1,253})(?::(\d{1,5}))?$/i;

export function hostAndPort(host: string, port: number | string | undefined): string {
  return `${host.includes(":") ? `[${host}]` : host}${port === undefined ? "" : `:${port}`}`;
}

/** The template's url at this address, with the scheme and path that Prometheus's labels give. Nothing if it is none. */
export function urlAt(template: string, address: string, labels: Partial<Record<string, string>>): URL | undefined {
  const usual = new URL(template);
  const [, host, port = usual.port] = ADDRESS.exec(address) ?? [];
  const { __scheme__: scheme = usual.protocol.slice(0, -1), __metrics_path__: path = usual.pathname } = labels;
  const origin = `${scheme}://${host}:${port}`;
  if (host === undefined || !/^https?$/.test(scheme) || !URL.canParse(origin)) return undefined;
  const url = new URL(origin);
  url.pathname = path;
  url.search = usual.search;
  for (const [name, value = ""] of Object.entries(labels)) {
    if (name.startsWith("__param_")) url.searchParams.set(name.slice("__param_".length), value);
  }
  return url;
}

/** A template is written as for a sidecar, so each further url or address on loopback stands for the target's host. */
export function pointedAt<Template extends { url: string }>(template: Template, url: URL): Template {
  const usual = new URL(template.url);
  const moved = (section: unknown): unknown => {
    if (!isMap(section)) return section;
    if (typeof section.host === "string" && isLoopback(section.host)) {
      return { ...section, host: url.hostname.replace(/^\[|\]$/g, "") };
    }
    if (typeof section.url !== "string" || !URL.canParse(section.url)) return section;
    const other = new URL(section.url);
    if (other.origin === usual.origin) return { ...section, url: written(new URL(url.origin + other.pathname)) };
    if (!isLocal(other) && other.hostname !== usual.hostname) return section;
    other.hostname = url.hostname;
    return { ...section, url: written(other) };
  };
  const entries = Object.entries(template).map(([key, value]) => [key, key === "labels" ? value : moved(value)]);
  return { ...(Object.fromEntries(entries) as Template), url: written(url) };
}

function written(url: URL): string {
  return url.pathname === "/" && url.search === "" ? url.origin : url.href;
}
