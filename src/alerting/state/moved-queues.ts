/**
 * Lets a firing alert follow its queue to another node of a RabbitMQ cluster, where only a queue's leader reports it.
 * The alert stays with the node that raised it, so that its notification and its incident continue. That node lists
 * the alert as sought, and the node that now has the queue answers with what its own check finds. The two nodes may be
 * watched by one gateway or by peers.
 */
import { broker } from "../../catalog/broker.js";
import type { TunedCheck } from "../../checks/check.js";
import type { Evaluator } from "../../checks/evaluator.js";
import { subjectOf, type Subject } from "../../checks/vector.js";
import type { Verdict } from "../../checks/verdict.js";
import type { Labels } from "../../model/metric.js";
import type { AlertPlace, OpenAlert } from "./open-alert.js";

/** A firing alert whose queue its own node does not report at present. */
export interface SoughtAlert {
  readonly check: string;
  readonly subject: Labels;
}

/** What the node that has the queue finds for a sought alert. `value` is set if the condition is true. */
export interface Finding extends SoughtAlert {
  readonly node: string;
  readonly is: "true" | "false" | "unknown";
  readonly value?: number;
}

/** What one node seeks, and what it has found for the others, as of its latest evaluation. */
export interface MovedQueueReport {
  readonly target: string;
  readonly cluster: string;
  readonly sought: SoughtAlert[];
  readonly findings: Finding[];
}

/** The reports that are not empty: of this gateway's nodes by target, and of the nodes that its peers watch. */
export interface MovedQueueReports {
  readonly own: Map<string, MovedQueueReport>;
  remote: readonly MovedQueueReport[];
}

/**
 * A check on a rate or a trend is false at first for a queue that has just arrived. That counts as a finding only after
 * this long, which is the window of the rates, or after the check's `for` if that is longer.
 */
const MIN_PROOF_MS = 5 * 60_000;

const keyOf = (check: string, { key }: Subject): string => `${check} ${key}`;

/** One node's part in following queues, during one evaluation of its checks. */
export class MovedQueues {
  readonly #report: MovedQueueReport;
  /** The queues that other nodes seek, by the name of the check and then by the subject's key. */
  readonly #sought = new Map<string, Map<string, Subject>>();
  readonly #findings = new Map<string, Finding>();
  /** Since when each sought queue has been on this node, on the monotonic clock. */
  readonly #hereSince = new Map<string, number>();
  #earlierHereSince: ReadonlyMap<string, number> | undefined;

  /** @param earlier The object of the node's previous evaluation. */
  constructor(
    private readonly place: AlertPlace,
    private readonly evaluator: Evaluator,
    private readonly reports: MovedQueueReports,
    earlier: MovedQueues | undefined,
  ) {
    this.#report = { target: place.key, cluster: place.cluster!, sought: [], findings: [] };
    this.#earlierHereSince = earlier && earlier.#hereSince;
    for (const { target, cluster, sought, findings } of [...reports.own.values(), ...reports.remote]) {
      if (cluster !== place.cluster || target === place.key) continue;
      for (const { check, subject: labels } of sought) {
        const subject = subjectOf(labels);
        this.#sought.set(check, (this.#sought.get(check) ?? new Map<string, Subject>()).set(subject.key, subject));
      }
      for (const finding of findings) this.#findings.set(keyOf(finding.check, subjectOf(finding.subject)), finding);
    }
  }

  /** Whether another node has a firing alert of this check about this queue, so that this node must not fire one too. */
  isSought({ check, about }: OpenAlert): boolean {
    return this.#sought.get(check)?.has(about.key) ?? false;
  }

  /** Lists a firing alert as sought if its queue is not on this node. Returns whether it did. */
  seek({ row, subject, state }: OpenAlert): boolean {
    if (state !== "firing" || !row.perQueue || row.clusterWide || subject.queue === undefined) return false;
    if (this.#isHere(subject)) return false;
    this.#report.sought.push({ check: row.name, subject });
    return true;
  }

  findingFor({ check, about }: OpenAlert): Finding | undefined {
    return this.#findings.get(keyOf(check, about));
  }

  /** Answers the other nodes for one check. Call this straight after evaluating it. */
  answer(check: TunedCheck, verdict: Verdict, open: ReadonlyMap<string, OpenAlert>, nowAt: number): void {
    const { evaluator, place } = this;
    const sought = this.#sought.get(check.name);
    if (!sought) return;
    const inputs = evaluator.inputsOf(check);
    for (const subject of sought.values()) {
      if (!check.watches(subject.labels) || !this.#isHere(subject.labels)) continue;
      const hereSince = this.#earlierHereSince?.get(keyOf(check.name, subject)) ?? nowAt;
      this.#hereSince.set(keyOf(check.name, subject), hereSince);
      const alert = open.get(subject.key);
      const about = { check: check.name, subject: subject.labels, node: place.labels["broker.node"] ?? place.key };
      if (alert && !alert.cause) {
        this.#report.findings.push({ ...about, is: "true", value: alert.value });
        continue;
      }
      const { is } = evaluator.outcomeOf(check, verdict, { subject, inputs, isUnconfirmed: true });
      if (is === "missing" || is === "unwatched") continue;
      const isProven = check.atOnce || nowAt - hereSince >= Math.max(MIN_PROOF_MS, check.forMs);
      this.#report.findings.push({ ...about, is: isProven ? is : "unknown" });
    }
  }

  /** Shows this evaluation's report to the other nodes. */
  publish(): void {
    const report = this.#report;
    this.#earlierHereSince = undefined;
    if (report.sought.length + report.findings.length > 0) this.reports.own.set(report.target, report);
    else this.reports.own.delete(report.target);
  }

  #isHere({ vhost = "", queue = "" }: Labels): boolean {
    const { resource } = this.evaluator.target;
    return resource.value(broker.up) !== 0 && resource.value(broker.queueDepth, { vhost, queue }) !== undefined;
  }
}
