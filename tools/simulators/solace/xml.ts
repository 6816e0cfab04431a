/** Writes replies as a broker lays them out, and reads requests. It shares no code with the gateway. */
import type { IncomingHttpHeaders } from "node:http";

export interface Xml {
  [name: string]: string | number | boolean | undefined | Xml | Xml[];
}

export interface SempRequest {
  /** For SEMP v2, the path and query under the monitor API. */
  body: string;
  /** The element under `show`, or `v2`. */
  command: string;
  /** The text of each element inside it. */
  fields: Record<string, string>;
  headers?: IncomingHttpHeaders;
  port?: number;
}

const ESCAPES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

/** Keys become elements, arrays repeat them, and `undefined` leaves them out. */
export function toXml(fields: Xml, indent = "  "): string {
  let xml = "";
  for (const [name, values] of Object.entries(fields)) {
    for (const value of Array.isArray(values) ? values : [values]) {
      if (value === undefined) continue;
      const inner =
        typeof value === "object"
          ? `\n${toXml(value, `${indent}  `)}${indent}`
          : String(value).replace(/[&<>"]/g, (character) => ESCAPES[character]!);
      xml += `${indent}<${name}>${inner}</${name}>\n`;
    }
  }
  return xml;
}

/** The same value under each of the names in a text. */
export function each(names: string, value: Xml[string] = 0): Xml {
  return Object.fromEntries(
    names
      .trim()
      .split(/\s+/)
      .map((name) => [name, value]),
  );
}

export function readRequest(body: string): SempRequest {
  const [, command = "", inner = ""] =
    /^\s*<rpc[^>]*>\s*<show>\s*<([\w-]+)\/?>(.*)<\/show>\s*<\/rpc>\s*$/s.exec(body) ?? [];
  const unescape = (text: string): string =>
    text.replace(/&\w+;/g, (entity) => Object.keys(ESCAPES).find((key) => ESCAPES[key] === entity) ?? entity);
  const found = [...inner.matchAll(/<([\w-]+)(?:\/>|>([^<]*))/g)];
  return { body, command, fields: Object.fromEntries(found.map(([, name = "", text = ""]) => [name, unescape(text)])) };
}
