import type { EndpointState } from "../checks/target.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { QueuePublisher } from "../sources/shared/queue-clients.js";
import { STALE_INTERVALS, type Source, type SourceDetails } from "../sources/source.js";

import type { Column } from "../store/column.js";
import type { Resource } from "../store/resource.js";
import { brokerView, type BrokerView } from "./changes/broker-view.js";
import { withClusterPublishers } from "./culprits/cluster-publishers.js";
import { Inquirer } from "./culprits/inquirer.js";
import type { Additions } from "./incidents/additions.js";
import type { Step } from "./incidents/incident.js";
import { queueOf } from "./incidents/queue-traces.js";
import { Recorder } from "./incidents/recorder.js";
import type { TargetAlerts } from "./state/target-alerts.js";

/** The part of the gateway's `Target` that the alerting reads. */
export interface RunningTarget {
  readonly config: {
    readonly kind: string;
    readonly labels: Labels;
    readonly intervalMs: number;
    readonly broker?: BrokerConfig;
  };
  readonly runner: {
    readonly resource: Resource;
    readonly sources: readonly Source[];
    endpoints(): (EndpointState & { readonly intervalMs: number })[];
    details(): SourceDetails;
  };
}

interface WatchOptions {
  readonly alerts: TargetAlerts;
  readonly clock: Clock;
  readonly log: Logger;
  /**
   * Called when the broker has named the clients that cause an alert, or when the wait for its answer has timed out.
   */
  readonly culpritsChanged: () => void;
  /** Lists the publishers of a queue on all nodes of a cluster. */
  readonly publishersInCluster: (queue: { cluster: string; vhost: string; name: string }) => Promise<QueuePublisher[]>;
}

/** For each check, the chart history of at most this many queues with an open alert is kept. */
const MAX_TRACED_QUEUES = 10;

/** Records the last half hour of one target for charts, and asks the target's broker which clients cause its alerts. */
export class WatchedTarget {
  readonly recorder = new Recorder();
  /**
   * The interface through which the change log and the configuration audit read the broker. `undefined` if the target
   * is not a broker.
   */
  view: BrokerView | undefined;
  #target!: RunningTarget;
  #inquirer: Inquirer | undefined;
  #revision: number | undefined;
  #tracedQueues: Labels[] = [];
  #longestIntervalMs = 0;

  constructor(
    target: RunningTarget,
    private readonly options: WatchOptions,
  ) {
    this.adopt(target);
  }

  get target(): RunningTarget {
    return this.#target;
  }

  get alerts(): TargetAlerts {
    return this.options.alerts;
  }

  /** The cluster's name from the configuration, or else the id that the broker reports. */
  get cluster(): string | undefined {
    const { runner } = this.#target;
    const { "broker.cluster": cluster } = runner.resource.commonLabels();
    return cluster ?? (runner.resource.role === "standalone" ? undefined : runner.details().clusterId);
  }

  /** Continues with the target that a reload has built in place of the earlier one. The recorded history is kept. */
  adopt(target: RunningTarget): void {
    if (target === this.#target) return;
    const { clock, log, culpritsChanged } = this.options;
    this.close();
    this.#target = target;
    this.view = target.config.broker && brokerView(target.config.broker, target.runner, () => this.cluster);
    this.#revision = undefined;
    this.#longestIntervalMs = Math.max(...target.runner.endpoints().map(({ intervalMs }) => intervalMs));
    const source = target.runner.sources.find((each) => each.culprits !== undefined);
    const ownLog = source && log.child({ source: target.runner.resource.key });
    const culprits: Source["culprits"] = (inquiries, signal) =>
      withClusterPublishers(inquiries, source!.culprits!(inquiries, signal), this.#publishersInCluster);
    this.#inquirer = source && new Inquirer({ culprits }, clock, ownLog!, culpritsChanged);
  }

  readonly #publishersInCluster = (vhost: string, name: string): Promise<QueuePublisher[]> | undefined => {
    const { cluster } = this;
    if (cluster === undefined || this.#target.runner.resource.role !== "peer") return undefined;
    return this.options.publishersInCluster({ cluster, vhost, name });
  };

  /**
   * Records a chart sample and, if that is due, asks the broker which clients cause the open alerts. Call this after
   * each collection from the target.
   */
  take(maxQueues: number): void {
    const { config, runner } = this.#target;
    const nowMs = this.options.clock.now();
    void this.inquire();
    for (const queue of this.#tracedQueues) this.recorder.queues.want(queue, nowMs);
    const isBroker = config.broker !== undefined;
    if (!isBroker && config.kind !== "host") return;
    const staleMs = STALE_INTERVALS * config.intervalMs;
    const { resource } = runner;
    this.recorder.record({ resource, columnsOf: this.freshColumns, isBroker, nowMs, staleMs, maxQueues });
  }

  /**
   * Asks the broker which clients cause the open alerts, if a request is due. Resolves when the broker answers, or
   * after a few seconds.
   */
  inquire(): Promise<void> | undefined {
    const { alerts } = this.options;
    if (alerts.revision !== this.#revision) {
      this.#revision = alerts.revision;
      const listed = alerts.listed();
      this.#inquirer?.follow(listed.filter((alert) => !alert.row.fluctuates || alerts.isEstablished(alert)));
      const worst = listed.filter(({ check }, index) => listed[index - MAX_TRACED_QUEUES]?.check !== check);
      this.#tracedQueues = worst.map(({ subject }) => queueOf(subject)).filter((queue) => queue !== undefined);
    }
    return this.#inquirer?.ask();
  }

  /** The stored series of a metric, except the series from an endpoint that fails or hangs. */
  readonly freshColumns = (metric: Metric): Column[] => {
    const { config, runner } = this.#target;
    const nowMs = this.options.clock.now();
    return runner.resource.columns(metric).filter(({ failing, timeMs, previousTimeMs = -Infinity }) => {
      // An endpoint may have a longer interval than its broker.
      const intervalMs = Math.min(this.#longestIntervalMs, Math.max(config.intervalMs, timeMs - previousTimeMs));
      return !failing && nowMs - timeMs < STALE_INTERVALS * intervalMs;
    });
  };

  /**
   * The charts, changes of role and log events of the last half hour, for an incident. If `subject` names a queue, that
   * queue's chart is included.
   */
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
}
