/**
 * Saves what each destination has been sent. A log belongs to a destination (a url with its routing key or recipients),
 * not to an entry of the configuration, so it survives edits of the entry's name, `match`, login and position.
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
  /** The digest of the entry's `name` and `match`, which tells apart notifiers that share a destination. */
  selection: z.string(),
  name: z.string(),
  /** The notifier's settings, encrypted. They are saved only while the destination is owed a message. */
  sealedConfig: z.string().optional(),
  groups: z.array(groupState),
});

type SavedLog = z.output<typeof savedLog>;

/** The saved groups of one notifier. */
export class NotificationLog {
  /** The settings with which the log is saved. Absent until a configured notifier of this run has claimed the log. */
  config: NotifierConfig | undefined;
  /** Its number may belong to another log by now, so it is not saved any more. */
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
   * Gives each configured notifier the log of its destination, or a new log. Also returns the logs of destinations that
   * have left the configuration and are still owed an end, with the settings that reach them.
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

  /** Takes the lowest free number, so that the documents of discarded logs are reused. */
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

/** The same on every gateway that sends to the same place. It reveals nothing of the url or key. */
function destinationOf(config: NotifierConfig): string {
  return digestOf([config.type, revealUrl(config.url), integrationOf(config).recipients?.(config)]);
}
