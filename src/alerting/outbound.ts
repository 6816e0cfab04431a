/** Everything that leaves the gateway about its alerts: notifications, the heartbeat, and the status for its peers. */
import type { Labels } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { StateStore } from "../runtime/state/saved-state.js";
import { sameConfig } from "../schema/compare.js";
import { STALE_INTERVALS } from "../sources/source.js";
import { CULPRIT_TIMEOUT_MS } from "./culprits/inquirer.js";
import type { Firing } from "./incidents/firing.js";
import type { Claims } from "./notify/claims.js";
import type { Heartbeat } from "./notify/heartbeat.js";
import type { Notifications } from "./notify/notifications.js";
import type { NotifierStatus } from "./notify/notifier.js";
import type { NotifierConfig } from "./notify/service.js";
import type { PeerEntry } from "./peers/config.js";
import type { PeerStatus } from "./peers/peer.js";
import type { Peers } from "./peers/peers.js";
import type { Alert, AlertFeed } from "./state/alert.js";

export interface OutboundConfig {
  readonly interval: number;
  readonly server: { readonly token?: PeerEntry["bearer_token"] };
  readonly peers: readonly PeerEntry[];
  readonly notify: readonly NotifierConfig[];
  readonly heartbeat?: ConstructorParameters<typeof Heartbeat>[0];
}

export interface OutboundStatus {
  notifiers: NotifierStatus[];
  /** Without the gateway itself. */
  peers: PeerStatus[];
}

export interface OutboundOptions {
  readonly id: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly passive: boolean;
  readonly state: StateStore;
  /** Called for each peer that has answered a poll, or failed to. */
  readonly peerAnswered: () => void;
}

export class Outbound {
  peers: Peers | undefined;
  #notifications: Notifications | undefined;
  #heartbeat: Heartbeat | undefined;
  readonly #settings = new Map<string, unknown>();
  #intervalMs = 0;
  #revision = -1;

  constructor(private readonly options: OutboundOptions) {}

  /** Modules that the configuration does not use are not loaded. */
  async configure(config: OutboundConfig): Promise<void> {
    const { id, clock, log, passive, state } = this.options;
    this.#intervalMs = config.interval;
    const peers = config.peers.map((peer) =>
      (peer.bearer_token ?? peer.password) ? peer : { ...peer, bearer_token: config.server.token },
    );
    if (this.#differs("peers", peers)) {
      await this.peers?.close();
      this.peers = peers.length === 0 ? undefined : new (await import("./peers/peers.js")).Peers(peers, id, clock, log);
    }
    if (passive) return;

    if (config.notify.length > 0 && !this.#notifications) {
      const { Notifications } = await import("./notify/notifications.js");
      this.#notifications = new Notifications({ state: state.folder("notify"), clock, log });
    }
    await this.#notifications?.configure(config.notify);
    if (this.#differs("heartbeat", [config.heartbeat, config.interval])) {
      await this.#heartbeat?.close();
      const staleMs = STALE_INTERVALS * config.interval;
      this.#heartbeat =
        config.heartbeat && new (await import("./notify/heartbeat.js")).Heartbeat(config.heartbeat, staleMs, log);
    }
  }

  roundEnded(): void {
    this.#heartbeat?.pulse();
  }

  async pollPeers(): Promise<void> {
    await this.peers?.poll(() => {
      this.#revision = -1;
      this.options.peerAnswered();
    });
  }

  /** Called after each round, and whenever culprits or a peer's status have arrived. */
  take(feed: AlertFeed): void {
    if (!this.#notifications || (feed.revision === this.#revision && !this.#notifications.isDue)) return;
    this.#revision = feed.revision;
    const turnMs = 2 * this.#intervalMs + CULPRIT_TIMEOUT_MS;
    this.#notifications.take({
      firing: feed.firing().map(firingOf),
      standingOf: () => "judged",
      colleagues: this.peers?.colleagues(turnMs) ?? { answering: [], isUnsettled: false, turnMs },
    });
  }

  /** The ids of the silences that match an alert's labels. */
  silencedBy(_labels: Labels): string[] {
    return [];
  }

  status(): OutboundStatus {
    return { notifiers: this.#notifications?.status() ?? [], peers: this.peers?.status() ?? [] };
  }

  claims(): Claims {
    return this.#notifications?.claims() ?? {};
  }

  async close(): Promise<void> {
    await Promise.all([this.#notifications?.configure([]), this.#heartbeat?.close(), this.peers?.close()]);
  }

  #differs(name: string, settings: unknown): boolean {
    const differs = !sameConfig(this.#settings.get(name), settings);
    this.#settings.set(name, settings);
    return differs;
  }
}

function firingOf(alert: Alert): Firing {
  const { id, severity, subject, labels, cluster, summary, advice, awaitsCulprits } = alert;
  return {
    ...{ id, severity, subject, labels, cluster, summary, advice, awaitsCulprits },
    source: alert.target,
    alert: alert.check,
    state: alert.unconfirmed ? "interrupted" : alert.inhibitedBy ? "pending" : "firing",
    sinceMs: alert.startsAtMs,
    culprits: [...alert.culprits],
  };
}
