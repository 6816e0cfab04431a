import { broker } from "../catalog/broker.js";
import type { StartTimes } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { Resource } from "../store/resource.js";

/**
 * A broker's start times, corrected so that they can be compared with the current wall clock. The stored start times
 * are computed once for each run of the broker, so they are too late if the clock was ahead at that moment.
 */
export function startsByClock(resource: Resource, clock: Clock): Required<StartTimes> {
  const { process = 0, service = 0 } = resource.starts;
  const leadMs = Math.max(0, process - (clock.now() - 1000 * (resource.value(broker.uptime) ?? 0)));
  return { process: process - leadMs, service: service - leadMs };
}
