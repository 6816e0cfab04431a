/**
 * The gateways of a cluster tell of a shared fault once, with no leader. Each shows the others what it has told. They
 * take turns in the order of their ids, and one whose turn comes says nothing if another has said it. Gateways that
 * cannot reach each other both tell, which is the safe side.
 */
import * as z from "zod";

const claim = z.object({
  /** The gateway's own checks still fire. */
  fires: z.boolean(),
  /** The digest of the subjects that the service has taken, and when they were told. */
  told: z.string().optional(),
  toldAtMs: z.number(),
});

/** By a digest of the notifier's destination, then by group. */
export const claims = z.record(z.string(), z.record(z.string(), claim));

export type Claim = z.output<typeof claim>;
export type Claims = z.output<typeof claims>;

/** The other gateways, as a notifier sees them. */
export interface Colleagues {
  /** Those that answer. */
  readonly answering: readonly { readonly goesFirst: boolean; readonly claims: Claims }[];
  /** The gateway has just started, and some have yet to answer. */
  readonly isUnsettled: boolean;
  /** How long another needs to notice a fault, tell of it and be seen to have done so. */
  readonly turnMs: number;
}
