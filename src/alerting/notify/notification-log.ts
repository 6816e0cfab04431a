/**
 * Saves which alerts have been notified to each destination, like Alertmanager's notification log. A destination is a
 * url with its PagerDuty routing key or mail recipients. A log is tied to the destination, so it survives changes to
 * the notifier's name, `match`, login and position in the configuration.
 */
import * as z from "zod";
import type { Logger } from "../../runtime/log.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { ConfigVault } from "./config-vault.js";
import { digestOf } from "./digest.js";
import { groupState, type GroupState } from "./group.js";
import { revealUrl, type NotifierConfig } from "./integration.js";
import { takeVersion1Groups } from "./notification-log-v1.js";
import { loadLogNumbers, saveLogNumbers } from "./log-index.js";
import { integrationOf } from "./table.js";

const savedLog = z.object({
  destination: z.string(),
  /** A hash of the notifier's `name` and `match`, which tells apart notifiers that send to the same url. */
  selection: z.string(),
  name: z.string(),
  /** The notifier's settings, encrypted. They are saved only while the notifier has open alerts or unsent messages. */
  sealedConfig: z.string().optional(),
  groups: z.array(groupState),
});

type SavedLog = z.output<typeof savedLog>;

/** The saved record of one notifier's open alerts and unsent messages. */
export class NotificationLog {
  /**
   * The settings of the notifier that uses this log. Absent for a log loaded from disk until a configured notifier
   * takes it over.
   */
  config: NotifierConfig | undefined;
  /** A discarded log is never saved again, because a new log may have reused its file number. */
  isDiscarded = false;

  constructor(
    readonly number: number,
    readonly saved: SavedLog,
    private readonly state: SavedState,
    private readonly vault: ConfigVault,
  ) {}

  get destination(): string {
    return this.saved.destination;
  }

  get groups(): GroupState[] {
    return this.saved.groups;
  }

  get owesMessages(): boolean {
    return this.groups.some(({ entries, waiting }) => entries.length + waiting.length > 0);
  }

  save(groups = this.groups): void {
    if (this.isDiscarded) return;
    const { saved, config } = this;
    saved.groups = groups;
    if (!this.owesMessages) saved.sealedConfig = undefined;
    else if (config) saved.sealedConfig ??= this.vault.seal(config);
    this.state.save(`log-${this.number}.v2`, saved);
  }
}

/** All the notification logs of a gateway. */
export class NotificationLogs {
  #logs: NotificationLog[];
  readonly #vault: ConfigVault;

  constructor(
    private readonly state: SavedState,
    stateDir: string,
    private readonly log: Logger,
  ) {
    this.#vault = new ConfigVault(stateDir, log);
    this.#logs = loadLogNumbers(state).flatMap((number) => {
      const saved = state.load(`log-${number}.v2`, savedLog);
      return saved ? new NotificationLog(number, saved, state, this.#vault) : [];
    });
  }

  /**
   * Gives each configured notifier the saved notification log for its url and recipients, or a new log. Also returns
   * the logs and settings of notifiers that were removed from the configuration but must still report the end of open
   * alerts.
   */
  assign(
    configs: readonly NotifierConfig[],
    names: readonly string[],
  ): { configured: NotificationLog[]; removed: { log: NotificationLog; config: NotifierConfig }[] } {
    const wanted = configs.map((config, index) => ({
      destination: destinationOf(config),
      selection: digestOf([config.name, config.match]),
      name: names[index]!,
    }));
    const unclaimed = new Set(this.#logs);
    const claim = (fits: (saved: SavedLog) => boolean): NotificationLog | undefined => {
      const found = [...unclaimed].find(({ saved }) => fits(saved));
      if (found) unclaimed.delete(found);
      return found;
    };
    const configured = wanted
      .map((one) => claim((saved) => saved.destination === one.destination && saved.selection === one.selection))
      .map((found, index) => found ?? claim((saved) => saved.destination === wanted[index]!.destination))
      .map((found, index) => found ?? this.#create({ ...wanted[index]!, groups: [] }));
    this.#saveIndex();
    configured.forEach((log, index) => {
      Object.assign(log.saved, wanted[index], { sealedConfig: undefined });
      log.config = configs[index];
      log.save();
      takeVersion1Groups(this.state, configs, index, (groups) => log.save([...log.groups, ...groups]));
    });

    const removed = [...unclaimed].flatMap((log) => {
      const config = log.owesMessages ? (this.#vault.unseal(log.saved.sealedConfig) ?? log.config) : undefined;
      if (config) return { log, config };
      if (log.owesMessages) {
        const hint = "close its open alerts by hand";
        this.log.warn(
          { code: "NOTIFY_ABANDONED", hint },
          `the address of the removed notifier ${log.saved.name} is lost`,
        );
      }
      this.discard(log);
      return [];
    });
    return { configured, removed };
  }

  discard(log: NotificationLog): void {
    log.save([]);
    log.isDiscarded = true;
    this.#logs = this.#logs.filter((other) => other !== log);
    this.#saveIndex();
  }

  /** Creates a log with the lowest free file number, so that the files of discarded logs are reused. */
  #create(saved: SavedLog): NotificationLog {
    let number = 0;
    while (this.#logs.some((log) => log.number === number)) number++;
    const log = new NotificationLog(number, saved, this.state, this.#vault);
    this.#logs.push(log);
    return log;
  }

  #saveIndex(): void {
    saveLogNumbers(
      this.state,
      this.#logs.map(({ number }) => number),
    );
  }
}

/**
 * A hash of a notifier's type, url and recipients. Gateways compare it to find out that they notify the same receiver,
 * without revealing the url or key.
 */
function destinationOf(config: NotifierConfig): string {
  return digestOf([config.type, revealUrl(config.url), integrationOf(config).recipients?.(config)]);
}
