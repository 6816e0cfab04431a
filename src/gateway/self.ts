import { markIncomplete } from "../catalog/checks.js";
import { gateway as own } from "../catalog/gateway.js";
import { explain } from "../catalog/reasons.js";
import type { Source } from "../sources/source.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Collection, LabelSet } from "../store/collection.js";
import type { EndpointStatus } from "./poller.js";
import type { SelfStatus } from "./status.js";

type Observe = (metric: Metric, value: number | undefined, labels?: Labels) => void;

/** The source of the gateway's own metrics, which go through the store like those of any other target. */
export function selfSource(selfStatus: () => SelfStatus): Source {
  const collect = (out: Collection): void => {
    // Consecutive values usually have the same labels, so the last label set is cached.
    let last: { labels: Labels; labelSet: LabelSet } | undefined;
    const status = selfStatus();
    markUntried(out, status);
    for (const { url, ok, resources } of status.peers) {
      const nodes = [...new Set(resources.flatMap(({ node }) => node ?? []))].join(", ");
      if (ok === false) explain(out, own.peerUp, nodes ? `nobody watches ${nodes}` : url, { peer: url });
    }
    observeAll(status, (metric, value, labels = {}) => {
      if (labels !== last?.labels) last = { labels, labelSet: out.labelSet(labels) };
      out.add(metric, value, last.labelSet);
    });
  };
  return { endpoints: [{ name: "self", collect }] };
}

/**
 * Tells the health checks which targets, other gateways, notifiers and exporters have not been tried yet since a start
 * or a reload. They have no error so far, but that must not resolve an open alert about them.
 */
function markUntried(out: Collection, { resources, peers, notifiers, exporters }: SelfStatus): void {
  for (const { key, endpoints } of resources) {
    if (endpoints.some(isUntried)) markIncomplete(out, undefined, "a first collection from it", { source: key });
    if (endpoints.some(({ name, lastSuccessMs }) => name === "discovery" && lastSuccessMs === undefined))
      markIncomplete(out, own.discoveryEmpty, "a first answer from discovery");
  }
  for (const { url, ok } of peers)
    if (ok === undefined) markIncomplete(out, own.peerUp, "a first answer", { peer: url });
  for (const { name, error, sent, waiting } of notifiers) {
    if (!error && sent === 0 && waiting > 0)
      markIncomplete(out, own.notifierUp, "a first delivery", { notifier: name });
  }
  for (const { name, error, sent, rejected } of exporters) {
    if (!error && sent + rejected === 0) markIncomplete(out, own.exporterUp, "a first delivery", { exporter: name });
  }
}

/**
 * Whether the gateway still waits for the first result of a request. A push is not waited for, since it may never come,
 * and neither is `self`, which is the collection that runs this code.
 */
function isUntried({ name, ok, derived }: EndpointStatus): boolean {
  return ok === undefined && !derived && name !== "push" && name !== "self";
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
    const isRefused = endpoints.some(({ error }) => error?.code === "LOGIN_REFUSED");
    observe(own.loginRefused, Number(isRefused), { source: key });
    for (const endpoint of endpoints) {
      if (endpoint.name === "discovery" && endpoint.lastSuccessMs !== undefined)
        observe(own.discoveryEmpty, Number(endpoint.warnings.some(({ code }) => code === "NO_TARGETS")));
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
