import type { Labels } from "../../model/metric.js";

const QUOTED = String.raw`"((?:[^"\\]|\\.)*)"`;
const OPENING = /[ \t]*(?:[{,]|(?=\}))/y;
const LABEL = new RegExp(String.raw`[ \t]*(?:([a-zA-Z_]\w*)|${QUOTED})[ \t]*=[ \t]*${QUOTED}[ \t]*(?:,|(?=\}))`, "sy");
const CLOSING = /[ \t]*\}$/y;

/** Undoes the three escapes of the format. Like Prometheus, it keeps any other as it stands. */
export function unescape(text: string): string {
  return text.includes("\\")
    ? text.replace(/\\([\\"n])/g, (_, escaped: string) => (escaped === "n" ? "\n" : escaped))
    : text;
}

export function escape(text: string): string {
  return text.replace(/[\\"\n]/g, (special) => (special === "\n" ? "\\n" : `\\${special}`));
}

/** Reads label text such as `{a="1",b="2"}` as the format defines it; `undefined` if it is malformed. */
export function parseLabels(text: string): Labels | undefined {
  if (text === "") return {};
  OPENING.lastIndex = 0;
  if (!OPENING.test(text)) return undefined;

  const labels = Object.create(null) as Record<string, string>;
  let at = (LABEL.lastIndex = OPENING.lastIndex);
  for (let found; (found = LABEL.exec(text)); at = LABEL.lastIndex) {
    const key = found[1] ?? unescape(found[2]!);
    if (key in labels || key === "" || key === "__name__") return undefined;
    labels[key] = unescape(found[3]!);
  }
  CLOSING.lastIndex = at;
  return CLOSING.test(text) ? labels : undefined;
}

/** The name of a line as the scanner cut it: bare, or quoted behind its opening brace. */
export function parseName(text: string): string {
  return text.startsWith("{") ? unescape(text.slice(text.indexOf('"') + 1, -1)) : text;
}
