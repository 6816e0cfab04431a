import type { BrokerConfig } from "../broker-config.js";
import { isLocal } from "../../model/address.js";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import { broker as shared } from "../../catalog/broker.js";
import type { Collection } from "../../store/collection.js";
import type { Endpoint, Source, SourceContext } from "../source.js";
import { deviceUnder, disksBeneath } from "./block-devices.js";
import { DiskStats } from "./diskstats.js";
import { firstReading } from "./first-reading.js";
import { locate } from "./host-path.js";
import { hostRoot } from "./kernel-files.js";
import { spaceAt, unlessHung, type Space } from "./space.js";

/** The file system and the device under a broker's data directory. */
export function dataDiskSource(broker: BrokerConfig, context: SourceContext, usual: readonly string[]): Source {
  const watched = broker.data_dir !== undefined || (context.settings.host !== false && isLocal(broker.url));
  return { endpoints: watched ? [new DataDisk(broker, context, usual)] : [] };
}

class DataDisk implements Endpoint {
  readonly name = "data_disk";
  readonly #root: string;
  readonly #diskStats: DiskStats;
  readonly #prepare: () => Promise<void>;
  /** What was found under the directory when it had the device `number`. */
  #found: { number: string; device: string | undefined; beneath: string[] } | undefined;

  constructor(
    private readonly broker: BrokerConfig,
    private readonly context: SourceContext,
    /** The directories to try where `data_dir` is not set. */
    private readonly usual: readonly string[],
  ) {
    this.#root = hostRoot(context);
    this.#diskStats = new DiskStats(this.#root, context.clock);
    this.#prepare = firstReading(context, [() => this.#diskStats.read()]);
  }

  async collect(out: Collection): Promise<void> {
    const measured = await this.#measure();
    if (!measured) {
      return out.warn({
        code: "NO_DATA_DIR",
        message: `the broker's disk is not watched, since ${this.usual.join(" or ")} was not found`,
        hint: "set data_dir to the broker's data directory; in a container, mount it or the host's root",
      });
    }
    const { path, space } = measured;
    out.add(shared.dataDiskAvailable, space.freeBytes);
    out.add(shared.dataDiskSize, space.sizeBytes);
    await this.#prepare();
    try {
      this.#reportDevice(out, path, space.number);
    } catch (error) {
      out.warn(toProblem(error));
    }
  }

  /** Looks anew each round, since a broker may be installed, or its volume mounted, after the gateway starts. */
  async #measure(): Promise<{ path: string; space: Space } | undefined> {
    const { data_dir: configured, type } = this.broker;
    for (const directory of configured === undefined ? this.usual : [configured]) {
      try {
        return await unlessHung(directory, async () => {
          const path = await locate(this.#root, directory);
          return { path, space: await spaceAt(path) };
        });
      } catch (cause) {
        if (cause instanceof GatewayError) throw cause;
        const code = errorCode(cause);
        if (configured === undefined && (code === "ENOENT" || code === "EACCES")) continue;
        throw new GatewayError("DATA_DIR_UNREADABLE", {
          message: `the data directory ${directory} ${code === "ENOENT" ? "does not exist" : `cannot be read (${code})`}`,
          hint: "correct data_dir, and let the gateway enter the directories above it; in a container, mount it or set host.root",
          cause,
        });
      }
    }
    return undefined;
  }

  #reportDevice(out: Collection, path: string, number: string): void {
    const disks = this.#diskStats.read();
    if (this.#found?.number !== number) {
      const device = deviceUnder(this.#root, path, number, [...disks.values()])?.name;
      this.#found = { number, device, beneath: device ? disksBeneath(this.#root, device) : [] };
      this.context.log.info(
        { path, device },
        device
          ? `the data directory is on ${device}`
          : "the data directory is on no block device, so it has free space but no latency",
      );
    }
    const disk = disks.get(this.#found.device ?? "");
    if (!disk) return;
    const device = { "system.device": disk.name };
    out.add(shared.dataDiskBusy, disk.busy, device);
    for (const operation of ["read", "write"] as const) {
      out.add(shared.dataDiskLatency, disk.latency(operation), { operation, ...device });
    }
    for (const name of this.#found.beneath) {
      out.add(shared.dataDiskLatency, disks.get(name)?.latency("flush"), { operation: "flush", "system.device": name });
    }
  }
}
