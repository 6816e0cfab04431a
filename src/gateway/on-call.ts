/** Joins the rounds to what serves the person on call: history, culprits, incidents, peers and notifications. */
import { randomUUID } from "node:crypto";
import { CULPRIT_TIMEOUT_MS } from "../alerting/culprits/inquirer.js";
import { Archive } from "../alerting/incidents/archive.js";
import { IncidentFiles } from "../alerting/incidents/files.js";
import type { Firing } from "../alerting/incidents/firing.js";
import { Incidents, type Witness } from "../alerting/incidents/incidents.js";
import type { CheckResult } from "../checks/result.js";
import type { PeerStatus } from "../alerting/peers/peer.js";
import type { Peers } from "../alerting/peers/peers.js";
import type { Claims } from "../alerting/notify/claims.js";
import type { Heartbeat } from "../alerting/notify/heartbeat.js";
import type { Notifications } from "../alerting/notify/notifications.js";
import type { NotifierStatus } from "../alerting/notify/notifier.js";
import { waitAtMost } from "../runtime/waiting.js";
import { sameConfig } from "../schema/compare.js";
import type { Services, Target } from "./target.js";
import { WatchedSource } from "./on-call-source.js";
import { STALE_INTERVALS } from "./poller.js";

/** The queues whose history is kept, of one broker and of all together. */
const MAX_QUEUES = { each: 100, all: 1000 };
/** After a start, discovery gets this long to bring back a source before its alerts count as ended. */
const DISCOVERY_GRACE_MS = 5 * 60_000;

export interface OnCallStatus {
  notifiers: NotifierStatus[];
  /** Without the gateway itself. */
  peers: PeerStatus[];
}

export class OnCall {
  /** Tells this gateway from its peers. */
  readonly id = randomUUID();
  brokers: readonly WatchedSource[] = [];
  peers: Peers | undefined;
  /** Absent in a passive gateway. */
  incidents: Incidents | undefined;
  #notifications: Notifications | undefined;
  #heartbeat: Heartbeat | undefined;
  readonly #settings = new Map<string, unknown>();
  #sources = new Map<string, WatchedSource>();
  /** The keys of the sources that have been watched since the start, while the grace lasts. */
  #seen: Set<string> | undefined = new Set();
  readonly #startedAt: number;
  /** The sources whose checks or culprits have changed since incidents and notifications last looked. */
  readonly #changed = new Set<string>();
  #isClosed = false;

  constructor(private readonly services: Pick<Services, "clock" | "log" | "passive" | "state" | "config">) {
    this.#startedAt = services.clock.monotonic();
  }

