import { join } from "node:path";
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
import { unlessHung } from "./hung-mounts.js";
import { hostRoot } from "./kernel-files.js";
import { deviceAt, spaceAt, type Space } from "./space.js";

/** How often the data directory is resolved again while the size of its file system stays the same. */
const LOOKUP_INTERVAL_MS = 60_000;

/**
 * The directories that were on a local file system, or did not exist, at the last lookup. Access to them cannot hang as
 * on a dead network mount, so they are not tried in a child process first.
 */
const cannotHang = new Set<string>();

interface Measured {
  readonly directory: string;
  readonly path: string;
  /** The device's `major:minor`. */
  readonly number: string;
  readonly space: Space;
}

/** Reports the space and the latency of the file system and device that hold a broker's data directory. */
export function dataDiskSource(broker: BrokerConfig, context: SourceContext, usual: readonly string[]): Source {
  const watched = broker.data_dir !== undefined || (context.settings.host !== false && isLocal(broker.url));
  return { endpoints: watched ? [new DataDisk(broker, context, usual)] : [] };
}

class DataDisk implements Endpoint {
  readonly name = "data_disk";
  readonly #root: string;
  readonly #diskStats: DiskStats;
  readonly #prepare: () => Promise<void>;
  /** Caches the block devices that were found for the device number `number`. */
  #found: { number: string; device: string | undefined; beneath: string[] } | undefined;
  #measured: Measured | undefined;
  #lookups = 0;
  #lastLookupAt = 0;

  constructor(
    private readonly broker: BrokerConfig,
    private readonly context: SourceContext,
    /** The directories to try if `data_dir` is not set. */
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
    const { path, number, space } = measured;
    out.add(shared.dataDiskAvailable, space.freeBytes);
    out.add(shared.dataDiskSize, space.sizeBytes);
    await this.#prepare();
    try {
      this.#reportDevice(out, path, number);
    } catch (error) {
      out.warn(toProblem(error));
    }
  }

  /**
   * Measures the free space for the broker's data directory. A broker may be installed, or its volume mounted, after
   * the gateway starts. So the directory is looked up again in the first two collections, when the size of its file
   * system changes, and every minute.
   */
  async #measure(): Promise<Measured | undefined> {
    const [last, now] = [this.#measured, this.context.clock.monotonic()];
    this.#measured = undefined;
    if (this.#lookups >= 2 && now - this.#lastLookupAt < LOOKUP_INTERVAL_MS && !last?.space.isRemote) {
      if (!last) return undefined;
      const space = await unlessHung(last.directory, () => spaceAt(last.path)).catch(() => undefined);
      if (space?.sizeBytes === last.space.sizeBytes) return (this.#measured = { ...last, space });
    }
    const lookups = this.#lookups;
    // If the lookup throws, the count stays 0, so the next collection looks up the directory again.
    this.#lookups = 0;
    this.#measured = await this.#resolveAndMeasure();
    this.#lookups = lookups + 1;
    this.#lastLookupAt = now;
    return this.#measured;
  }

  async #resolveAndMeasure(): Promise<Measured | undefined> {
    const configured = this.broker.data_dir;
    for (const directory of configured === undefined ? this.usual : [configured]) {
      const onHost = join(this.#root, directory);
      const probeFirst = cannotHang.has(onHost) ? undefined : [directory, onHost];
      const measure = async (): Promise<Measured> => {
        cannotHang.add(onHost);
        const path = await locate(this.#root, directory);
        const space = await spaceAt(path);
        if (space.isRemote) cannotHang.delete(onHost);
        return { directory, path, space, number: await deviceAt(path) };
      };
      try {
        return await unlessHung(directory, measure, probeFirst);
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
