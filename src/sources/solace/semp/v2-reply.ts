/** Reads a reply of SEMP v2's monitor API. */
import * as z from "zod";
import { SempError, type SempProblem } from "./reply.js";
import type { Attributes } from "./v2-forms.js";

export interface V2Reply {
  readonly objects: Attributes[];
  /** The number of objects on all pages together. */
  readonly count: number | undefined;
  /** The cursor with which to request the next page. */
  readonly cookie: string | undefined;
}

/**
 * The HTTP statuses that mean a refusal of a SEMP v2 request, either by the broker or by a proxy that forwards only
 * SEMP v1.
 */
export const V2_REFUSALS = [400, 401, 403, 404, 405, 500, 501, 502, 503];

const envelope = z.object({
  data: z.unknown().optional(),
  collections: z.array(z.unknown()).optional().catch(undefined),
  meta: z.object({
    count: z.number().optional().catch(undefined),
    paging: z.object({ cursorQuery: z.string() }).optional(),
    error: z.object({ status: z.string(), description: z.string().catch("") }).optional(),
  }),
});

const CODES = new Map<string | undefined, SempProblem["code"]>([
  ["UNAUTHORIZED", "SEMP_PERMISSION"],
  ["MESSAGE_SPOOL_DATA_NOT_AVAILABLE", "SPOOL_NOT_ACTIVE"],
  ["NOT_FOUND", "VPN_NOT_FOUND"],
  ["INVALID_PATH", "SEMP_UNSUPPORTED"],
  ["NOT_SUPPORTED", "SEMP_UNSUPPORTED"],
]);

/** @param json `undefined` if the body is not JSON. */
export function readV2Reply(status: number, json: unknown, command: string): V2Reply {
  const { data: reply } = envelope.safeParse(json);
  const error = reply?.meta.error;
  if (!reply || error || status >= 300) {
    const words = error ? `${error.description} (${error.status})` : `status ${status}, and no SEMP v2 reply`;
    // A broker that is older than the monitor API answers with a web page or an empty body.
    const code =
      CODES.get(error?.status) ?? (error || (status >= 500 && status !== 501) ? "SEMP_FAILED" : "SEMP_UNSUPPORTED");
    throw new SempError({ code: status === 401 || status === 403 ? "SEMP_PERMISSION" : code, command, words });
  }
  const { data = [], collections, meta } = reply;
  const objects = [data].flat().map((object, index) => flatten(object, collections?.[index]));
  return { objects, count: meta.count, cookie: meta.paging?.cursorQuery };
}

/** Merges an object with its entry in `collections`, and gives nested fields dotted names. */
function flatten(object: unknown, collections: unknown): Attributes {
  const fields = collections ? { ...fieldsOf(object), ...fieldsOf(collections) } : (fieldsOf(object) ?? {});
  for (const name in fields) {
    const value = fields[name];
    if (typeof value !== "object") continue;
    fields[name] = undefined;
    // Version 9.1 nests fields under `counter` and `rate` that later versions have at the top level.
    const prefix = name === "counter" || name === "rate" ? "" : `${name}.`;
    for (const [key, inner] of Object.entries(value ?? {})) if (typeof inner !== "object") fields[prefix + key] = inner;
  }
  return fields as Attributes;
}

function fieldsOf(value: unknown): Record<string, unknown> | undefined {
  return typeof value === "object" ? (value as Record<string, unknown>) : undefined;
}
