/** Recognises the jobs that scrape RabbitMQ or LavinMQ, and converts them to `brokers`. */
import { relabel } from "../process/relabel/config.js";
import { OWN_LABELS } from "../schema/labels.js";
import { discoveryOf, listedTargets, type Entries, type Job } from "./job.js";

const BROKER_PORT = /\b1569[12]\b/;
const BROKER_PATH = /^\/metrics(?:\/per-object|\/detailed)?\/?$/;
/** The usual names and ports of exporters that run beside a broker, such as rabbitmq_exporter and node_exporter. */
const OTHER_EXPORTER = /exporter|node|host|operator|:9(?:419|100)\b/i;

/** Guesses from the job's name, ports and path, without asking the targets. `undefined` if it is not a broker. */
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
 * @param takenUrls The brokers of earlier jobs. RabbitMQ often has one job for each path, and the gateway reads all its
 * paths from one entry.
 */
export function asBrokers(job: Job, type: string, takenUrls: Set<string>): Entries {
  const shared = { ...job.remote, relabel: job.metricRules.filter((rule) => relabel.safeParse([rule]).success) };
  const listed = listedTargets(job, new Set());
  const brokers = listed?.flatMap(({ url: scrapeUrl, address, labels: { instance = address, ...labels } }) => {
    const url = scrapeUrl.replace(/\/metrics\b.*/s, "");
    if (takenUrls.has(url)) return [];
    takenUrls.add(url);
    // As for a discovered broker, a label that the gateway sets itself gets a prefix.
    const renamed = Object.entries(labels).map(
      ([name, value]) => [OWN_LABELS.has(name) ? `target_${name}` : name, value] as const,
    );
    return [{ type, url, node: instance, cluster: labels.cluster, labels: Object.fromEntries(renamed), ...shared }];
  });
  // With a loopback host in the template, a `management` section that is added later would default to plain http.
  const broker = { type, url: job.scheme === "https" ? "https://target:15691" : undefined, ...shared };
  const discovery = discoveryOf(job, listed !== undefined).map((entry) => ({
    ...entry,
    target_relabel: job.targetRules,
    broker,
  }));
  return { brokers, discovery };
}
