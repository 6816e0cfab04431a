import { broker } from "../catalog/broker.js";
import type { StartTimes } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { Resource } from "../store/resource.js";

/**
 * A broker's start times, fit to be compared with other times. Those of the resource hold steady until it restarts, so
 * they lie too late, even in the future, once a clock that was ahead has been put right.
 */
export function startsByClock(resource: Resource, clock: Clock): Required<StartTimes> {
  const { process = 0, service = 0 } = resource.starts;
  const leadMs = Math.max(0, process - (clock.now() - 1000 * (resource.value(broker.uptime) ?? 0)));
  return { process: process - leadMs, service: service - leadMs };
}
