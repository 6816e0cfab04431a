/** What the audit reports, as it is served and read from peers. */
import * as z from "zod";

/** How long a queue must have been idle to count as unused, unless the caller says otherwise. */
export const DEFAULT_IDLE = "7d";

/** The risk levels of audit findings, in the order in which findings are listed. */
export const RISKS = ["high", "medium", "low"] as const;

export const auditFinding = z.object({
  /** The type of finding, such as `UnboundedQueue`. */
  finding: z.string(),
  risk: z.enum(RISKS),
  /**
   * `broker_cluster` or `broker_node`, labels such as `vhost` and `queue` that say what the finding is about, and the
   * `team` that owns it.
   */
  labels: z.record(z.string(), z.string()),
  text: z.string(),
  remedy: z.string(),
  /**
   * How many more queues or exchanges of the same team have this finding but are not listed. Set only on the last
   * listed finding.
   */
  omitted: z.number().optional(),
});

export const auditReport = z.object({
  /** Ordered by team (those without one last), then by risk. */
  findings: z.array(auditFinding),
  /** How long a queue must have been idle to count as unused. */
  idleMs: z.number(),
  /** For each broker or cluster: how long the use of its queues has been observed. */
  observed: z.array(z.object({ broker: z.string(), observedMs: z.number() })),
  /** Sentences on what could not be audited, and why. */
  notes: z.array(z.string()),
});

export type AuditFinding = z.output<typeof auditFinding>;
export type AuditReport = z.output<typeof auditReport>;
