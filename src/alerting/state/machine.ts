/**
 * The state machine of every alert. Each row is an alert's state, and each column is what an evaluation found.
 * "Unconfirmed" means that the alert stays open although its condition cannot be evaluated, and "unwatched" that the
 * check no longer covers the alert's queue or other object.
 *
 * | State   | The condition is true     | unknown                    | false    | deleted or unwatched   |
 * | ------- | ------------------------- | -------------------------- | -------- | ---------------------- |
 * | none    | pending                   |                            |          |                        |
 * | pending | firing after `for`        | dropped after a while      | dropped  | dropped                |
 * | firing  | firing                    | firing, but unconfirmed    | resolved | ends with that reason  |
 */
import type { TunedCheck } from "../../checks/check.js";
import type { Evaluator, Outcome } from "../../checks/evaluator.js";
import type { Plan } from "../../checks/plan.js";
import type { Cause } from "../../checks/result.js";
import type { Figure } from "../../checks/vector.js";
import type { OpenSubject, Unknown, Verdict } from "../../checks/verdict.js";
import { NO_INPUT } from "../../checks/verdict.js";
import type { AlertEnd } from "./alert.js";
import type { Finding, MovedQueues } from "./moved-queues.js";
import { OpenAlert, type AlertPlace } from "./open-alert.js";

export interface Moment {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

/** What `CheckAlerts` needs from the object that holds all the alerts of one target. */
export interface AlertOwner {
  readonly place: AlertPlace;
  readonly plan: Plan;
  /** Called when an alert starts, fires or ends, and when its condition becomes unknown or known again. */
  changed(alert: OpenAlert, change: "started" | "fired" | "confirmation" | "dropped" | AlertEnd): void;
}

/**
 * A queue, link or other object must be missing for this many evaluations in a row before its firing alert ends as
 * "deleted".
 */
const MISSING_ROUNDS = 3;
/** The same for a queue that may have moved: the question and the answer each pass through a poll between gateways. */
const SOUGHT_ROUNDS = 8;
/**
 * If a pending alert cannot be evaluated for up to this long, the gap still counts towards `for`, as PromQL bridges
 * such a gap with the last value.
 */
const LOOKBACK_MS = 5 * 60_000;
const CONFIRMING_DELETION: Cause = { lacks: "history", summary: "needs another collection, since its series has gone" };
const NO_ALERTS: ReadonlyMap<string, OpenAlert> = new Map();
const NO_SUBJECTS: readonly OpenSubject[] = [];

/** Numbers the evaluations of all checks, so that an alert can note the last one that found it true. */
let evaluations = 0;

/** The pending and firing alerts of one check on one target. */
export class CheckAlerts {
  /**
   * Why the check cannot be evaluated, for the whole target or for some of its queues or other objects. `undefined` if
   * it can be.
   */
  unknown: Unknown | undefined = NO_INPUT;
  /** False while the check makes no sense for the target, as a queue check does not for a follower. */
  applies = true;
  /**
   * The series store's id for the labels `alert` and `severity` of this check, cached for writing `broker.alert`. -1
   * until it is looked up.
   */
  labelSet = -1;
  /**
   * The open alerts, by the key of the queue or other object that each is about. A check that has no alert has no map,
   * which saves memory with many targets.
   */
  #open: Map<string, OpenAlert> | undefined;
  #inputs: readonly string[] = [];

  constructor(
    readonly check: TunedCheck,
    private readonly owner: AlertOwner,
  ) {}

  get open(): ReadonlyMap<string, OpenAlert> {
    return this.#open ?? NO_ALERTS;
  }

