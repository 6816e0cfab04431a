/**
 * Everything that the gateway sends out about its alerts: notifications, the heartbeat, and the state that it shares
 * with other gateways.
 */
import type { Labels } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { StateStore } from "../runtime/state/saved-state.js";
import { sameConfig } from "../schema/compare.js";
import { CULPRIT_TIMEOUT_MS } from "./culprits/inquirer.js";
import type { HeartbeatConfig } from "./notify/config.js";
import type { Dispatcher } from "./notify/dispatcher.js";
import type { Heartbeat } from "./notify/heartbeat.js";
import type { NotifierConfig } from "./notify/integration.js";
import { loadLogNumbers } from "./notify/log-index.js";
import type { NotifierStatus } from "./notify/notifier.js";
import type { PeerLogs, SharedLogs } from "./notify/shared-log.js";
import type { PeerEntry } from "./peers/config.js";
import type { PeerStatus } from "./peers/peer.js";
import type { Peers } from "./peers/peers.js";
import type { SilencesConfig } from "./silences/config.js";
import { Silences } from "./silences/silences.js";
import type { Alert, AlertFeed } from "./state/alert.js";
import { notifiedLabels } from "./state/notified-labels.js";

/** The gateway stops sending its heartbeat when no collection cycle has finished for this many intervals. */
const STALE_INTERVALS = 3;

const NO_PEERS: PeerLogs = { answering: [], isStarting: false, turnMs: 0, pollAgain: () => ({ isDone: true }) };

export interface OutboundConfig {
  readonly interval: number;
  readonly state_dir: string;
  readonly server: { readonly token?: PeerEntry["bearer_token"]; readonly external_url?: string };
  readonly peers: readonly PeerEntry[];
  readonly notify: readonly NotifierConfig[];
  readonly silences: SilencesConfig;
  readonly heartbeat?: HeartbeatConfig;
}

export interface OutboundStatus {
  notifiers: NotifierStatus[];
  /** The status of the other gateways in `peers`. This gateway is left out even if that list names it. */
  peers: PeerStatus[];
}

export interface OutboundOptions {
  readonly id: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly passive: boolean;
  readonly state: StateStore;
  readonly config: () => OutboundConfig;
  /** Called each time that another gateway has answered a poll, or has failed to. */
  readonly peerAnswered: () => void;
  /** Called when a scheduled notification is due. It must call `take` soon. */
  readonly notificationDue: () => void;
  /**
   * Called with what another gateway has learned about the usual behaviour of a cluster's queues, such as the longest
   * normal gap between messages.
   */
  readonly learnHabits: (cluster: string, habits: unknown) => void;
  /**
   * Returns sentences on what changed shortly before an alert's fault began, for the queue or other object that the
   * alert is about.
   */
  readonly changesBefore: (alert: Alert) => string[];
}

export class Outbound {
  readonly silences: Silences;
  peers: Peers | undefined;
  #dispatcher: Dispatcher | undefined;
  #heartbeat: Heartbeat | undefined;
  readonly #settings = new Map<string, unknown>();

  constructor(private readonly options: OutboundOptions) {
    const { state, clock, log, config } = options;
    const onChange = (): void => this.#dispatcher?.silencesChanged();
    this.silences = new Silences({
      state: state.folder("silences"),
      clock,
      log,
      limits: () => config().silences,
      onChange,
    });
  }

  /** Applies the current configuration. Modules that it does not use are not loaded. */
  async configure(): Promise<void> {
    const { log, passive, config } = this.options;
    await this.#configurePeers();
    if (passive) return;
    await this.#configureNotifiers();
    const { heartbeat, interval } = config();
    if (this.#differs("heartbeat", [heartbeat, interval])) {
      await this.#heartbeat?.close();
      this.#heartbeat =
        heartbeat && new (await import("./notify/heartbeat.js")).Heartbeat(heartbeat, STALE_INTERVALS * interval, log);
    }
  }

  roundEnded(): void {
    this.#heartbeat?.pulse();
  }

  async pollPeers(): Promise<void> {
    await this.peers?.poll(this.#onPolled);
  }

  readonly #onPolled = (): void => {
    this.options.peerAnswered();
    this.#dispatcher?.review();
  };

  /**
   * Passes the current alerts to the notifiers. Call this after each collection cycle, when a broker has named the
   * clients behind an alert, and when another gateway has answered.
   */
  take(feed: AlertFeed): void {
    this.#dispatcher?.take(feed);
  }

  /** The ids of the active silences that match the labels with which an alert is notified. */
  silencedBy(labels: Labels): string[] {
    return this.silences.silencing(labels, this.options.clock.now()).map(({ id }) => id);
  }

  status(): OutboundStatus {
    return { notifiers: this.#dispatcher?.status() ?? [], peers: this.peers?.status() ?? [] };
  }

  notificationLogs(): SharedLogs {
    return this.#dispatcher?.sharedLogs() ?? [];
  }

  async close(): Promise<void> {
    await Promise.all([this.#dispatcher?.close(), this.#heartbeat?.close(), this.peers?.close()]);
  }

  async #configurePeers(): Promise<void> {
    const { id: ownId, clock, log, state, learnHabits, config } = this.options;
    const { peers, server } = config();
    // An entry of `peers` without credentials uses this gateway's `server.token`, since the gateways of a cluster
    // usually share one token.
    const hasLogin = (peer: PeerEntry): unknown => peer.bearer_token ?? peer.password ?? peer.oauth2 ?? peer.sigv4;
    const entries = peers.map((peer) => (hasLogin(peer) ? peer : { ...peer, bearer_token: server.token }));
    if (!this.#differs("peers", entries)) return;
    await this.peers?.close();
    const services = { ownId, clock, log, learnHabits, state: state.folder("peers"), silences: this.silences };
    this.peers = entries.length === 0 ? undefined : new (await import("./peers/peers.js")).Peers(entries, services);
  }

  async #configureNotifiers(): Promise<void> {
    const { clock, log, changesBefore, notificationDue, config } = this.options;
    const state = this.options.state.folder("notify");
    // The dispatcher is needed even with no notifier configured if notifications were sent earlier: a notifier that was
    // removed while the gateway was stopped may still have to be told that an alert has ended.
    if (!this.#dispatcher && (config().notify.length > 0 || loadLogNumbers(state).length > 0)) {
      const { silences } = this;
      this.#dispatcher = new (await import("./notify/dispatcher.js")).Dispatcher({
        ...{ state, clock, log, changesBefore, notificationDue },
        stateDir: config().state_dir,
        externalUrl: () => config().server.external_url,
        isSilenced: (alert, nowMs) => silences.isSilenced(notifiedLabels(alert), nowMs),
        nextSilenceChangeMs: (nowMs) => silences.nextChangeMs(nowMs),
        peerLogs: () =>
          this.peers?.notificationLogs(2 * config().interval + CULPRIT_TIMEOUT_MS, this.#onPolled) ?? NO_PEERS,
      });
    }
    await this.#dispatcher?.configure(config().notify);
  }

  #differs(name: string, settings: unknown): boolean {
    const differs = !sameConfig(this.#settings.get(name), settings);
    this.#settings.set(name, settings);
    return differs;
  }
}
