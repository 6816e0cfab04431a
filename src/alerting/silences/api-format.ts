/** Silences as Alertmanager's API v2 writes them. */
import * as z from "zod";
import { GatewayError } from "../../model/errors.js";
import { formatPath } from "../../schema/faults.js";
import { labelMatcher } from "./matchers.js";
import { MAX_TIME_MS, stateOf, type Silence, type SilenceRequest } from "./silence.js";

const time = z.iso
  .datetime({ offset: true, error: "expected a time such as 2027-01-31T22:00:00Z" })
  .transform((text) => Math.min(MAX_TIME_MS, Date.parse(text)));

const posted = z.object({
  id: z.string().nullish(),
  matchers: z.array(labelMatcher),
  startsAt: time.nullish(),
  endsAt: time,
  createdBy: z.string(),
  comment: z.string().default(""),
});

export const listedSilence = z.object({
  id: z.string(),
  matchers: z.array(labelMatcher),
  startsAt: z.string(),
  endsAt: z.string(),
  updatedAt: z.string(),
  createdBy: z.string(),
  comment: z.string(),
  annotations: z.record(z.string(), z.string()),
  status: z.object({ state: z.enum(["active", "pending", "expired"]) }),
});

export type ListedSilence = z.output<typeof listedSilence>;

/** Reads the body of a POST. Throws `BAD_REQUEST`, naming the field that is wrong. */
export function parsePostedSilence(body: string): SilenceRequest {
  let json: unknown;
  try {
    json = JSON.parse(body.replace(/^\ufeff/, ""));
  } catch {
    throw new GatewayError("BAD_REQUEST", { message: "the body is not valid JSON" });
  }
  const { data, error } = posted.safeParse(json);
  if (error) {
    const { path, message } = error.issues[0]!;
    const fault = message.replace(/^Invalid input: /, "").replace(/.*received undefined$/, "is missing");
    throw new GatewayError("BAD_REQUEST", { message: `${formatPath(path) || "the body"}: ${fault}` });
  }
  const { id, startsAt, endsAt, ...rest } = data;
  return { ...rest, id: id ?? undefined, startsMs: startsAt ?? undefined, endsMs: endsAt };
}

export function gettableSilence(silence: Silence, nowMs: number): ListedSilence {
  const { id, matchers, startsMs, endsMs, updatedMs, createdBy, comment } = silence;
  const iso = (timeMs: number): string => new Date(timeMs).toISOString();
  const times = { startsAt: iso(startsMs), endsAt: iso(endsMs), updatedAt: iso(updatedMs) };
  return { id, matchers, ...times, createdBy, comment, annotations: {}, status: { state: stateOf(silence, nowMs) } };
}
