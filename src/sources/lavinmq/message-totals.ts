import { broker } from "../../catalog/broker.js";
import type { Collection } from "../../store/collection.js";
import type { CounterRepair } from "../shared/counter-repair.js";
import { reporter } from "../amqp/translator.js";
import type { SourceContext } from "../source.js";
import { totalReading } from "./mapping.js";
import { isServing } from "./role.js";

/** The key under which the sum over queues is saved, as any total without labels is. */
const BY_QUEUES = "{}";
/** Past this share of deliveries, what deleted queues took along makes their sum of acknowledgements wrong. */
const TOLERATED_LOSS = 0.01;

/**
 * The node's message counters are sums over the queues that still exist, so a queue that comes and goes between two
 * collections is never counted. The vhosts' own counters and `/api/overview` miss nothing, and make up for that.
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
      // A figure from before a restart would count against the new process.
      if (column.table.last!.starts.service !== serviceMs) return [];
      return Array.from({ length: column.length }, (_, at) => ({
        labels: column.cachedLabels(at),
        value: column.value(at),
      }));
    });

    let isLossy = false;
    for (const metric of [broker.delivered, broker.redelivered, broker.acknowledged, broker.confirmed]) {
      const own = figures.filter(({ labels, value }) => labels.of === metric.name && Number.isFinite(value));
      if (own.length === 0) continue;
      const witnesses = new Map(own.map(({ labels: { by }, value }) => [by === "queues" ? BY_QUEUES : by!, value]));
      const counts = this.repair.counts(metric, witnesses, serviceMs);
      if (metric === broker.delivered) isLossy = this.#isLossy(counts, serviceMs);
      const isKnownShort = metric === broker.acknowledged && isLossy && counts.size === 1 && counts.has(BY_QUEUES);
      if (!isKnownShort) report(metric, Math.max(...counts.values()));
    }
    if (figures.length > 0) this.repair.save();
  }

  /** The vhosts are asked after the queues, so their count of the round before is the surer sign of a loss. */
  #isLossy(deliveries: ReadonlyMap<string, number>, serviceMs: number | undefined): boolean {
    const [before, now] = [this.#byVhostsBefore, { count: deliveries.get("vhosts") ?? 0, serviceMs }];
    this.#byVhostsBefore = now;
    const { count } = before && before.serviceMs === serviceMs ? before : now;
    return (deliveries.get(BY_QUEUES) ?? Infinity) < count * (1 - TOLERATED_LOSS);
  }
}
