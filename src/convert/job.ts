/** Reads one entry of `scrape_configs`, and converts it to entries under `scrapes` and `discovery`. */
import type { Labels } from "../model/metric.js";
import { scrapeRelabel, targetRelabel } from "../process/relabel/config.js";
import { scrapeLabels } from "../schema/labels.js";
import { duration, url } from "../schema/values.js";
import { discoveryEntries } from "./discovery.js";
import { HTTP_ADVICE, httpSettings } from "./http.js";
import { encodeExceptReferences, hasReference, type Settings } from "./output.js";
import { rulesOf, withIdentityRemoved, type WrittenRule } from "./rules.js";
import type { Section } from "./section.js";

export interface Job {
  readonly name: string;
  readonly scheme: string;
  readonly path: string;
  /** Empty, or `?` and the parameters. */
  readonly query: string;
  /** `interval`, `timeout`, the login and `tls`, which scrapes and brokers take alike. */
  readonly remote: Settings;
  /** `honor_labels` and `honor_timestamps`. */
  readonly honors: Settings;
  readonly groups: readonly { targets: string[]; labels: Labels }[];
  readonly discovery: readonly Settings[];
  readonly targetRules: readonly WrittenRule[];
  readonly metricRules: readonly WrittenRule[];
}

/** Entries of the converted configuration. */
export interface Entries {
  readonly brokers?: Settings[];
  readonly scrapes?: Settings[];
  readonly discovery: Settings[];
}

const DEFAULT_TIMEOUT = "10s";
/**
 * A job with more static targets than this is converted to one `static` entry under `discovery`, instead of one entry
 * for each target.
 */
const MAX_LISTED_TARGETS = 10;
/**
 * A relabel rule that defaults `instance` to the target's address, as Prometheus does. Without any rule, the gateway
 * would use its own host name as the `instance` of a target on loopback.
 */
const INSTANCE_RULE = { source_labels: ["instance", "__address__"], regex: ";(.*)", target_label: "instance" };
/**
 * The gateway adds the labels `namespace` and `pod` to each discovered pod, and Prometheus does not, so this rule drops
 * them.
 */
const NO_POD_LABELS_RULE = { action: "labeldrop", regex: "namespace|pod" };

/** Settings that affect only how Prometheus or vmagent fetches and parses a reply. */
export const TUNING_KEYS = [
  "scrape_protocols",
  "fallback_scrape_protocol",
  "enable_compression",
  "disable_compression",
  "disable_keepalive",
  "stream_parse",
  "scrape_align_interval",
  "scrape_offset",
  "keep_dropped_targets",
  "always_scrape_classic_histograms",
];
export const LIMIT_ADVICE = {
  sample_limit: "limits.max_series sets one limit for all sources, and counts the series before the rules",
  series_limit: "limits.max_series sets one limit for all sources",
  body_size_limit: "limits.max_body_size sets one limit for all sources",
  max_scrape_size: "limits.max_body_size sets one limit for all sources",
  target_limit: "set max_targets in the entry under discovery",
};

/** The settings under `global` that apply to every job. */
export interface Defaults {
  readonly interval: string;
  readonly timeout: string | undefined;
  readonly targetRules: readonly WrittenRule[];
  readonly metricRules: readonly WrittenRule[];
}

