/** Reads the node-wide values that the charts show, such as a broker's ready messages or a host's CPU use. */
import { broker } from "../../catalog/broker.js";
import { host } from "../../catalog/host.js";
import type { Metric } from "../../model/metric.js";
import type { Column } from "../../store/column.js";
import type { Resource } from "../../store/resource.js";

const LEVELS = ["ready", "unacked", "spoolMessages", "queues", "connections", "consumers"] as const;
const RATES = ["published", "delivered"] as const;

/**
 * Returns the stored series of a metric, except the series from a failing or hanging endpoint, so that the chart shows
 * a gap instead of old values.
 */
export type FreshColumns = (metric: Metric) => Column[];

/** The current value of each chart line, by the line's name. A line whose metric is not reported is left out. */
export function nodeReadings(resource: Resource, isBroker: boolean, columnsOf: FreshColumns): Map<string, number> {
  const readings = new Map<string, number>();
  const add = (line: string, value: number): unknown => readings.set(line, (readings.get(line) ?? 0) + value);
  const each = (metric: Metric, visit: (column: Column, index: number) => unknown): void => {
    for (const column of columnsOf(metric)) {
      for (let index = 0; index < column.length; index++) visit(column, index);
    }
  };

  if (!isBroker) {
    each(host.cpuUtilization, (column, at) => add(`cpu.${column.cachedLabels(at)["cpu.mode"]}`, column.value(at)));
    return readings;
  }
  for (const line of LEVELS) each(broker[line], (column, index) => add(line, column.value(index)));
  for (const line of RATES) each(broker[line], (column, index) => add(line, rateOf(column, index)));
  each(broker.memoryResident, (column, index) => add("memory", column.value(index)));
  each(broker.diskAvailable, (column, index) => {
    readings.set("diskAvailable", Math.min(readings.get("diskAvailable") ?? Infinity, column.value(index)));
  });
  each(broker.dataDiskLatency, (column, index) => {
    const line = `disk.${column.cachedLabels(index).operation}`;
    readings.set(line, Math.max(readings.get(line) ?? 0, column.value(index)));
  });
  return readings;
}

/**
 * A counter's increase per second since the last collection. NaN if the broker restarted or was promoted in between.
 */
function rateOf(column: Column, index: number): number {
  const { timeMs, previousTimeMs = NaN } = column;
  const increase = column.value(index) - column.previous(index);
  const { last, beforeLast } = column.table;
  const restarted = increase < 0 || last?.starts.service !== beforeLast?.starts.service;
  return restarted ? NaN : (increase * 1000) / (timeMs - previousTimeMs);
}
