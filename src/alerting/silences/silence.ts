import * as z from "zod";
import { labelMatcher } from "./matchers.js";

/** The latest time that RFC 3339 can express, and so the latest that `amtool` can read. */
export const MAX_TIME_MS = Date.UTC(9999, 11, 31);

const time = z.number().min(0).max(MAX_TIME_MS);

/**
 * A silence as it is saved and as gateways exchange it. Its matchers never change: editing them creates a silence with
 * a new id.
 */
export const silence = z.object({
  id: z.string().regex(/^[\da-f-]{36}$/),
  matchers: z.array(labelMatcher).min(1),
  startsMs: time,
  endsMs: time,
  /** When the silence was last edited. If two gateways have different versions of a silence, the later version wins. */
  updatedMs: time,
  createdBy: z.string(),
  comment: z.string(),
});

export type Silence = z.output<typeof silence>;

/**
 * A request to create or edit a silence. With `id`, it replaces that silence. Without `startsMs`, the silence starts at
 * once.
 */
export type SilenceRequest = Pick<Silence, "matchers" | "endsMs" | "createdBy" | "comment"> &
  Partial<Pick<Silence, "id" | "startsMs">>;

export function stateOf({ startsMs, endsMs }: Silence, nowMs: number): "pending" | "active" | "expired" {
  // Expiring a pending silence makes its start equal its end. It then counts as expired even if this gateway's clock is
  // behind.
  return nowMs >= endsMs || startsMs >= endsMs ? "expired" : nowMs < startsMs ? "pending" : "active";
}