export function readJob(section: Section, defaults: Defaults): Job {
  const interval = section.duration("scrape_interval", "interval") ?? defaults.interval;
  const globalTimeout = shorter(defaults.timeout ?? DEFAULT_TIMEOUT, defaults.interval);
  const timeout = shorter(section.duration("scrape_timeout", "deadline") ?? globalTimeout, interval);
  const params = section.section("params");
  const encode = (text: string): string => encodeExceptReferences(text, encodeURIComponent);
  const pairs = params.keys.flatMap((key) => params.texts(key).map((value) => `${encode(key)}=${encode(value)}`));
  const path = (section.text("metrics_path") || "/metrics").replace(/^\/?/, "/");
  const targetRules = [...defaults.targetRules, ...rulesOf(section.sections("relabel_configs"), targetRelabel)];
  const job = {
    name: section.requiredText("job_name"),
    scheme: section.text("scheme")?.toLowerCase() || "http",
    path: encodeExceptReferences(path, (text) => encodeURI(text).replace(/[?#]/g, encodeURIComponent)),
    query: pairs.length > 0 ? `?${pairs.join("&")}` : "",
    remote: {
      interval: interval === defaults.interval ? undefined : interval,
      timeout: timeout === DEFAULT_TIMEOUT ? undefined : timeout,
      ...httpSettings(section),
    },
    honors: {
      honor_labels: section.flag("honor_labels") || undefined,
      honor_timestamps: section.flag("honor_timestamps") === false ? false : undefined,
    },
    groups: section.sections("static_configs").map((group) => readGroup(group, targetRules.length > 0)),
    discovery: discoveryEntries(section),
    targetRules,
    metricRules: [...defaults.metricRules, ...rulesOf(section.sections("metric_relabel_configs"), scrapeRelabel)],
  };
  if (!/^https?$/.test(job.scheme)) section.refuse("scheme", "expected http or https");
  section.ignore(...TUNING_KEYS);
  section.finish({ ...HTTP_ADVICE, ...LIMIT_ADVICE });
  return job;
}

/** @param hasRules Rules may turn any text into an address, so then the targets are not checked. */
function readGroup(group: Section, hasRules: boolean): Job["groups"][number] {
  const isValid = (target: string): boolean =>
    hasRules || hasReference(target) || url.safeParse(target.includes("://") ? target : `http://${target}`).success;
  const [targets, labels] = [group.texts("targets"), group.pairs("labels")];
  if (!targets.every(isValid)) group.omit("targets", "a target that is not host:port is left out");
  group.finish();
  return { targets: targets.filter(isValid), labels };
}

/** Prometheus shortens a timeout to the interval, first the global one and then each job's. */
function shorter(timeout: string, interval: string): string {
  return duration.safeParse(timeout).data! > duration.safeParse(interval).data! ? interval : timeout;
}

/**
 * Converts a Prometheus job to entries under `scrapes` and `discovery` that give the same series.
 * @param taken The `job/instance` of each entry under `scrapes` so far. Those of this job's entries are added to the
 * set.
 */
export function asScrapes(job: Job, taken: Set<string>): Entries {
  const shared = { ...job.honors, ...job.remote, relabel: withIdentityRemoved(job.metricRules, scrapeRelabel) };
  const listed = listedTargets(job, taken);
  const scrapes = listed?.map(({ url, address, labels: { job: name = job.name, instance = address, ...labels } }) => ({
    name,
    url,
    instance,
    labels,
    ...shared,
  }));
  // The host in this URL is a placeholder, which the address of each discovered target replaces.
  const scrape = { name: job.name, url: `${job.scheme}://127.0.0.1${job.path}${job.query}`, ...shared };
  const discovery = discoveryOf(job, listed !== undefined).map((entry) => {
    const rules = [...(entry.type === "kubernetes" ? [NO_POD_LABELS_RULE] : []), ...job.targetRules];
    return { ...entry, target_relabel: rules.length > 0 ? rules : [INSTANCE_RULE], scrape };
  });
  return { scrapes, discovery };
}

/**
 * The entries under `discovery` for a Prometheus job. Its static targets become one `static` entry, unless `isListed`
 * says that each already has an entry under `scrapes` or `brokers`.
 */
export function discoveryOf({ groups, discovery }: Job, isListed: boolean): Settings[] {
  const hasStatic = !isListed && groups.some(({ targets }) => targets.length > 0);
  return [...(hasStatic ? [{ type: "static", groups }] : []), ...discovery];
}

/**
 * Returns the job's static targets if each can become its own entry under `scrapes` or `brokers`. Returns `undefined`
 * if they need an entry under `discovery`, for example because the job has `relabel_configs`.
 */
export function listedTargets(
  job: Job,
  taken: Set<string>,
): { url: string; address: string; labels: Labels }[] | undefined {
  const targets = job.groups.flatMap(({ targets, labels }) =>
    targets.map((target) => {
      // vmagent also takes a whole url as a target.
      const [, scheme = job.scheme, address = "", path] = /^(?:(https?):\/\/)?([^/]*)(\/.*)?$/s.exec(target)!;
      const query = path?.includes("?") ? job.query.replace("?", "&") : job.query;
      return { url: `${scheme}://${address}${path ?? job.path}${query}`, address, labels, isUrl: address !== target };
    }),
  );
  const identities = targets.map(({ address, labels }) => `${labels.job ?? job.name}/${labels.instance ?? address}`);
  const hasPlainLabels = targets.every(({ labels }) => {
    const others = Object.entries(labels).filter(([name]) => name !== "job" && name !== "instance");
    return (
      others.every(([name]) => !name.startsWith("__")) && scrapeLabels.safeParse(Object.fromEntries(others)).success
    );
  });
  const isFew = targets.length <= MAX_LISTED_TARGETS || targets.some(({ isUrl }) => isUrl);
  const areDistinct = new Set(identities.filter((identity) => !taken.has(identity))).size === targets.length;
  if (job.targetRules.length > 0 || !hasPlainLabels || !areDistinct || !isFew) return undefined;
  for (const identity of identities) taken.add(identity);
  return targets;
}
