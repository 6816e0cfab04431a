import type { Unit } from "../gateway/assemble.js";
import type { Gateway } from "../gateway/gateway.js";
import { STALE_INTERVALS } from "../gateway/poller.js";
import { host } from "../catalog/host.js";
import { broker } from "../catalog/broker.js";
import type { Column } from "../store/column.js";
import type { Metric } from "../model/metric.js";
import type { Resource } from "../store/resource.js";

/** What the charts show of one resource at one moment, by line. What was not reported is left out. */
type Readings = Record<string, number>;

interface Sample {
  timeMs: number;
  bySource: Map<string, Readings>;
}

export interface HistoryReply {
  intervalMs: number;
  /** The last is the moment of the request. */
  timesMs: number[];
  /** By the resource's key, then by line: a value for each time, or `null` for a gap. */
  sources: Record<string, Record<string, (number | null)[]>>;
}

/** Half an hour at the default interval. */
export const MOST_SAMPLES = 120;

/** The last minutes of a few totals of each broker and of the host, for the page's charts. */
export class ChartHistory {
  #samples: Sample[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly gateway: Gateway,
    private readonly now: () => number = Date.now,
  ) {}

  start(): void {
    // Half an interval out of step with the rounds, so that each sample sees one new collection.
    this.#schedule(this.#intervalMs / 2);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  record(): void {
    const sample = this.#sample();
    const kept = this.#before(sample.timeMs);
    const last = kept.at(-1);
    // The process was suspended or the clock jumped, and no line may be drawn across that time.
    if (last && sample.timeMs - last.timeMs > STALE_INTERVALS * this.#intervalMs)
      kept.push({ timeMs: last.timeMs + 1, bySource: new Map() });
    this.#samples = [...kept, sample].slice(-MOST_SAMPLES);
  }

  read(): HistoryReply {
    const current = this.#sample();
    const samples = [...this.#before(current.timeMs), current];
    const linesOf = (key: string): HistoryReply["sources"][string] => {
      const readings = samples.map(({ bySource }) => bySource.get(key) ?? {});
      const names = new Set(readings.flatMap((reading) => Object.keys(reading)));
      return Object.fromEntries([...names].map((name) => [name, readings.map((reading) => reading[name] ?? null)]));
    };
    return {
      intervalMs: this.#intervalMs,
      timesMs: samples.map(({ timeMs }) => timeMs),
      sources: Object.fromEntries([...current.bySource.keys()].map((key) => [key, linesOf(key)])),
    };
  }

  get #intervalMs(): number {
    const { config } = this.gateway;
    return Math.min(config.interval, ...config.brokers.map(({ interval }) => interval ?? Infinity));
  }

  #schedule(delayMs: number): void {
    this.#timer = setTimeout(() => {
      this.record();
      this.#schedule(this.#intervalMs);
    }, delayMs).unref();
  }

  /** Leaves out what a clock that stepped back has put in the future. */
  #before(timeMs: number): Sample[] {
    return this.#samples.filter((sample) => sample.timeMs < timeMs);
  }

  #sample(): Sample {
    const charted = this.gateway.units.filter(({ blueprint }) => blueprint.broker ?? blueprint.kind === "host");
    return {
      timeMs: this.now(),
      bySource: new Map(charted.map((unit) => [unit.runner.resource.key, readingsOf(unit)])),
    };
  }
}

function readingsOf({ blueprint, runner: { resource } }: Unit): Readings {
  const readings: Readings = {};
  const add = (line: string, value: number): void => void (readings[line] = (readings[line] ?? 0) + value);
  const each = (metric: Metric, visit: (column: Column, index: number) => void): void => {
    for (const column of resource.columns(metric)) {
      for (let index = 0; index < column.length && !column.failing; index++) visit(column, index);
    }
  };

  if (blueprint.broker) {
    for (const line of ["ready", "unacked", "spoolMessages", "queues", "connections", "consumers"] as const)
      each(broker[line], (column, index) => add(line, column.value(index)));
    for (const line of ["published", "delivered"] as const)
      each(broker[line], (column, index) => add(line, rateOf(resource, column, index)));
    each(broker.dataDiskLatency, (column, index) => {
      const line = `disk.${column.labels(index).operation}`;
      readings[line] = Math.max(readings[line] ?? 0, column.value(index));
    });
  } else
    each(host.cpuUtilization, (column, index) => add(`cpu.${column.labels(index)["cpu.mode"]}`, column.value(index)));
  return Object.fromEntries(Object.entries(readings).filter(([, value]) => Number.isFinite(value)));
}

/** Per second. NaN across a restart or promotion, when the two values are not of one count. */
function rateOf({ starts }: Resource, column: Column, index: number): number {
  const { timeMs, previousTimeMs = NaN } = column;
  const increase = column.value(index) - column.previous(index);
  const restarted = increase < 0 || (starts.service ?? starts.process ?? 0) > previousTimeMs;
  return restarted ? NaN : (increase * 1000) / (timeMs - previousTimeMs);
}
