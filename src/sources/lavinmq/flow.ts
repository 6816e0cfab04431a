import { formatBytes } from "../../model/format.js";
import type { LavinmqConfig } from "./config.js";
import { START_SLACK_MS } from "../../catalog/events.js";
import { broker, gauge } from "../../catalog/broker.js";
import { markIncomplete } from "../../catalog/checks.js";
import type { Metric } from "../../model/metric.js";
import { currentSamples } from "../shared/committed.js";
import type { Collection } from "../../store/collection.js";
import type { SourceContext } from "../source.js";
import { startsByClock } from "../starts-by-clock.js";
import { explain } from "../../catalog/reasons.js";
import { FLOW_STOPPED } from "./log-events.js";
import { isServing } from "./role.js";

const FLOOR_SEGMENTS = 3;
/**
 * If only LavinMQ's log shows that low disk space has stopped publishers, they count as unblocked once the free space
 * has grown by this factor.
 */
const RECOVERY_FACTOR = 2;

/**
 * An internal metric for whether LavinMQ's connections are in the state `flow`, which means that low disk space has
 * stopped publishers. It has no series if the broker has no connections, or if they cannot be listed.
 */
export const connectionFlow: Metric = {
  ...gauge(
    "lavinmq.connection_flow",
    "ms",
    "When the connections were listed, by their `state`: `flow`, `running` or `unreported`.",
  ),
  hidden: true,
};

/**
 * LavinMQ stops publishers when free disk space falls below a minimum, and none of its metrics shows that. The gateway
 * has three signs to go by: the free space compared with the configured minimum, the state of the connections, and the
 * log.
 */
export class LavinmqFlow {
  readonly #floorBytes: number;
  /**
   * When LavinMQ last logged that it stopped publishers, and the free disk space at the first collection after that.
   */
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
    const [connections] = currentSamples(resource, connectionFlow);
    const runningAtMs = connections?.labels.state === "running" ? connections.value : -Infinity;
    const isStopped =
      this.#isStoppedInLog(freeBytes, free.timeMs, runningAtMs) || isUnderFloor || connections?.labels.state === "flow";
    out.add(broker.diskFloor, this.#floorBytes);
    if (!isStopped && !connections && this.#dependsOnConnections()) {
      const needs = "a client connection to observe, or `free_disk_min` in this broker's settings";
      for (const metric of [broker.alarm, broker.publishingBlocked]) markIncomplete(out, metric, needs);
      return;
    }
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

  /**
   * Whether only the state of the connections could show that LavinMQ has stopped publishers. That sign is unreliable,
   * because refused clients tend to disconnect.
   */
  #dependsOnConnections(): boolean {
    const { management, free_disk_min: floor } = this.config;
    return management !== undefined && floor === undefined && !this.context.loggedStates.has(FLOW_STOPPED);
  }

  /**
   * Whether LavinMQ's log says that publishers are stopped. The line that reports their resumption can be lost, so
   * newer values of free disk space and connection state override the log.
   */
  #isStoppedInLog(freeBytes: number, polledAtMs: number, runningAtMs: number): boolean {
    const { loggedStates, resource, clock } = this.context;
    const logged = loggedStates.get(FLOW_STOPPED);
    // A line from before the broker's last start is ignored. The comparison has some tolerance, because a broker that
    // starts on a full disk logs at once that it has stopped publishers.
    if (!logged?.active || logged.timeMs + START_SLACK_MS < startsByClock(resource, clock).service) return false;
    if (logged.timeMs > polledAtMs) return true;

    if (this.#stop?.timeMs !== logged.timeMs) this.#stop = { timeMs: logged.timeMs, freeBytes, over: false };
    const stop = this.#stop;
    const floorIsKnown = this.config.free_disk_min !== undefined || stop.freeBytes < this.#floorBytes;
    stop.over ||= floorIsKnown || freeBytes > stop.freeBytes * RECOVERY_FACTOR;
    stop.over ||= runningAtMs > stop.timeMs;
    return !stop.over;
  }
}
