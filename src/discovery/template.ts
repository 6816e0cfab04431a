/**
 * Turns a discovered target into the configuration of a broker or a scrape. It applies `target_relabel`, and then
 * combines the target with the template, which is the discovery entry's `broker` or `scrape` section.
 */
import { unescape } from "node:querystring";
import type { Labels } from "../model/metric.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import { compiled, LabelsBuilder } from "../process/relabel/actions.js";
import { SECRET_NAME } from "../runtime/http/route.js";
import { isMap } from "../schema/key-spec.js";
import { OWN_LABELS, OWN_SCRAPE_LABELS } from "../schema/labels.js";
import { deadline, interval } from "../schema/values.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { ScrapeConfig } from "../sources/scrape/config.js";
import { hostAndPort, PARAM_PREFIX, urlOf, withUrl } from "./address.js";
import type { DiscoveryConfig } from "./config.js";
import type { DiscoveredTarget } from "./kind.js";

/**
 * The broker or scrape configuration built for one discovered target. The object is empty if `target_relabel` dropped
 * the target.
 */
export interface ResolvedTarget {
  readonly broker?: BrokerConfig;
  readonly scrape?: ScrapeConfig;
  /** For a target that cannot be collected: its address, or the label that is invalid. */
  readonly invalid?: string;
  /**
   * The address of a target whose `__scheme__` is `http`, but which is collected over `https` because its discovery
   * entry has an https URL and credentials.
   */
  readonly refusedDowngrade?: string;
}

type Template = NonNullable<DiscoveryConfig["broker" | "scrape"]>;

const LOGIN_KEYS = ["username", "password", "bearer_token", "oauth", "oauth2", "sigv4"];

/** @param intervalMs The top-level `interval`. */
export function resolveTarget(config: DiscoveryConfig, target: DiscoveredTarget, intervalMs: number): ResolvedTarget {
  const { broker, scrape, target_relabel: rules } = config;
  const template = (broker ?? scrape)!;
  const templateUrl = new URL(template.url);
  const builder = initialLabels(template, templateUrl, target, intervalMs);
  if (!rules.every((rule) => compiled(rule)(builder))) return {};

  const address = builder.get("__address__");
  const isDowngrade = templateUrl.protocol === "https:" && builder.get("__scheme__") === "http" && hasLogin(template);
  if (isDowngrade) builder.set("__scheme__", "https");
  const url = urlOf(templateUrl, builder.labels);
  if (!url) return { invalid: address || target.address };
  const timing = timingOf(builder);
  if (typeof timing === "string") return { invalid: `${address} (${timing})` };

  const refusedDowngrade = isDowngrade ? address : undefined;
  if (scrape) {
    // Without relabel rules, a target at 127.0.0.1 gets this host's name in its `instance`, as it would under
    // `scrapes`. Other loopback addresses, such as 127.0.0.2, keep their address so that their instances differ.
    const usesAddress = rules.length > 0 || /^127\.(?!0\.0\.1$)/.test(url.hostname);
    const instance = builder.get("instance") || (usesAddress ? address : undefined);
    const labels = pointLabels(builder, scrape, ["job", "instance"], OWN_SCRAPE_LABELS);
    const name = builder.get("job") || scrape.name;
    return { scrape: { ...withUrl(scrape, url), ...timing, push: false, name, instance, labels }, refusedDowngrade };
  }
  const host = hostAndPort(url.hostname.replace(/^\[|\]$/g, ""), url.port || undefined);
  const node = builder.get("node") || builder.get("__node__") || host;
  const cluster = broker!.cluster ?? (builder.get("cluster") || builder.get("__cluster__") || undefined);
  const labels = pointLabels(builder, broker!, ["node"], OWN_LABELS);
  return { broker: { ...withUrl(broker!, url), ...timing, node, cluster, labels }, refusedDowngrade };
}

/**
 * The labels of a discovered target before `target_relabel`. The discovery entry's `broker` or `scrape` section
 * supplies the defaults, such as `job` and `__scheme__`.
 */
function initialLabels(
  template: Template,
  url: URL,
  { address, labels }: DiscoveredTarget,
  intervalMs: number,
): LabelsBuilder {
  const firstValues = [...url.searchParams].reverse().map(([name, value]) => [PARAM_PREFIX + name, value] as const);
  const all = new Map([
    ...Object.entries(template.labels).map(([key, value]) => [prometheusLabelName(key), value] as const),
    ...firstValues,
    ["job", "name" in template ? template.name : ""],
    ["__scheme__", url.protocol.slice(0, -1)],
    ["__metrics_path__", unescape(url.pathname)],
    ["__scrape_interval__", durationText(template.interval ?? intervalMs)],
    ["__scrape_timeout__", durationText(template.timeout)],
  ]);
  for (const [key, value] of Object.entries(labels)) {
    if (key !== "" && value !== "") all.set(key.startsWith("__") ? key : prometheusLabelName(key), value);
  }
  return LabelsBuilder.of(all.set("__address__", address));
}

function durationText(ms: number): string {
  return ms % 60_000 === 0 ? `${ms / 60_000}m` : ms % 1000 === 0 ? `${ms / 1000}s` : `${ms}ms`;
}

/** The target's own `interval` and `timeout`, or the name of the label that is not a valid duration. */
function timingOf(builder: LabelsBuilder): { interval?: number; timeout?: number } | string {
  const timing: { interval?: number; timeout?: number } = {};
  for (const [key, schema] of Object.entries({ interval, timeout: deadline })) {
    const label = `__scrape_${key}__`;
    if (builder.get(label) === "") continue;
    const { data } = schema.safeParse(builder.get(label));
    if (data === undefined) return label;
    timing[key as keyof typeof timing] = data;
  }
  return timing;
}

/**
 * Whether a discovery entry's `broker` or `scrape` section, or a subsection such as `management`, has credentials or
 * headers that must not be sent without TLS.
 */
function hasLogin(section: object): boolean {
  const { headers = {}, url } = section as Partial<Template>;
  const parameters = [...(URL.parse(url ?? "")?.searchParams.keys() ?? [])];
  return (
    Object.keys(headers).length > 0 ||
    parameters.some((name) => SECRET_NAME.test(name)) ||
    Object.entries(section).some(
      ([key, value]) => (LOGIN_KEYS.includes(key) && value) || (key !== "labels" && isMap(value) && hasLogin(value)),
    )
  );
}

/**
 * The labels that a discovered target's series get. As in Prometheus, labels that start with `__` are removed, unless
 * the discovery entry sets them under `labels`. A label whose name the gateway uses itself gets the prefix `target_`.
 */
function pointLabels(
  builder: LabelsBuilder,
  template: Template,
  consumed: readonly string[],
  reserved: ReadonlySet<string>,
): Labels {
  const templateKeys = new Map(Object.keys(template.labels).map((key) => [prometheusLabelName(key), key]));
  const entries = [...builder.labels].flatMap(([given, value]) => {
    if (consumed.includes(given) || (given.startsWith("__") && !templateKeys.has(given))) return [];
    const name = prometheusLabelName(given);
    return [[templateKeys.get(name) ?? (reserved.has(name) ? `target_${name}` : name), value] as const];
  });
  return Object.fromEntries(entries);
}
