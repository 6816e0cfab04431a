/**
 * Evaluates the checks of one target. A check's condition sees only series. The evaluator also knows which endpoints
 * work, so that an alert ends as resolved or deleted only if the gateway could really have seen the fault.
 */
import { broker } from "../catalog/broker.js";
import { incomplete } from "../catalog/checks.js";
import type { Labels, Metric } from "../model/metric.js";
import { nameFilter } from "../model/patterns.js";
import { FOLDED_LABEL } from "../process/queue-budget.js";
import type { Clock } from "../runtime/clock.js";
import { causeOf, endpointCause, incompleteCause, isCurrent, settingOf } from "./cause.js";
import type { TunedCheck } from "./check.js";
import type { Cause } from "./result.js";
import type { CheckedTarget, EndpointState } from "./target.js";
import type { Subject } from "./vector.js";
import { NO_HISTORY, NO_INPUT, type OpenSubject, type Unknown, type Verdict } from "./verdict.js";
import { View, type Place } from "./view.js";

/** What an evaluation found for an open alert whose condition was not true this time. */
export type Outcome =
  | { readonly is: "false" }
  | { readonly is: "unknown"; readonly cause: Cause }
  /**
   * The alert's queue or other object is missing from the broker's complete list. `detail` is set if the object may
   * still exist, as on another node.
   */
  | { readonly is: "missing"; readonly detail?: string }
  | { readonly is: "unwatched"; readonly detail: string };

/** What the evaluator needs to know about an open alert. */
export interface Observed {
  readonly subject: Subject;
  /**
   * The endpoints and configuration keys that provided the check's metrics when the condition was last true (see
   * `inputsOf`).
   */
  readonly inputs: readonly string[];
  /** The alert is firing, and its condition has been unknown since it was last true. */
  readonly isUnconfirmed: boolean;
}

const FALSE: Outcome = { is: "false" };
export const TARGET_AWAY: Outcome = {
  is: "unknown",
  cause: { lacks: "broker", summary: "needs its target, which discovery no longer lists" },
};
/** In `inputsOf`, this prefix marks a key of the configuration. The other entries are the names of endpoints. */
const SETTING = "setting:";
/** A broker that has just started lists its queues and links only as it recovers them. */
const BROKER_STARTUP_MS = 60_000;
const BROKER_STARTING: Unknown = { lacks: "history", needs: "the broker to finish starting" };

/** The metrics that each check's condition has been seen to read. All targets share these sets. */
const metricsByCheck = new WeakMap<TunedCheck, Set<Metric>>();

function metricsOf(check: TunedCheck): Set<Metric> {
  let metrics = metricsByCheck.get(check);
  if (!metrics) metricsByCheck.set(check, (metrics = new Set()));
  return metrics;
}

export class Evaluator {
  readonly view: View;
  #brokerDownMs = -Infinity;
  /**
   * For the most recently evaluated check: how much longer the gateway must collect before the check's time windows are
   * full.
   */
  #historyWaitMs = 0;
  /**
   * Caches results that many alerts of the most recently evaluated check share, such as "unknown because an endpoint
   * fails".
   */
  #outcomes: Map<unknown, Outcome | undefined> | undefined;

  /** @param earlier The evaluator of the same target before a reload rebuilt it. */
  constructor(
    readonly target: CheckedTarget,
    private readonly clock: Clock,
    earlier?: Evaluator,
  ) {
    this.view = new View(target.resource, earlier?.view);
    this.view.nodeName = () => target.details().nodeName;
  }

  startRound(): void {
    const { view } = this;
    view.advance(this.clock.monotonic());
    if (view.value(broker.up) === 0) this.#brokerDownMs = view.nowMs;
  }

  evaluate(check: TunedCheck, open: Iterable<OpenSubject>): Verdict {
    const { view } = this;
    view.metricsRead = metricsOf(check);
    view.historyWaitMs = 0;
    const verdict = check.condition.evaluate(view, open);
    view.metricsRead = this.#outcomes = undefined;
    this.#historyWaitMs = view.historyWaitMs;
    return verdict;
  }

