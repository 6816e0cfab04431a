/**
 * After each collection cycle, passes the alerts on to the code that finds the responsible clients, records incidents,
 * sends notifications and polls other gateways.
 */
import { randomUUID } from "node:crypto";
import type { CheckResult } from "../checks/result.js";
import type { Labels } from "../model/metric.js";
import { ownerFinder } from "../process/owners.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import { Pacer } from "../runtime/pacer.js";
import type { StateStore } from "../runtime/state/saved-state.js";
import { waitAtMost } from "../runtime/waiting.js";
import type { BrokerView } from "./changes/broker-view.js";
import { Changes } from "./changes/changes.js";
import { CULPRIT_TIMEOUT_MS } from "./culprits/inquirer.js";
import { Archive } from "./incidents/archive.js";
import { IncidentFiles } from "./incidents/files.js";
import { Incidents, type IncidentsOptions } from "./incidents/incidents.js";
import { Outbound, type OutboundConfig, type OutboundStatus } from "./outbound.js";
import { publishersInCluster } from "./queue-clients.js";
import { queueResultsOf, type WantedResults } from "./state/results.js";
import type { PeerStatus } from "./peers/peer.js";
import type { Alert } from "./state/alert.js";
import type { RemoteTarget } from "./state/inhibition.js";
import { AlertStore, type StoreOptions } from "./state/store.js";
import { WatchedTarget, type RunningTarget } from "./watched-target.js";

/** The number of queues whose history is kept for charts: of one broker, and of all brokers together. */
const MAX_QUEUES = { each: 100, all: 1000 };

/**
 * With this many targets, a round ends many times in each interval, once for each batch of targets. Each dispatch goes
 * through the alerts of all targets, so costly dispatches are then spaced out.
 */
const PACED_FROM_TARGETS = 50;

export interface AlertingOptions {
  readonly clock: Clock;
  readonly log: Logger;
  /**
   * True for the commands `once` and `doctor`, which evaluate the checks but record no incidents and send no
   * notifications.
   */
  readonly passive: boolean;
  readonly state: StateStore;
  readonly config: () => ReturnType<StoreOptions["config"]> &
    OutboundConfig & { readonly state_dir: string; readonly incidents: { readonly max_size: number } };
}

export class Alerting {
  /** A random id, new at each start, by which this gateway recognizes itself among the gateways listed in `peers`. */
  readonly id = randomUUID();
  readonly alerts: AlertStore;
  readonly outbound: Outbound;
  brokers: readonly WatchedTarget[] = [];
  /** `undefined` under the commands `once` and `doctor`, which record no incidents. */
  incidents: Incidents | undefined;
  /**
   * The log of what has changed on the brokers. `undefined` under the commands `once` and `doctor`, which record
   * nothing.
   */
  readonly changes: Changes | undefined;
  #ownerOf: (labels: Labels) => { team: string } | undefined = () => undefined;
  #watched = new Map<string, WatchedTarget>();
  #isClosed = false;
  readonly #pacer = new Pacer();
  #dispatchTimer: NodeJS.Timeout | undefined;

  constructor(private readonly options: AlertingOptions) {
    this.alerts = new AlertStore(options);
    this.outbound = new Outbound({
      ...options,
      id: this.id,
      peerAnswered: () => this.#takePeers(),
      notificationDue: () => this.#dispatch(),
      changesBefore: (alert) => this.#changesBefore(alert),
      learnHabits: (cluster, habits) => {
        for (const view of this.brokerViews) if (view.cluster === cluster) view.ledger?.learnHabits(habits);
      },
    });
    this.changes = options.passive ? undefined : new Changes({ ...options, teamOf: this.teamOf });
  }

  /** The team that owns the queue or exchange which these labels name. */
  readonly teamOf = (labels: Labels): string | undefined => this.#ownerOf(labels)?.team;

  get brokerViews(): BrokerView[] {
    return this.brokers.map(({ view }) => view!);
  }

  get peers(): Outbound["peers"] {
    return this.outbound.peers;
  }

  get nowMs(): number {
    return this.options.clock.now();
  }

  /** Applies the current configuration and list of targets. On the first call, also loads the stored incidents. */
  async configure(targets: readonly RunningTarget[]): Promise<void> {
    const { clock, log, passive, config } = this.options;
    this.#watch(targets);
    this.#ownerOf = ownerFinder(config().owners);
    this.changes?.noteConfiguration(config(), targets.find((one) => one.config.kind === "gateway")?.runner.resource);
    await this.outbound.configure();
    this.#setRemote(this.outbound.status().peers);
    if (passive || this.incidents) return;
    const archive = new Archive(new IncidentFiles(config().state_dir), () => config().incidents.max_size, log);
    await archive.load();
    const recall: IncidentsOptions["recall"] = (key, subject) => {
      const watched = this.#watched.get(key);
      const recalled = watched?.recall(subject) ?? { steps: [] };
      const changes = watched?.view ? this.changes!.incidentSteps(watched.view, subject) : [];
      return { ...recalled, steps: [...recalled.steps, ...changes] };
    };
    this.incidents = await Incidents.open({ archive, recall, clock, log });
  }

