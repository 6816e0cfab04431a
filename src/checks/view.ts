import { broker } from "../catalog/broker.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Resource, Sample } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { DIFFERS, Selector } from "./selector.js";

/** One number for each subject, by `keyOf` its labels. NaN stands for a number that needs more history. */
export type Vector = Map<string, Sample>;

/** A number for a resource, or for each of its few parts, worked out alike by PromQL and by the gateway. */
export interface Reading {
  /** @param offset Goes after each selector, as in ` offset 15m`. */
  promql(offset?: string): string;
  read(view: View): Vector;
}

/** The current series of one metric in one table. */
export interface Series {
  readonly table: SeriesTable;
  readonly ids: Int32Array;
}

export const streamInfo = new Selector(broker.queueInfo, { where: { queue_type: "stream" } });

/** For the labels that come from the store, which gives the same object round after round. */
const keys = new WeakMap<Labels, string>();

export function keyOf(labels: Labels): string {
  let key = keys.get(labels) ?? "";
  if (key) return key;
  for (const name in labels) key += `${name}=${labels[name]!.length}:${labels[name]}`;
  return key;
}

export function sampleOf({ labelSets, series, values }: SeriesTable, id: number): Sample {
  const labels = labelSets.familiar(series.data.second[id]!);
  if (!keys.has(labels)) keys.set(labels, keyOf(labels));
  return { labels, value: values[id]! };
}

/** What a resource has committed, as the checks see it in one round. Valid until the next `await`. */
export class View {
  readonly #series = new Map<Metric, Series[]>();
  readonly #vectors = new Map<Reading, Vector>();
  #streams: Labels[] | undefined;

  /**
   * @param nowMs On the monotonic clock.
   * @param isRoleNew The role has just changed, which ended the series of the checks themselves.
   * @param memory Outlives the round.
   */
  constructor(
    readonly resource: Resource,
    readonly nowMs: number,
    readonly isRoleNew: boolean,
    private readonly memory: Map<Reading, unknown>,
  ) {}

  /** The `vhost` and `queue` of each queue that is known to be a stream. */
  get streams(): readonly Labels[] {
    if (this.#streams) return this.#streams;
    // The management API and the metrics may both tell of one.
    const found = this.samples(streamInfo).map(({ labels: { queue = "", vhost = "" } }) => ({ queue, vhost }));
    return (this.#streams = [...new Map(found.map((labels) => [keyOf(labels), labels])).values()]);
  }

  /** Reads once a round, however many checks ask, since a reading may add to its history. */
  read(reading: Reading): Vector {
    if (!this.#vectors.has(reading)) this.#vectors.set(reading, reading.read(this));
    return this.#vectors.get(reading)!;
  }

  /** What a reading keeps for this resource from round to round. */
  remember<T>(reading: Reading, create: () => T): T {
    if (!this.memory.has(reading)) this.memory.set(reading, create());
    return this.memory.get(reading) as T;
  }

  series(metric: Metric): Series[] {
    let found = this.#series.get(metric);
    if (found) return found;
    this.#series.set(metric, (found = []));
    for (const table of this.resource.tables) {
      for (const { entry, from, to } of table.live.runs) {
        if (entry.metric.name === metric.name) found.push({ table, ids: table.live.order.subarray(from, to) });
      }
    }
    return found;
  }

  has(metric: Metric): boolean {
    return this.series(metric).length > 0;
  }

  /** When a metric was last committed. A slow endpoint's values stay the same for many rounds. */
  committedMs(metric: Metric): number {
    return Math.max(...this.series(metric).map(({ table }) => table.last!.timeMs));
  }

  /** The series that a selector matches, which should be few. */
  samples(selector: Selector): Sample[] {
    const samples: Sample[] = [];
    for (const { table, ids } of this.series(selector.metric)) {
      const [verdicts, labelSets] = [selector.verdictsOf(table), table.series.data.second];
      for (let at = 0; at < ids.length; at++) {
        const id = ids[at]!;
        if (verdicts[labelSets[id]!] === DIFFERS || Number.isNaN(table.values[id])) continue;
        if (selector.admits(table, id)) samples.push(sampleOf(table, id));
      }
    }
    return samples;
  }
}