  /** Takes over an alert from before a restart. */
  restore(alert: OpenAlert, now: Moment): void {
    if (!this.#hasLapsed(alert, now)) this.adopt(alert);
  }

  /** Takes over an alert from before a reload. */
  adopt(alert: OpenAlert): void {
    alert.row = this.check;
    alert.team = this.owner.plan.teamOf(alert.subject);
    alert.refreshLabels();
    (this.#open ??= new Map()).set(alert.about.key, alert);
  }

  /**
   * Evaluates the check, and starts, fires or ends its alerts according to the result.
   * @param moved Given for a node whose queues can move to other nodes.
   */
  evaluate(evaluator: Evaluator, now: Moment, moved?: MovedQueues): Verdict {
    const { check } = this;
    const verdict = evaluator.evaluate(check, this.#open ? this.#openSubjects() : NO_SUBJECTS);
    this.unknown = verdict.unknown && evaluator.withWait(verdict.unknown);
    const round = ++evaluations;
    let trueCount = 0;
    if (verdict.holding.length > 0) {
      const inputs = evaluator.inputsOf(check);
      if (inputs.join() !== this.#inputs.join()) this.#inputs = inputs;
      const isStale = evaluator.areStale(inputs);
      for (const figure of verdict.holding) trueCount += Number(this.#takeTrue(figure, now, round, isStale, moved));
    }
    if (trueCount < this.open.size) {
      for (const alert of this.open.values()) {
        if (alert.round === round) continue;
        const isUnconfirmed = alert.state === "firing" && alert.cause !== undefined;
        const observed = { subject: alert.about, inputs: alert.inputs, isUnconfirmed };
        const outcome = evaluator.outcomeOf(check, verdict, observed);
        alert.isQueueAway = (outcome.is === "missing" || outcome.is === "unknown") && !!moved?.seek(alert);
        const finding = alert.isQueueAway ? moved!.findingFor(alert) : undefined;
        if (finding) this.#takeFinding(alert, finding, now);
        else this.#takeOutcome(alert, outcome, now);
      }
    }
    moved?.answer(check, verdict, this.open, now.monotonicMs);
    this.applies = this.open.size > 0 || evaluator.applies(check, verdict);
    return verdict;
  }

  /**
   * Gives every open alert the same evaluation result, such as "unknown". Used when the target is gone and so cannot be
   * evaluated.
   */
  takeForAll(outcome: Outcome, now: Moment): void {
    for (const alert of this.open.values()) this.#takeOutcome(alert, outcome, now);
  }

  #openSubjects(): Iterable<OpenSubject> {
    const { open } = this;
    return {
      *[Symbol.iterator]() {
        for (const { about, state } of open.values()) yield { subject: about, firing: state === "firing" };
      },
    };
  }

  /**
   * Starts or updates the alert for an object whose condition is true. Returns false if this evaluation has already
   * handled the object, which happens when two endpoints report it. `isStale` means that the value is left over from
   * before an endpoint failed, so it is no new evidence of the fault.
   */
  #takeTrue(
    { subject, value, remark = "", culprits }: Figure,
    now: Moment,
    round: number,
    isStale: boolean,
    moved?: MovedQueues,
  ): boolean {
    const { check, owner } = this;
    let alert = this.open.get(subject.key);
    if (alert?.round === round) return false;
    if (!alert) {
      const startsAtMs = now.wallMs - (check.valueIsAge ? Math.round(value * 1000) : 0);
      this.adopt((alert = new OpenAlert(check, owner.place, subject, startsAtMs, now.monotonicMs)));
      [alert.lastSeenMs, alert.lastSeenAt] = [now.wallMs, now.monotonicMs];
      owner.changed(alert, "started");
    } else if (alert.cause) {
      const gapMs = now.monotonicMs - alert.lastSeenAt;
      if (gapMs > LOOKBACK_MS) alert.trueSinceAt += gapMs;
      alert.cause = undefined;
      owner.changed(alert, "confirmation");
    }
    alert.about = subject;
    alert.value = value;
    alert.remark = remark;
    if (culprits) alert.setCulprits(culprits);
    alert.round = round;
    alert.missingRounds = 0;
    alert.isQueueAway = false;
    if (isStale && alert.inputs.length > 0) return true;
    alert.inputs = this.#inputs;
    alert.lastSeenMs = now.wallMs;
    alert.lastSeenAt = now.monotonicMs;
    if (alert.state === "pending" && now.monotonicMs - alert.trueSinceAt >= check.forMs && !moved?.isSought(alert)) {
      alert.state = "firing";
      owner.changed(alert, "fired");
    }
    return true;
  }

  /** Continues or ends an alert by what the node that now has its queue has found. */
  #takeFinding(alert: OpenAlert, { is, node, value = NaN }: Finding, now: Moment): void {
    alert.missingRounds = 0;
    if (is === "false") return this.#end(alert, { reason: "resolved" }, now);
    if (is === "unknown")
      return this.#takeUnknown(
        alert,
        { lacks: "history", summary: `needs more from ${node}, where the queue is now` },
        now,
      );
    alert.value = value;
    alert.remark = `; the queue is now on ${node}`;
    [alert.lastSeenMs, alert.lastSeenAt] = [now.wallMs, now.monotonicMs];
    if (!alert.cause) return;
    alert.cause = undefined;
    this.owner.changed(alert, "confirmation");
  }

  #takeOutcome(alert: OpenAlert, outcome: Outcome, now: Moment): void {
    const missingRoundsToEnd = alert.isQueueAway ? SOUGHT_ROUNDS : MISSING_ROUNDS;
    alert.missingRounds = outcome.is === "missing" ? alert.missingRounds + 1 : 0;
    if (outcome.is === "unknown") this.#takeUnknown(alert, outcome.cause, now);
    else if (outcome.is === "false") this.#end(alert, { reason: "resolved" }, now);
    else if (outcome.is === "missing" && alert.state === "firing" && alert.missingRounds < missingRoundsToEnd)
      this.#takeUnknown(alert, CONFIRMING_DELETION, now);
    else this.#end(alert, { reason: outcome.detail ? "unwatched" : "deleted", detail: outcome.detail }, now);
  }

  /**
   * Whether a pending alert's condition has been unknown for so long that the alert and its `for` timer are dropped.
   */
  #hasLapsed({ state, lastSeenAt }: OpenAlert, now: Moment): boolean {
    return state === "pending" && now.monotonicMs - lastSeenAt > Math.max(LOOKBACK_MS, this.check.forMs);
  }

  #takeUnknown(alert: OpenAlert, cause: Cause, now: Moment): void {
    if (this.#hasLapsed(alert, now)) return this.#end(alert, { reason: "unwatched" }, now);
    const before = alert.cause;
    alert.cause = cause;
    if (before?.lacks !== cause.lacks || (before.summary !== cause.summary && cause.readyAtMs === undefined))
      this.owner.changed(alert, "confirmation");
  }

  #end(alert: OpenAlert, how: Pick<AlertEnd, "reason" | "detail">, now: Moment): void {
    this.#open!.delete(alert.about.key);
    if (this.#open!.size === 0) this.#open = undefined;
    this.owner.changed(alert, alert.state === "firing" ? endOf(alert, how, now) : "dropped");
  }
}

export function endOf(
  alert: OpenAlert,
  { reason, detail }: Pick<AlertEnd, "reason" | "detail">,
  now: Moment,
): AlertEnd {
  const timeMs = Math.max(now.wallMs, alert.startsAtMs);
  const wasUnknown = alert.cause !== undefined;
  return { reason, timeMs, ...(wasUnknown && { lastSeenMs: alert.lastSeenMs }), ...(detail && { detail }) };
}
