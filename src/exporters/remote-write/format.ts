import type { Version } from "../../formats/remote-write/fields.js";

/** The format numbers that the backlog stores with remote write requests. */
export const FORMATS: Record<Version, number> = { "1.0": 2, "2.0": 3 };

/** The remote write version of a backlog format number. Returns `undefined` for the format of another protocol. */
export function versionOf(format: number): Version | undefined {
  return format === FORMATS["1.0"] ? "1.0" : format === FORMATS["2.0"] ? "2.0" : undefined;
}