  /** Follows the targets and the configuration as they are now. What is not configured is not loaded. */
  async configure(targets: readonly Target[]): Promise<void> {
    this.#follow(targets);
    const { clock, log, passive, state } = this.services;
    const config = this.services.config();
    const peers = config.peers.map((peer) =>
      (peer.bearer_token ?? peer.password) ? peer : { ...peer, bearer_token: config.server.token },
    );
    if (this.#differs("peers", peers)) {
      await this.peers?.close();
      this.peers =
        peers.length === 0
          ? undefined
          : new (await import("../alerting/peers/peers.js")).Peers(peers, this.id, clock, log);
    }
    if (passive) return;

    if (!this.incidents) {
      const archive = new Archive(
        new IncidentFiles(config.state_dir),
        () => this.services.config().incidents.max_size,
        log,
      );
      await archive.load();
      this.incidents = new Incidents(archive, this.#witness, clock, log);
    }
    if (config.notify.length > 0 && !this.#notifications) {
      const { Notifications } = await import("../alerting/notify/notifications.js");
      this.#notifications = new Notifications({ state: state.folder("notify"), clock, log });
    }
    await this.#notifications?.configure(config.notify);
    if (this.#differs("heartbeat", [config.heartbeat, config.interval])) {
      await this.#heartbeat?.close();
      const staleMs = STALE_INTERVALS * config.interval;
      this.#heartbeat =
        config.heartbeat &&
        new (await import("../alerting/notify/heartbeat.js")).Heartbeat(config.heartbeat, staleMs, log);
    }
  }

  /** Takes the targets that a round has just judged. */
  take(judged: readonly Target[]): void {
    if (this.services.passive || this.#isClosed) return;
    if (this.#seen && this.services.clock.monotonic() - this.#startedAt > DISCOVERY_GRACE_MS) {
      this.#seen = undefined;
      for (const key of this.incidents?.sources ?? []) this.#changed.add(key);
    }
    const mostQueues = Math.min(MAX_QUEUES.each, Math.floor(MAX_QUEUES.all / this.brokers.length));
    for (const target of judged) {
      const { key } = target.runner.resource;
      const source = this.#sources.get(key);
      if (source?.target === target && source.take(mostQueues)) this.#changed.add(key);
      // The gateway's own resource has one round in each interval.
      if (target.config.kind === "gateway") void this.peers?.poll(() => this.#pass(true));
    }
    this.#heartbeat?.pulse();
    this.#pass();
  }

  /** For `doctor`: asks for culprits and asks the peers, and waits a few seconds for both. */
  async look(): Promise<void> {
    const inquiries = this.brokers.map((source) => source.inquire());
    await waitAtMost(CULPRIT_TIMEOUT_MS, Promise.all([...inquiries, this.peers?.poll()]));
  }

  get nowMs(): number {
    return this.services.clock.now();
  }

  source(key: string): WatchedSource | undefined {
    return this.#sources.get(key);
  }

  /** The results of a target's checks, with their culprits. */
  results({ runner, checks }: Target): CheckResult[] {
    return this.#sources.get(runner.resource.key)?.withCulprits(checks.results()) ?? checks.results();
  }

  status(): OnCallStatus {
    return { notifiers: this.#notifications?.status() ?? [], peers: this.peers?.status() ?? [] };
  }

  claims(): Claims {
    return this.#notifications?.claims() ?? {};
  }

  /** Call it before the targets stop: what fires then has not ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const source of this.#sources.values()) source.close();
    await Promise.all([
      this.incidents?.close(),
      this.#notifications?.configure([]),
      this.#heartbeat?.close(),
      this.peers?.close(),
    ]);
  }

  #differs(name: string, settings: unknown): boolean {
    const differs = !sameConfig(this.#settings.get(name), settings);
    this.#settings.set(name, settings);
    return differs;
  }

  #follow(targets: readonly Target[]): void {
    const { clock, log } = this.services;
    const before = this.#sources;
    this.#sources = new Map();
    for (const target of targets) {
      const { key } = target.runner.resource;
      const named = (): void => {
        this.#changed.add(key);
        this.#pass();
      };
      const source = before.get(key) ?? new WatchedSource(target, clock, log, named);
      source.adopt(target);
      before.delete(key);
      this.#sources.set(key, source);
      this.#seen?.add(key);
    }
    for (const [key, source] of before) {
      source.close();
      this.#changed.add(key);
    }
    this.brokers = [...this.#sources.values()].filter(({ target }) => target.config.broker);
  }

  #standingOf(key: string): "judged" | "awaited" | "gone" {
    const source = this.#sources.get(key);
    if (source) return source.isJudged ? "judged" : "awaited";
    return this.#seen && !this.#seen.has(key) ? "awaited" : "gone";
  }

  /** A fault of the gateway's own, such as a silent peer, belongs to the cluster that all its brokers are in. */
  #firingOf(source: WatchedSource): Firing[] {
    return source.firing(() => {
      if (source.target.config.broker) return source.cluster;
      const clusters = new Set(this.brokers.map(({ cluster }) => cluster));
      return clusters.size === 1 ? [...clusters][0] : undefined;
    });
  }

  readonly #witness: Witness = {
    firingOf: (key) => {
      const standing = this.#standingOf(key);
      return standing === "judged" ? this.#firingOf(this.#sources.get(key)!) : standing;
    },
    recall: (key, subject) => this.#sources.get(key)?.recall(subject) ?? { steps: [] },
  };

  /** Lets incidents and notifications look at what has changed, or has fallen due. */
  #pass(hasPeerAnswered = false): void {
    if (this.#isClosed) return;
    const changed = [...this.#changed];
    this.#changed.clear();
    this.incidents?.take(changed);
    if (!this.#notifications || !(changed.length > 0 || hasPeerAnswered || this.#notifications.isDue)) return;
    const turnMs = 2 * this.services.config().interval + CULPRIT_TIMEOUT_MS;
    this.#notifications.take({
      firing: [...this.#sources.values()].flatMap((source) => (source.isJudged ? this.#firingOf(source) : [])),
      standingOf: (key) => this.#standingOf(key),
      colleagues: this.peers?.colleagues(turnMs) ?? { answering: [], isUnsettled: false, turnMs },
    });
  }
}
