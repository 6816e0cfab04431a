/** Collects metrics twice for `doctor`, with a temporary gateway that exports nothing and writes no state. */
import { setTimeout as sleep } from "node:timers/promises";
import { formatValue, type Unit } from "../../checks/wording.js";
import { formatDuration } from "../../model/format.js";
import { createLogger } from "../../runtime/log.js";
import type { Kinds } from "../../config/kinds.js";
import type { Config } from "../../config/schema.js";
import { Gateway } from "../../gateway/gateway.js";
import type { ResourceStatus } from "../../gateway/status.js";
import { broker } from "../../catalog/broker.js";
import type { Metric } from "../../model/metric.js";
import type { Resource } from "../../store/resource.js";
import type { SeenPeer, SeenResource, SeenResult } from "./running.js";

export interface Timing {
  /** The time between the two collections, from which rates are computed. */
  readonly intervalMs: number;
  /** When to stop waiting for endpoints that have not answered. */
  readonly deadlineMs: number;
}

/** The deadline is longer than the default `timeout`, so that a hung endpoint fails with its own error message. */
export const DEFAULT_TIMING: Timing = { intervalMs: 3000, deadlineMs: 12_000 };

export interface Watched {
  readonly durationMs: number;
  readonly resources: (SeenResource & { figures: string[] })[];
  readonly peers: SeenPeer[];
}

/** Limits the wait for the gateway to stop, because a `stat` call on a dead network mount cannot be cancelled. */
const STOP_TIMEOUT_MS = 1000;

const FIGURES: readonly [Metric, Unit, string][] = [
  [broker.ready, "count", "ready"],
  [broker.unacked, "count", "unacked"],
  [broker.consumers, "count", "consumers"],
  [broker.connections, "count", "connections"],
  [broker.diskAvailable, "bytes", "disk free"],
  [broker.spoolUsage, "bytes", "spooled"],
];

export async function watch(config: Config, { intervalMs, deadlineMs }: Timing, kinds?: Kinds): Promise<Watched> {
  const pulled = config.scrapes.filter(({ push }) => !push);
  const gateway = await Gateway.create(
    { ...config, scrapes: pulled },
    { log: createLogger("silent"), passive: true, kinds },
  );
  try {
    const startedMs = performance.now();
    const elapsedMs = (): number => performance.now() - startedMs;
    await gateway.collect(deadlineMs / 3);
    await sleep(Math.max(0, intervalMs - elapsedMs()));
    await gateway.collect(deadlineMs - elapsedMs());

    const durationMs = elapsedMs();
    await gateway.alerting.look();
    const { resources: all, peers } = gateway.status();
    const resources = all.map((status, index) => ({
      ...withTimeouts(status, durationMs),
      figures: figuresOf(gateway.targets[index]!.runner.resource),
    }));
    return { durationMs, resources: resources.filter(({ kind }) => kind !== "gateway"), peers };
  } finally {
    await Promise.race([gateway.stop(), sleep(STOP_TIMEOUT_MS, undefined, { ref: false })]);
  }
}

/**
 * Marks endpoints that gave no result before the deadline as timed out. If the target's first endpoint did answer, the
 * target is up and the other requests were only still queued, so they are reported in a warning and not as failures.
 */
function withTimeouts(status: ResourceStatus, durationMs: number): SeenResource {
  const error = {
    code: "TIMEOUT",
    message: `no answer in ${formatDuration(durationMs)}`,
    hint: "check the load on that server, and the network path to it",
  };
  const [first, ...others] = status.endpoints;
  const waiting = others.filter(({ ok }) => ok === undefined).map(({ name }) => name);
  const unfinished = {
    code: "NOT_FINISHED",
    message: `not read within ${formatDuration(durationMs)}: ${waiting.join(", ")}`,
    hint: "start the gateway, which gives these endpoints more time, and run doctor again",
  };
  const endpoints =
    first?.ok && waiting.length > 0
      ? [{ ...first, warnings: [...first.warnings, unfinished] }, ...others]
      : status.endpoints.map((each) => (each.ok === undefined ? { ...each, ok: false, error } : each));
  return { ...status, endpoints, checks: status.checks.map(withoutSavedStart) };
}

/**
 * Drops the start time of an alert that was read from saved state, which may be from a gateway that stopped long ago.
 */
function withoutSavedStart(result: SeenResult): SeenResult {
  return result.interrupted ? { ...result, labels: {}, sinceMs: undefined, interrupted: undefined } : result;
}

function figuresOf(resource: Resource): string[] {
  return FIGURES.flatMap(([metric, unit, word]) => {
    const value = resource.total(metric);
    return Number.isFinite(value) ? `${word} ${formatValue(value!, unit)}` : [];
  });
}
