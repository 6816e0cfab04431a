import { readdirSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import type { Clock } from "../runtime/clock.js";
import { formatBytes } from "../model/format.js";
import type { Logger } from "../runtime/log.js";
import { checked, readDocument, warnUnwritable, writeDocument } from "../runtime/state/document-files.js";
import type { MeasureDisk } from "../runtime/state/reserve.js";
import { syncPath } from "../runtime/state/sync.js";
import { sameConfig } from "../schema/compare.js";
import { matchFolders, identityOf, identitySchema, sameUrl, type ExporterIdentity } from "./backlog/identity.js";
import { Space } from "./backlog/space.js";
import type { ExporterConfig } from "./config.js";
import type { Exporter } from "./exporter.js";
import { Outbox, type OutboxServices } from "./outbox.js";
import type { Protocol } from "./protocol.js";
import { lockState } from "../runtime/state/lock.js";
import { protocols as builtIn } from "./table.js";

/** The file beside the backlog folders that records which exporter each folder belongs to. */
const IDENTITIES_FILE = "owners.json";
/** How often the time of each exporter's last delivery is saved. */
const SAVE_EVERY_MS = 60_000;
const identitiesSchema = z.array(z.tuple([z.string().regex(/^[^./][^/]*$/), identitySchema]));

export interface DeliveryConfig {
  readonly state_dir: string;
  readonly naming: "normalized" | "native" | "both";
  readonly exporters: readonly ExporterConfig[];
  readonly backlog: { readonly max_size: number };
  readonly receivers?: readonly unknown[];
}

export interface DeliveryOptions {
  /** The protocols that exporters may use. By default they are the built-in ones. */
  protocols?: readonly Protocol[];
  log: Logger;
  clock: Clock;
  /** Replaces `statfs` in tests. */
  measureDisk?: MeasureDisk;
}

/** The exporters of a configuration, their backlogs, and the lock on the state directory. */
export class Delivery {
  exporters: readonly Exporter[] = [];
  /** The queues and senders of each backlog folder, including the folders that no exporter uses. */
  #outboxes: Outbox[] = [];
  readonly #exporterOf = new WeakMap<Outbox, Exporter>();
  /**
   * The JSON that was last written to `IDENTITIES_FILE`. It starts as an empty list, so that a gateway without
   * exporters writes no file and creates no backlog folder.
   */
  #savedIdentities = "[]";
  readonly #saveTimer = setInterval(() => void this.#saveIdentities(true), SAVE_EVERY_MS).unref();

  /**
   * Locks the state directory, loads the backlogs and starts the exporters. Rejects with `STATE_LOCKED` if another
   * gateway uses the directory, but never because of damaged or unwritable files.
   */
  static async open(
    config: DeliveryConfig,
    { log, clock, measureDisk, protocols = builtIn }: DeliveryOptions,
  ): Promise<Delivery> {
    const root = join(config.state_dir, "backlog");
    const unlock = await lockState(config.state_dir, log);
    const delivery = new Delivery(
      { root, space: new Space(config.state_dir, measureDisk), log, clock },
      protocols,
      unlock,
    );
    try {
      await delivery.#recover();
      await delivery.reconfigure(config);
    } catch (error) {
      await delivery.close();
      throw error;
    }
    return delivery;
  }

  private constructor(
    private readonly services: OutboxServices,
    private readonly protocols: readonly Protocol[],
    private readonly unlock: () => Promise<void>,
  ) {}

  /**
   * Applies a new configuration. An unchanged exporter is left alone, and a changed exporter keeps its backlog and its
   * counters.
   */
  async reconfigure({ exporters: configs, backlog, naming, receivers = [] }: DeliveryConfig): Promise<void> {
    const names = new Set(configs.flatMap(({ name }) => name ?? []));
    const protocols = configs.map((config) => this.protocols.find(({ type }) => type === config.type)!);
    const identities = configs.map((config, index) => identityOf(config, protocols[index]!.destination(config)));
    const matched = matchFolders(identities, this.#outboxes, (index, outbox) => outbox.canBeSentBy(protocols[index]!));
    const outboxes = configs.map(({ name, type }, index) => matched[index] ?? this.#create(name ?? type));
    const left = this.#outboxes.filter((outbox) => !outboxes.includes(outbox));
    const { space } = this.services;
    space.setCap(backlog.max_size, receivers.length > 0);
    if (configs.length > 0) space.claimReserve();

    const native = naming !== "normalized";
    const exporters = [];
    for (const [index, outbox] of outboxes.entries()) {
      const config = configs[index]!;
      const name = config.name ?? unused(outbox.folder, names);
      names.add(name);
      this.#announce(outbox, name, identities[index]!);
      outbox.identity = identities[index]!;
      if (
        name !== outbox.name ||
        !sameConfig(config, outbox.config) ||
        native !== this.#exporterOf.get(outbox)?.selector.native
      ) {
        this.#exporterOf.set(outbox, await outbox.connect(protocols[index]!, config, name, native));
      }
      exporters.push(this.#exporterOf.get(outbox)!);
    }
    this.exporters = exporters;
    for (const outbox of left) outbox.identity = { ...outbox.identity, retired: true };
    await this.#saveIdentities();
    await Promise.all(left.map((outbox) => this.#retire(outbox)));
    await this.#saveIdentities();
  }

  /** Keeps sending for a few seconds, and then stops. Unsent data stays on disk for the next start. */
  async close(): Promise<void> {
    clearInterval(this.#saveTimer);
    await Promise.all(this.#outboxes.map((outbox) => outbox.disconnect()));
    await this.#saveIdentities();
    await this.unlock();
  }

  async #recover(): Promise<void> {
    const path = join(this.services.root, IDENTITIES_FILE);
    const identities = new Map(checked(() => readDocument(path), identitiesSchema, this.services.log, path));
    this.#savedIdentities = JSON.stringify([...identities]);
    for (const folder of foldersIn(this.services.root)) identities.set(folder, identities.get(folder) ?? {});
    this.#outboxes = [...identities].map(([folder, identity]) => new Outbox(folder, identity, this.services));
    for (const outbox of this.#outboxes) await outbox.recover();
  }

  #create(name: string): Outbox {
    const plain = name.toLowerCase().replace(/[^a-z0-9_-]/g, "_");
    const folder = unused(plain.slice(0, 60), new Set(this.#outboxes.map((outbox) => outbox.folder)));
    const outbox = new Outbox(folder, {}, this.services);
    this.#outboxes.push(outbox);
    return outbox;
  }

  #announce(outbox: Outbox, exporter: string, identity: ExporterIdentity): void {
    const { points, bytes } = outbox.status().backlog;
    const before = outbox.identity.url;
    const stays = before === undefined || sameUrl(outbox.identity, identity);
    if (points === 0 || (outbox.config && stays)) return;
    const kept = `${formatBytes(bytes)} of backlog${stays ? "" : `, collected for ${before},`}`;
    this.services.log.info({ exporter, points }, `${kept} will be sent to ${identity.url}`);
  }

  async #retire(outbox: Outbox): Promise<void> {
    await outbox.disconnect();
    const { points, bytes } = outbox.status().backlog;
    if (points === 0) {
      outbox.discard();
      this.#outboxes = this.#outboxes.filter((other) => other !== outbox);
      return;
    }
    const path = join(this.services.root, outbox.folder);
    const type = this.protocols.find((protocol) => outbox.canBeSentBy(protocol))?.type ?? "a later release";
    this.services.log.warn(
      {
        code: "BACKLOG_UNCLAIMED",
        points,
        hint: `to send it, set "name: ${outbox.folder}" on an exporter of type ${type}; to discard it, delete the folder while the gateway is stopped`,
      },
      `${path} holds ${formatBytes(bytes)} for ${outbox.identity.url ?? "an exporter"}, which is no longer configured`,
    );
  }

  /**
   * Saves which exporter each backlog folder belongs to.
   * @param isRoutine Only the times of the last deliveries have changed, so a failure is not worth a warning.
   */
  async #saveIdentities(isRoutine = false): Promise<void> {
    const json = JSON.stringify(
      this.#outboxes.map((outbox) => [
        outbox.folder,
        { ...outbox.identity, lastSuccessMs: outbox.status().lastSuccessMs },
      ]),
    );
    const path = join(this.services.root, IDENTITIES_FILE);
    if (json === this.#savedIdentities) return;
    try {
      writeDocument(path, json);
      this.#savedIdentities = json;
      await syncPath(path);
    } catch (error) {
      if (!isRoutine) warnUnwritable(this.services.log, path, error);
    }
  }
}

function unused(name: string, used: ReadonlySet<string>): string {
  let candidate = name;
  for (let number = 2; used.has(candidate); number++) candidate = `${name}-${number}`;
  return candidate;
}

function foldersIn(root: string): string[] {
  try {
    return readdirSync(root, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
  } catch {
    // Either there is no backlog yet, or the disk is unusable. The first write reports an unusable disk.
    return [];
  }
}
