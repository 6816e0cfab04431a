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
import { matchFolders, ownerOf, ownerSchema, samePlace, type Owner } from "./backlog/owners.js";
import { Space } from "./backlog/space.js";
import type { ExporterConfig } from "./config.js";
import type { Exporter } from "./exporter.js";
import { Outbox, type OutboxServices } from "./outbox.js";
import type { Protocol } from "./protocol.js";
import { lockState } from "../runtime/state/lock.js";
import { protocols as builtIn } from "./table.js";

/** The document beside the folders that says whose each one is. */
const OWNERS = "owners.json";
const ownersSchema = z.array(z.tuple([z.string().regex(/^[^./][^/]*$/), ownerSchema]));

export interface DeliveryConfig {
  readonly state_dir: string;
  readonly naming: "normalized" | "native" | "both";
  readonly exporters: readonly ExporterConfig[];
  readonly backlog: { readonly max_size: number };
}

export interface DeliveryOptions {
  /** Default: the built-in table. */
  protocols?: readonly Protocol[];
  log: Logger;
  clock: Clock;
  /** Stands in for statfs. */
  measureDisk?: MeasureDisk;
}

/** The exporters of a configuration, their backlogs, and the lock on the state directory. */
export class Delivery {
  exporters: readonly Exporter[] = [];
  /** Those without an exporter included. */
  #outboxes: Outbox[] = [];
  readonly #exporterOf = new WeakMap<Outbox, Exporter>();
  /** As JSON. A gateway that never had an exporter leaves no backlog folder behind. */
  #savedOwners = "[]";

  /** Rejects with `STATE_LOCKED` if another gateway uses the state directory. Nothing on the disk makes it reject. */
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

  /** An exporter that is unchanged is left alone. One that has changed keeps its backlog and its counters. */
  async reconfigure({ exporters: configs, backlog, naming }: DeliveryConfig): Promise<void> {
    const names = new Set(configs.flatMap(({ name }) => name ?? []));
    const protocols = configs.map((config) => this.protocols.find(({ type }) => type === config.type)!);
    const owners = configs.map((config, index) => ownerOf(config, protocols[index]!.destination(config)));
    const matched = matchFolders(owners, this.#outboxes, (index, outbox) => outbox.suits(protocols[index]!));
    const outboxes = configs.map(({ name, type }, index) => matched[index] ?? this.#create(name ?? type));
    const left = this.#outboxes.filter((outbox) => !outboxes.includes(outbox));
    const { space } = this.services;
    space.setCap(backlog.max_size);
    if (configs.length > 0) space.claimReserve();

    const native = naming !== "normalized";
    const exporters = [];
    for (const [index, outbox] of outboxes.entries()) {
      const config = configs[index]!;
      const name = config.name ?? unused(outbox.folder, names);
      names.add(name);
      this.#announce(outbox, name, owners[index]!);
      outbox.owner = owners[index]!;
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
    for (const outbox of left) outbox.owner = { ...outbox.owner, retired: true };
    await this.#saveOwners();
    await Promise.all(left.map((outbox) => this.#retire(outbox)));
    await this.#saveOwners();
  }

  /** Gives the backends a moment. What they do not take stays on disk for the next start. */
  async close(): Promise<void> {
    await Promise.all(this.#outboxes.map((outbox) => outbox.disconnect()));
    await this.#saveOwners();
    await this.unlock();
  }

  async #recover(): Promise<void> {
    const path = join(this.services.root, OWNERS);
    const owners = new Map(checked(() => readDocument(path), ownersSchema, this.services.log, path));
    this.#savedOwners = JSON.stringify([...owners]);
    for (const folder of foldersIn(this.services.root)) owners.set(folder, owners.get(folder) ?? {});
    this.#outboxes = [...owners].map(([folder, owner]) => new Outbox(folder, owner, this.services));
    for (const outbox of this.#outboxes) await outbox.recover();
  }

  #create(name: string): Outbox {
    const plain = name.toLowerCase().replace(/[^a-z0-9_-]/g, "_");
    const folder = unused(plain.slice(0, 60), new Set(this.#outboxes.map((outbox) => outbox.folder)));
    const outbox = new Outbox(folder, {}, this.services);
    this.#outboxes.push(outbox);
    return outbox;
  }

  #announce(outbox: Outbox, exporter: string, owner: Owner): void {
    const { points, bytes } = outbox.status().backlog;
    const before = outbox.owner.url;
    const stays = before === undefined || samePlace(outbox.owner, owner);
    if (points === 0 || (outbox.config && stays)) return;
    const kept = `${formatBytes(bytes)} of backlog${stays ? "" : `, collected for ${before},`}`;
    this.services.log.info({ exporter, points }, `${kept} will be sent to ${owner.url}`);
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
    const type = this.protocols.find((protocol) => outbox.suits(protocol))?.type ?? "a later release";
    this.services.log.warn(
      {
        code: "BACKLOG_UNCLAIMED",
        points,
        hint: `to send it, set "name: ${outbox.folder}" on an exporter of type ${type}; to discard it, delete the folder while the gateway is stopped`,
      },
      `${path} holds ${formatBytes(bytes)} for ${outbox.owner.url ?? "an exporter"}, which is no longer configured`,
    );
  }

  async #saveOwners(): Promise<void> {
    const json = JSON.stringify(this.#outboxes.map(({ folder, owner }) => [folder, owner]));
    const path = join(this.services.root, OWNERS);
    if (json === this.#savedOwners) return;
    try {
      writeDocument(path, json);
      this.#savedOwners = json;
      await syncPath(path);
    } catch (error) {
      warnUnwritable(this.services.log, path, error);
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
    // There is no backlog yet, or no disk: the first batch will tell which.
    return [];
  }
}