  /**
   * If the most recently evaluated check lacks history, adds to `unknown` how much longer the gateway must collect
   * before the check can be evaluated.
   */
  withWait(unknown: Unknown): Unknown {
    const hasWait = unknown.lacks === "history" && unknown.waitMs === undefined && this.#historyWaitMs > 0;
    return hasWait ? { ...unknown, waitMs: this.#historyWaitMs } : unknown;
  }

  /**
   * False if the target lacks the check's metrics and is not expected to have them. The check is then hidden instead of
   * being shown as impossible to evaluate.
   */
  applies(check: TunedCheck, { unknown, applies }: Verdict): boolean {
    if (applies !== undefined) return applies;
    if (unknown?.lacks !== "input" || unknown.about) return true;
    if (this.#isExcepted(check)) return false;
    if (!check.optional) return true;
    const setting = settingOf(check, this.target);
    if (setting?.key === "management" && !setting.isSet) return true;
    return this.view.has(incomplete) && incompleteCause(this.target.resource, metricsOf(check)) !== undefined;
  }

  /** @param endpoints A caller that asks about many checks reads the target's endpoints once, and passes them in. */
  causeOf(check: TunedCheck, unknown: Unknown, endpoints: readonly EndpointState[] = this.target.endpoints()): Cause {
    return causeOf({
      check,
      target: this.target,
      endpoints,
      unknown,
      metrics: metricsOf(check),
      nowMs: this.clock.now(),
    });
  }

  /**
   * The names of the endpoints that now provide a check's metrics, and the configuration key, such as `management`,
   * that enables them.
   */
  inputsOf(check: TunedCheck): string[] {
    const { subjectsFrom } = check.condition;
    const inputs = new Set<string>();
    for (const metric of subjectsFrom ? [subjectsFrom] : metricsOf(check)) {
      for (const { table } of this.view.places(metric)) if (table.name) inputs.add(table.name);
    }
    const setting = settingOf(check, this.target);
    return [...inputs, ...(setting?.isSet ? [SETTING + setting.key] : [])];
  }

  /**
   * Whether one of the endpoints in `inputs` is failing, so that its values are left over from its last successful
   * collection.
   */
  areStale(inputs: readonly string[]): boolean {
    return this.target.resource.tables.some(({ name, failing }) => failing && inputs.includes(name));
  }

  /**
   * Decides whether an open alert whose condition was not true is resolved, deleted, no longer watched or unknown. Call
   * this straight after `evaluate` for the same check.
   */
  outcomeOf(check: TunedCheck, verdict: Verdict, { subject, inputs, isUnconfirmed }: Observed): Outcome {
    const { source } = subject.labels;
    if (source !== undefined && this.target.isAway?.(source)) return TARGET_AWAY;
    let state = verdict.stateOf(subject);
    // The metric of an optional check can disappear for good, as when `tcp_check` is turned off, so the alert must be
    // able to end without it.
    if (state === NO_INPUT && check.optional && !check.isCustom && subject.key === "") state = "absent";
    if (typeof state === "object" && "unwatched" in state) return { is: "unwatched", detail: state.unwatched };
    if (state !== "false") {
      const unwatched = this.#whyUnwatched(check, verdict, subject.labels, state === "cleared" ? [] : inputs);
      if (unwatched) return { is: "unwatched", detail: unwatched };
    }
    const silent = this.#once(inputs, () => this.#silentInputs(inputs));
    if (silent) return silent;
    if (typeof state === "object") return this.#unknown(check, state);

    const { resource } = this.target;
    const marked = this.view.has(incomplete) && incompleteCause(resource, metricsOf(check), [], subject.labels);
    if (marked) return { is: "unknown", cause: marked };
    if (state === "false") {
      const isTooEarly = isUnconfirmed && this.#historyWaitMs > 0;
      return isTooEarly ? this.#unknown(check, NO_HISTORY) : FALSE;
    }
    const folded = state === "absent" ? this.#whyFolded(subject.labels) : undefined;
    const partial = this.#whyListIsPartial(check, inputs) ?? folded;
    if (partial) return partial;
    if (state === "cleared" && !this.#isQueueGone(check, subject.labels)) return FALSE;
    if (verdict.unknown?.lacks === "input" && !verdict.unknown.about && !check.optional)
      return this.#unknown(check, NO_INPUT);
    return { is: "missing", detail: this.#whereMissing(check, subject.labels) };
  }

  #once(key: unknown, compute: () => Outcome | undefined): Outcome | undefined {
    const outcomes = (this.#outcomes ??= new Map<unknown, Outcome | undefined>());
    if (!outcomes.has(key)) outcomes.set(key, compute());
    return outcomes.get(key);
  }

  #unknown(check: TunedCheck, unknown: Unknown): Outcome {
    return this.#once(unknown, () => ({ is: "unknown", cause: this.causeOf(check, this.withWait(unknown)) }))!;
  }

  /**
   * Whether the node's role is one of the check's `exceptRoles`. A RabbitMQ node that has a cluster name but no other
   * member counts as standalone.
   */
  #isExcepted({ exceptRoles }: TunedCheck): boolean {
    if (!exceptRoles) return false;
    return exceptRoles.includes(this.view.value(broker.clusterSize) === 1 ? "standalone" : this.target.resource.role);
  }

  #hasEndpoint(name: string): boolean {
    return this.target.resource.tables.some((table) => table.name === name);
  }

  #whyUnwatched(check: TunedCheck, verdict: Verdict, subject: Labels, inputs: readonly string[]): string | undefined {
    const { resource, broker } = this.target;
    if (verdict.holding.length === 0 && this.#isExcepted(check))
      return `The check does not apply to a node whose role is ${resource.role}.`;
    const isRemoved = (input: string): boolean =>
      input.startsWith(SETTING) ? !settingOf(check, this.target)?.isSet : !this.#hasEndpoint(input);
    if (inputs.some(isRemoved)) return "The setting that provided the check's input was removed.";
    const { vhost, queue } = subject;
    const isFiltered =
      (vhost !== undefined && broker?.vhosts?.includes(vhost) === false) ||
      (queue !== undefined && broker?.queues !== undefined && !nameFilter(broker.queues)(queue));
    return isFiltered ? "The broker's `vhosts` or `queues` setting now leaves it out." : undefined;
  }

  /**
   * A condition may fall back on other series when an endpoint fails, and then be false although the fault goes on. So
   * every endpoint that showed the fault has to work before an alert can end.
   */
  #silentInputs(inputs: readonly string[]): Outcome | undefined {
    const { resource } = this.target;
    const silent = inputs.filter((name) => this.#hasEndpoint(name) && !isCurrent(resource, name));
    return silent.length > 0 ? { is: "unknown", cause: endpointCause(this.target, silent) } : undefined;
  }

  #whyListIsPartial(check: TunedCheck, inputs: readonly string[]): Outcome | undefined {
    const marked = this.view.has(incomplete) && incompleteCause(this.target.resource, metricsOf(check), inputs);
    if (marked) return { is: "unknown", cause: marked };
    if (this.view.nowMs - this.#brokerDownMs >= BROKER_STARTUP_MS) return undefined;
    return this.#unknown(check, BROKER_STARTING);
  }

  /**
   * A queue disappears from a metric of unhealthy queues both when it recovers and when it is deleted. It was deleted
   * if it has no depth series either.
   */
  #isQueueGone({ clusterWide }: TunedCheck, subject: Labels): boolean {
    const { vhost, queue, queue_type } = subject;
    if (clusterWide || vhost === undefined || queue === undefined || this.#whyFolded(subject)) return false;
    const depths = this.view.places(broker.queueDepth);
    const labels = { vhost, queue, ...(queue_type && { queue_type }) };
    const lacksIt = ({ table }: Place): boolean =>
      !table.failing && table.value(broker.queueDepth, labels) === undefined;
    return depths.length > 0 && depths.every(lacksIt);
  }

  #whyFolded({ vhost, queue }: Labels): Outcome | undefined {
    if (vhost === undefined || queue === undefined) return undefined;
    if (this.target.resource.value(broker.queueDepth, { vhost, [FOLDED_LABEL]: "true" }) === undefined)
      return undefined;
    return {
      is: "unknown",
      cause: { lacks: "input", summary: "needs the queue's own series, which `queues.max` folds" },
    };
  }

  /**
   * For a queue, link or other object whose series has gone: a sentence for the notification if the object may still
   * exist, or `undefined` if it has been deleted.
   */
  #whereMissing({ clusterWide, isCustom }: TunedCheck, subject: Labels): string | undefined {
    const { kind, resource } = this.target;
    if (isCustom) return "Its series is no longer reported.";
    if (kind === "gateway") return "It is no longer in the gateway's configuration.";
    const isObject = ["queue", "exchange", "link", "vhost"].some((label) => label in subject) && !subject.part;
    if (!isObject) return "It is no longer reported.";
    // A RabbitMQ node reports only the queues that it leads and the links that it runs.
    const mayHaveMoved = resource.role === "peer" && this.view.value(broker.clusterSize) !== 1;
    const isOnOneNode = "link" in subject || ("queue" in subject && !clusterWide);
    return mayHaveMoved && isOnOneNode ? "It has moved to another node of the cluster, or was deleted." : undefined;
  }
}
