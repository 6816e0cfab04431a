/** Recognises the jobs that scrape RabbitMQ or LavinMQ, and converts them to `brokers`. */
import { relabel } from "../process/relabel/config.js";
import { OWN_LABELS } from "../schema/labels.js";
import { discoveryOf, listedTargets, type Entries, type Job } from "./job.js";

const BROKER_PORT = /\b1569[12]\b/;
const BROKER_PATH = /^\/metrics(?:\/per-object|\/detailed)?\/?$/;
/** The usual names and ports of exporters that run beside a broker, such as rabbitmq_exporter and node_exporter. */
const OTHER_EXPORTER = /exporter|node|host|operator|:9(?:419|100)\b/i;

/**
 * Guesses whether a Prometheus job scrapes RabbitMQ or LavinMQ from its name, ports and path, without contacting its
 * targets. Returns `undefined` for any other job.
 */
export function brokerTypeOf({ name, path, groups, discovery, targetRules }: Job): "rabbitmq" | "lavinmq" | undefined {
  if (!BROKER_PATH.test(path)) return undefined;
  const addresses = groups.flatMap(({ targets }) => targets);
  const ports = addresses.map((address) => /:\d+/.exec(address)?.[0] ?? "");
  const hasBrokerPort =
    addresses.length > 0
      ? ports.every((port) => BROKER_PORT.test(port))
      : BROKER_PORT.test(JSON.stringify([discovery, targetRules]));
  const hasBrokerName = /rabbit|lavin/i.test(name) && !OTHER_EXPORTER.test(name + ports.join());
  if (!hasBrokerPort && !hasBrokerName && !/per-object|detailed/.test(path)) return undefined;
  return /lavin/i.test(name + JSON.stringify([addresses, discovery])) ? "lavinmq" : "rabbitmq";
}

/**
 * Converts a Prometheus job to entries under `brokers` and `discovery`.
 * @param takenUrls The URLs of the brokers that earlier jobs were converted to, which are skipped here. RabbitMQ often
 * has one job for each metrics path, and the gateway reads all those paths from one entry.
 */
export function asBrokers(job: Job, type: string, takenUrls: Set<string>): Entries {
  const shared = { ...job.remote, relabel: job.metricRules.filter((rule) => relabel.safeParse([rule]).success) };
  const listed = listedTargets(job, new Set());
  const brokers = listed?.flatMap(({ url: scrapeUrl, address, labels: { instance = address, ...labels } }) => {
    const url = scrapeUrl.replace(/\/metrics\b.*/s, "");
    if (takenUrls.has(url)) return [];
    takenUrls.add(url);
    // A target label whose name the gateway uses itself, such as `queue`, is renamed to `target_queue`, as it is for a
    // discovered broker.
    const renamed = Object.entries(labels).map(
      ([name, value]) => [OWN_LABELS.has(name) ? `target_${name}` : name, value] as const,
    );
    return [{ type, url, node: instance, cluster: labels.cluster, labels: Object.fromEntries(renamed), ...shared }];
  });
  // The URL only supplies the scheme and port, since each discovered target replaces its host. The placeholder host is
  // not a loopback address, because a `management` section that the user adds later would then default to plain http.
  const broker = { type, url: job.scheme === "https" ? "https://target:15691" : undefined, ...shared };
  const discovery = discoveryOf(job, listed !== undefined).map((entry) => ({
    ...entry,
    target_relabel: job.targetRules,
    broker,
  }));
  return { brokers, discovery };
}