  /**
   * Call this after each collection cycle with the targets whose checks were evaluated. It records their chart samples,
   * and then updates incidents and notifications.
   */
  take(evaluated: readonly RunningTarget[]): void {
    if (this.options.passive || this.#isClosed) return;
    const maxQueues = Math.min(MAX_QUEUES.each, Math.floor(MAX_QUEUES.all / this.brokers.length));
    for (const target of evaluated) {
      const watched = this.#watched.get(target.runner.resource.key);
      if (watched?.target === target) {
        watched.take(maxQueues);
        if (watched.view) void this.changes?.observe(watched.view);
      }
      // The gateway collects its own metrics exactly once in each interval, so the work below runs once per interval.
      if (target.config.kind !== "gateway") continue;
      this.alerts.expire();
      void this.outbound.pollPeers();
    }
    this.outbound.roundEnded();
    this.#dispatch();
  }

  /**
   * For `doctor`: asks the brokers which clients cause their alerts, asks the other gateways for their status, and
   * waits a few seconds for the answers.
   */
  async look(): Promise<void> {
    const inquiries = this.brokers.map((watched) => watched.inquire());
    await waitAtMost(CULPRIT_TIMEOUT_MS, Promise.all([...inquiries, this.outbound.pollPeers()]));
  }

  source(key: string): WatchedTarget | undefined {
    return this.#watched.get(key);
  }

  /**
   * The state of each check of the target with this key, and the worst alerts of each check, as `/api/status` shows
   * them.
   */
  results(key: string, wanted?: WantedResults): CheckResult[] {
    return this.#withSilences(this.alerts.results(key, wanted));
  }

  /** The open alerts of one queue of a target. */
  queueResults(key: string, queue: Labels): CheckResult[] {
    const target = this.alerts.target(key);
    return target ? this.#withSilences(queueResultsOf(target, queue)) : [];
  }

  #withSilences(results: CheckResult[]): CheckResult[] {
    return results.map((result) => {
      const silencedBy = result.alertLabels ? this.outbound.silencedBy(result.alertLabels) : [];
      return silencedBy.length > 0 ? { ...result, silencedBy } : result;
    });
  }

  status(): OutboundStatus {
    return this.outbound.status();
  }

  async close(): Promise<void> {
    if (this.#dispatchTimer) this.#dispatchNow();
    this.#isClosed = true;
    for (const watched of this.#watched.values()) watched.close();
    this.changes?.close();
    await Promise.all([this.incidents?.close(), this.outbound.close()]);
  }

  #watch(targets: readonly RunningTarget[]): void {
    const { clock, log } = this.options;
    const before = this.#watched;
    this.#watched = new Map();
    for (const target of targets) {
      const { key } = target.runner.resource;
      const alerts = this.alerts.target(key)!;
      const culpritsChanged = (): void => {
        this.alerts.culpritsChanged(alerts);
        this.#dispatch();
      };
      const watched =
        before.get(key) ??
        new WatchedTarget(target, {
          alerts,
          clock,
          log,
          culpritsChanged,
          publishersInCluster: (queue) => publishersInCluster(this, queue),
        });
      watched.adopt(target);
      before.delete(key);
      this.#watched.set(key, watched);
    }
    for (const watched of before.values()) watched.close();
    this.alerts.retain(new Set(this.#watched.keys()));
    this.brokers = [...this.#watched.values()].filter(({ target }) => target.config.broker);
  }

  #changesBefore({ target, subject, startsAtMs }: Alert): string[] {
    const view = this.#watched.get(target)?.view;
    return view && this.changes ? this.changes.sentencesBefore(view, subject, startsAtMs) : [];
  }

  #setRemote(peers: readonly PeerStatus[]): void {
    this.alerts.setRemote(remoteTargets(peers));
    this.alerts.movedQueues.remote = this.peers?.movedQueues() ?? [];
  }

  #takePeers(): void {
    const { peers } = this.outbound.status();
    this.#setRemote(peers);
    this.changes?.notePeerRoles(peers.flatMap(({ ok, resources }) => (ok ? resources : [])));
    this.#dispatch();
  }

  #dispatch(): void {
    if (this.options.passive || this.#isClosed) return;
    const waitMs = this.#watched.size >= PACED_FROM_TARGETS ? this.#pacer.waitMs : 0;
    if (waitMs === 0) this.#dispatchNow();
    else this.#dispatchTimer ??= setTimeout(() => this.#dispatchNow(), waitMs).unref();
  }

  /**
   * Passes the current alerts to the incident recorder and then to the notifiers, so that a notification can link to
   * its incident.
   */
  #dispatchNow(): void {
    clearTimeout(this.#dispatchTimer);
    this.#dispatchTimer = undefined;
    this.#pacer.run(() => {
      this.incidents?.take(this.alerts);
      this.outbound.take(this.alerts);
    });
  }
}

function remoteTargets(peers: readonly PeerStatus[]): RemoteTarget[] {
  return peers.flatMap(({ url, ok, resources }) =>
    resources
      .filter(({ kind }) => kind !== "host" && kind !== "gateway" && kind !== "scrape")
      .map(({ key, node, nodeName, cluster, clusterId, checks }) => ({
        key,
        node,
        nodeName,
        cluster: cluster ?? clusterId,
        gateway: url,
        alerts: (ok ? checks : []).map(({ alert, labels, state }) => ({
          check: alert,
          subject: labels,
          isFiring: state !== "pending",
        })),
      })),
  );
}
