import { formatBytes } from "../../model/format.js";
import type { LavinmqConfig } from "./config.js";
import { START_SLACK_MS } from "../../catalog/events.js";
import { broker } from "../../catalog/broker.js";
import type { Collection } from "../../store/collection.js";
import type { SourceContext } from "../source.js";
import { startsByClock } from "../starts-by-clock.js";
import { explain } from "../../catalog/reasons.js";
import { FLOW_STOPPED } from "./log-events.js";
import { isServing } from "./role.js";

const FLOOR_SEGMENTS = 3;
/** A floor that only the log has shown is taken to be behind once free space has grown by this factor. */
const RECOVERY_FACTOR = 2;

/**
 * LavinMQ stops publishers when disk runs low, and no metric says so: only free space against the floor, the state of
 * connections, and the log.
 */
export class LavinmqFlow {
  /** What the state of a connection showed, and when. `undefined` without the management API, or without clients. */
  inApi: { stopped: boolean; timeMs: number } | undefined;
  readonly #floorBytes: number;
  /** The latest stop in the log, and the free space at the first collection after it. */
  #stop: { timeMs: number; freeBytes: number; over: boolean } | undefined;

  constructor(
    private readonly config: LavinmqConfig,
    private readonly context: SourceContext,
  ) {
    this.#floorBytes = Math.max(FLOOR_SEGMENTS * config.segment_size, config.free_disk_min ?? 0);
  }

  reportBlocked(out: Collection): void {
    const { resource } = this.context;
    const [free] = resource.columns(broker.diskAvailable);
    if (!free || !isServing(resource)) return;
    const freeBytes = free.value(0);
    const isUnderFloor = freeBytes < this.#floorBytes;
    const isStopped = this.#isStoppedInLog(freeBytes, free.timeMs) || isUnderFloor || this.inApi?.stopped === true;
    out.add(broker.diskFloor, this.#floorBytes);
    out.add(broker.alarm, Number(isStopped), { kind: "disk" });
    out.add(broker.publishingBlocked, Number(isStopped));
    if (!isStopped) return;
    explain(out, broker.publishingBlocked, `low disk space on this node, with ${formatBytes(freeBytes)} free`);
    if (isUnderFloor || this.config.free_disk_min !== undefined) return;
    out.warn({
      code: "DISK_FLOOR_UNKNOWN",
      message: `LavinMQ has stopped publishers with ${formatBytes(freeBytes)} free, so its floor is above the default`,
      hint: "copy free_disk_min from lavinmq.ini to this broker's settings, to be warned before the next stop",
    });
  }

  /** The line that ends a stop can be lost, so a later reading of free space overrules the log wherever it can. */
  #isStoppedInLog(freeBytes: number, polledAtMs: number): boolean {
    const { loggedStates, resource, clock } = this.context;
    const logged = loggedStates.get(FLOW_STOPPED);
    // A broker that starts on a full disk logs its stop at once.
    if (!logged?.active || logged.timeMs + START_SLACK_MS < startsByClock(resource, clock).service) return false;
    if (logged.timeMs > polledAtMs) return true;

    if (this.#stop?.timeMs !== logged.timeMs) this.#stop = { timeMs: logged.timeMs, freeBytes, over: false };
    const stop = this.#stop;
    const floorIsKnown = this.config.free_disk_min !== undefined || stop.freeBytes < this.#floorBytes;
    stop.over ||= floorIsKnown || freeBytes > stop.freeBytes * RECOVERY_FACTOR;
    stop.over ||= this.inApi?.stopped === false && this.inApi.timeMs > stop.timeMs;
    return !stop.over;
  }
}
