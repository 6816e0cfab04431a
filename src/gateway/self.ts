import { gateway as own } from "../catalog/gateway.js";
import type { Source } from "../sources/source.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Collection, LabelSet } from "../store/collection.js";
import type { SelfStatus } from "./status.js";

type Observe = (metric: Metric, value: number | undefined, labels?: Labels) => void;

/** The source of the gateway's own metrics, which go through the store like those of any other target. */
export function selfSource(selfStatus: () => SelfStatus): Source {
  const collect = (out: Collection): void => {
    // Consecutive values usually have the same labels, so the last label set is cached.
    let last: { labels: Labels; labelSet: LabelSet } | undefined;
    observeAll(selfStatus(), (metric, value, labels = {}) => {
      if (labels !== last?.labels) last = { labels, labelSet: out.labelSet(labels) };
      out.add(metric, value, last.labelSet);
    });
  };
  return { endpoints: [{ name: "self", collect }] };
}

export function observeAll(status: SelfStatus, observe: Observe): void {
  const { version, nowMs, resources, exporters, pool, peers, notifiers } = status;
  const { user, system } = process.cpuUsage();
  observe(own.info, 1, { version });
  observe(own.cpuTime, (user + system) / 1e6);
  observe(own.memoryResident, process.memoryUsage.rss());
  observe(own.lastReloadSuccessful, Number(!status.reloadError));
  observe(own.workers, pool.workers);

  for (const { key, endpoints } of resources) {
    for (const endpoint of endpoints) {
      if (endpoint.derived && endpoint.failures === 0 && !endpoint.droppedPoints) continue;
      const labels = { source: key, endpoint: endpoint.name };
      observe(own.collectionUp, endpoint.ok === undefined ? undefined : Number(endpoint.ok), labels);
      observe(
        own.collectionDuration,
        endpoint.durationMs === undefined ? undefined : endpoint.durationMs / 1000,
        labels,
      );
      observe(own.collectionWarnings, endpoint.warnings.length, labels);
      observe(own.series, endpoint.series, labels);
      observe(own.linesSkipped, endpoint.skippedLines, labels);
      observe(own.collections, endpoint.successes, { ...labels, result: "success" });
      observe(own.collections, endpoint.failures, { ...labels, result: "failure" });
      if (endpoint.droppedPoints !== undefined)
        observe(own.pointsDropped, endpoint.droppedPoints, { ...labels, reason: "relabel_collision" });
    }
  }
  for (const { url, ok } of peers) observe(own.peerUp, ok === undefined ? undefined : Number(ok), { peer: url });
  for (const { name, error } of notifiers) observe(own.notifierUp, Number(!error), { notifier: name });
  for (const { name, sent, retried, rejected, dropped, backlog, error } of exporters) {
    const labels = { exporter: name };
    observe(own.exporterUp, Number(!error), labels);
    observe(own.pointsSent, sent, labels);
    observe(own.pointsRetried, retried, labels);
    observe(own.pointsRejected, rejected, labels);
    for (const [reason, points] of Object.entries(dropped)) observe(own.pointsDropped, points, { ...labels, reason });
    observe(own.backlogSize, backlog.bytes, labels);
    observe(own.backlogPoints, backlog.points, labels);
    observe(own.backlogAge, Math.max(0, nowMs - (backlog.oldestMs ?? nowMs)) / 1000, labels);
    observe(own.backlogDurable, Number(backlog.storage === "disk"), labels);
  }
}
