import { Inquirer } from "../alerting/culprits/inquirer.js";
import type { Additions } from "../alerting/incidents/additions.js";
import { firingId, type Firing } from "../alerting/incidents/firing.js";
import type { Step } from "../alerting/incidents/incident.js";
import { queueOf } from "../alerting/incidents/queue-traces.js";
import { Recorder } from "../alerting/incidents/recorder.js";
import type { CheckResult } from "../checks/result.js";
import { checkNamed } from "../checks/table.js";
import type { Labels, Metric } from "../model/metric.js";
import { printable } from "../model/peer-text.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { Column } from "../store/column.js";
import type { Target } from "./target.js";
import { STALE_INTERVALS } from "./poller.js";

/** Of each check: the queues whose history is kept because it is pending or firing for them. */
const MAX_CONCERNED = 5;

/** What the person on call needs of one source: its last half hour, what holds for it, and who is behind that. */
export class WatchedSource {
  readonly recorder = new Recorder();
  /** Its checks have been judged since it was built. */
  isJudged = false;
  #target!: Target;
  #inquirer: Inquirer | undefined;
  #revision: number | undefined;
  #concerned: Labels[] = [];
  #longestIntervalMs = 0;

  /** @param changed Called when culprits have been named, or are no longer waited for. */
  constructor(
    target: Target,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly changed: () => void,
  ) {
    this.adopt(target);
  }

  get target(): Target {
    return this.#target;
  }

  /** A reload may build the source anew. Its history goes on. */
  adopt(target: Target): void {
    if (target === this.#target) return;
    this.close();
    this.#target = target;
    this.isJudged = false;
    this.#revision = undefined;
    this.#longestIntervalMs = Math.max(...target.runner.endpoints().map(({ intervalMs }) => intervalMs));
    const source = target.runner.sources.find((each) => each.culprits !== undefined);
    const log = this.log.child({ source: target.runner.resource.key });
    this.#inquirer = source && new Inquirer(source, this.clock, log, this.changed);
  }

  /** Takes in a round. Returns whether a check has started, fired, been interrupted or ended. */
  take(mostQueues: number): boolean {
    const { config, runner, checks } = this.#target;
    const nowMs = this.clock.now();
    const hasChanged = checks.revision !== this.#revision;
    if (hasChanged) this.#follow(this.#target.checks.holding());
    this.#revision = checks.revision;
    this.isJudged = true;
    void this.#inquirer?.ask();

    for (const queue of this.#concerned) this.recorder.queues.want(queue, nowMs);
    const isBroker = config.broker !== undefined;
    if (isBroker || config.kind === "host") {
      const staleMs = STALE_INTERVALS * config.intervalMs;
      this.recorder.record({
        resource: runner.resource,
        columnsOf: this.freshColumns,
        isBroker,
        nowMs,
        staleMs,
        mostQueues,
      });
    }
    return hasChanged;
  }

  /** Asks for the culprits of what holds now, and waits a few seconds for them. */
  async inquire(): Promise<void> {
    this.#follow(this.#target.checks.holding());
    await this.#inquirer?.ask();
  }

  withCulprits(results: readonly CheckResult[]): CheckResult[] {
    return results.map((result) =>
      result.sinceMs === undefined ? result : { ...result, ...this.#inquirer?.answerTo(result) },
    );
  }

  /** The columns of a metric whose endpoint neither fails nor hangs. */
  readonly freshColumns = (metric: Metric): Column[] => {
    const { config, runner } = this.#target;
    const nowMs = this.clock.now();
    return runner.resource.columns(metric).filter(({ failing, timeMs, previousTimeMs = -Infinity }) => {
      // An endpoint may have a longer interval than its broker.
      const intervalMs = Math.min(this.#longestIntervalMs, Math.max(config.intervalMs, timeMs - previousTimeMs));
      return !failing && nowMs - timeMs < STALE_INTERVALS * intervalMs;
    });
  };

  /** As configured, else as the broker knows it. */
  get cluster(): string | undefined {
    const { runner } = this.#target;
    const { "broker.cluster": cluster } = runner.resource.commonLabels();
    return cluster ?? (runner.resource.role === "standalone" ? undefined : runner.details().clusterId);
  }

  /** @param clusterOf Gives the cluster to which a fault of the whole cluster is put down. */
  firing(clusterOf: () => string | undefined): Firing[] {
    const { resource } = this.#target.runner;
    return this.withCulprits(this.#target.checks.holding()).map((result) => {
      const { alert, severity, labels: subject, sinceMs, summary, advice, omitted, culprits } = result;
      const about = { source: resource.key, alert, subject };
      const own = resource.commonLabels();
      const place = "broker.node" in own ? {} : { instance: resource.identity.instance };
      const labels = Object.entries({ ...own, ...place, ...subject, alertname: alert, severity })
        .filter(([key, value]) => key !== "broker.role" && value !== "")
        .map(([key, value]) => [prometheusLabelName(key), value] as const);
      return {
        ...about,
        id: firingId(about),
        severity,
        state: result.state === "firing" || result.state === "pending" ? result.state : "interrupted",
        labels: Object.fromEntries(labels),
        cluster: checkNamed(alert)?.clusterWide ? clusterOf() : undefined,
        sinceMs: sinceMs!,
        summary: printable(summary),
        advice,
        omitted,
        culprits,
        awaitsCulprits: this.#inquirer?.isAwaited(result),
      };
    });
  }

  recall(subject: Labels): Additions {
    const { recorder } = this;
    const queue = queueOf(subject);
    const events = (this.#target.runner.details().events ?? []).map(({ timeMs, event, text }): Step => ({
      timeMs,
      kind: "event",
      text: `The log says ${event}: ${text}`,
    }));
    return {
      steps: [...recorder.roleChanges, ...events],
      node: recorder.nodeChart(),
      queue: queue && recorder.queueChart(queue),
    };
  }

  close(): void {
    this.#inquirer?.close();
  }

  #follow(holding: readonly CheckResult[]): void {
    this.#inquirer?.follow(holding);
    const worst = holding.filter(({ alert }, index) => holding[index - MAX_CONCERNED]?.alert !== alert);
    this.#concerned = worst.map(({ labels }) => queueOf(labels)).filter((queue) => queue !== undefined);
  }
}
