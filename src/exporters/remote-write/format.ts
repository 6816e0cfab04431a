import type { Version } from "../../formats/remote-write/fields.js";

/** The numbers under which the backlog stores remote write. */
export const FORMATS: Record<Version, number> = { "1.0": 2, "2.0": 3 };

/** `undefined` if the format belongs to another protocol. */
export function versionOf(format: number): Version | undefined {
  return format === FORMATS["1.0"] ? "1.0" : format === FORMATS["2.0"] ? "2.0" : undefined;
}
