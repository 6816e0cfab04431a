import * as z from "zod";
import { labelMatcher } from "./matchers.js";

/** The latest time that RFC 3339 can express, and so the latest that `amtool` can read. */
export const MAX_TIME_MS = Date.UTC(9999, 11, 31);

const time = z.number().min(0).max(MAX_TIME_MS);

/** A silence as it is saved and as peers exchange it. The matchers of an id never change. */
export const silence = z.object({
  id: z.string().regex(/^[\da-f-]{36}$/),
  matchers: z.array(labelMatcher).min(1),
  startsMs: time,
  endsMs: time,
  /** Of two versions of a silence, the one that was updated later wins. */
  updatedMs: time,
  createdBy: z.string(),
  comment: z.string(),
});

export type Silence = z.output<typeof silence>;

/** What an operator asks for. With `id`, it replaces that silence. Without `startsMs`, it starts at once. */
export type SilenceRequest = Pick<Silence, "matchers" | "endsMs" | "createdBy" | "comment"> &
  Partial<Pick<Silence, "id" | "startsMs">>;

export function stateOf({ startsMs, endsMs }: Silence, nowMs: number): "pending" | "active" | "expired" {
  // A silence that was expired by hand before it started has no duration, whatever this gateway's clock says.
  return nowMs >= endsMs || startsMs >= endsMs ? "expired" : nowMs < startsMs ? "pending" : "active";
}
