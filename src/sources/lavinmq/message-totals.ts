import { broker } from "../../catalog/broker.js";
import type { Metric } from "../../model/metric.js";
import type { Collection } from "../../store/collection.js";
import type { CounterRepair } from "../shared/counter-repair.js";
import { reporter } from "../amqp/translator.js";
import type { SourceContext } from "../source.js";
import { totalReading } from "./mapping.js";
import { isServing } from "./role.js";

/**
 * The key under which a counter's sum over queues is saved on disk. It is the same key as for any other counter without
 * labels.
 */
const BY_QUEUES = "{}";
/** The key under which the gateway saves how many redeliveries it has added to LavinMQ's count of deliveries. */
const REDELIVERIES = "redeliveries";
/**
 * If the sum over existing queues misses more than this fraction of the node's deliveries, because queues were deleted,
 * the same sum of acknowledgements is taken to be too low to export.
 */
const TOLERATED_LOSS = 0.01;

/**
 * Computes LavinMQ's node-wide message counters. Those in `/metrics` are sums over the queues that still exist, so they
 * miss a queue that is declared and deleted between two scrapes. The per-vhost counters and `/api/overview` include
 * such queues, and are used to correct the sums.
 */
export class MessageTotals {
  #byVhostsBefore: { count: number; serviceMs: number | undefined } | undefined;

  constructor(
    private readonly repair: CounterRepair,
    private readonly context: SourceContext,
  ) {}

  report(out: Collection): void {
    const { resource } = this.context;
    if (!isServing(resource)) return;
    const report = reporter(out, this.context);
    const serviceMs = resource.starts.service;
    const figures = resource.columns(totalReading).flatMap((column) => {
      // A value that was collected before the broker restarted must not be added to the counters of the new process.
      if (column.table.last!.starts.service !== serviceMs) return [];
      return Array.from({ length: column.length }, (_, at) => ({
        labels: column.cachedLabels(at),
        value: column.value(at),
      }));
    });

    const readingsOf = (metric: Metric): Map<string, number | undefined> => {
      const own = figures.filter(({ labels, value }) => labels.of === metric.name && Number.isFinite(value));
      const by = (source: string): number | undefined => own.find(({ labels }) => labels.by === source)?.value;
      return new Map(Object.entries({ [BY_QUEUES]: by("queues"), vhosts: by("vhosts"), overview: by("overview") }));
    };
    const follow = (metric: Metric): Map<string, number> => {
      const readings = readingsOf(metric);
      const hasAny = [...readings.values()].some((value) => value !== undefined);
      return hasAny ? this.repair.followEach(metric, readings, serviceMs) : new Map<string, number>();
    };
    const highest = (totals: Map<string, number>): number | undefined =>
      totals.size > 0 ? Math.max(...totals.values()) : undefined;

    const wasExported = this.repair.has(broker.delivered, BY_QUEUES, serviceMs);
    const [deliveries, redelivered, acknowledgements] = [
      follow(broker.delivered),
      highest(follow(broker.redelivered)),
      follow(broker.acknowledged),
    ];
    if (deliveries.size > 0) {
      // LavinMQ leaves redeliveries out of its deliveries, so they are added here. If the delivery counter has already
      // been exported without them, only later redeliveries are added, so that the counter does not jump.
      const reading = redelivered ?? 0;
      const added = this.repair.follow(broker.delivered, REDELIVERIES, reading, serviceMs, wasExported ? 0 : reading);
      report(broker.delivered, highest(deliveries)! + added);
    }
    report(broker.redelivered, redelivered);
    report(broker.confirmed, highest(follow(broker.confirmed)));
    const isLossy = deliveries.size > 0 && this.#isLossy(deliveries, serviceMs);
    if (!(isLossy && acknowledgements.size === 1 && acknowledgements.has(BY_QUEUES)))
      report(broker.acknowledged, highest(acknowledgements));
    if (figures.length > 0) this.repair.save();
  }

  /**
   * Whether the sum of deliveries over existing queues is lower than the sum over vhosts. The vhosts' counters are
   * scraped a moment after the queues' sum, so the comparison uses the vhosts' value from the previous collection.
   */
  #isLossy(deliveries: ReadonlyMap<string, number>, serviceMs: number | undefined): boolean {
    const [before, now] = [this.#byVhostsBefore, { count: deliveries.get("vhosts") ?? 0, serviceMs }];
    this.#byVhostsBefore = now;
    const { count } = before && before.serviceMs === serviceMs ? before : now;
    return (deliveries.get(BY_QUEUES) ?? Infinity) < count * (1 - TOLERATED_LOSS);
  }
}
