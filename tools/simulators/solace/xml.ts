/** Writes replies as a broker lays them out, and reads requests. It shares no code with the gateway. */
const ESCAPES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

/** Keys become elements, arrays repeat them, and `undefined` leaves them out. */
export function toXml(fields, indent = "  ") {
  let xml = "";
  for (const [name, values] of Object.entries(fields)) {
    for (const value of Array.isArray(values) ? values : [values]) {
      if (value === undefined) continue;
      const inner =
        typeof value === "object"
          ? `\n${toXml(value, `${indent}  `)}${indent}`
          : String(value).replace(/[&<>"]/g, (character) => ESCAPES[character]);
      xml += `${indent}<${name}>${inner}</${name}>\n`;
    }
  }
  return xml;
}

/** The same value under each of the names in a text. */
export function each(names, value = 0) {
  return Object.fromEntries(
    names
      .trim()
      .split(/\s+/)
      .map((name) => [name, value]),
  );
}

/** `command` is the element under `show`, and `fields` has the text of each element inside it. */
export function readRequest(body) {
  const [, command, inner = ""] = /^\s*<rpc[^>]*>\s*<show>\s*<([\w-]+)\/?>(.*)<\/show>\s*<\/rpc>\s*$/s.exec(body) ?? [];
  const unescape = (text) =>
    text.replace(/&\w+;/g, (entity) => Object.keys(ESCAPES).find((key) => ESCAPES[key] === entity));
  const fields = [...inner.matchAll(/<([\w-]+)(?:\/>|>([^<]*))/g)].map(([, name, text = ""]) => [name, unescape(text)]);
  return { body, command, fields: Object.fromEntries(fields) };
}
